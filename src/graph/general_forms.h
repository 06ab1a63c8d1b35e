// Some ops record a faster form at certain sizes, such as no op at all for a resize to the same
// size. A graph that must serve all sizes, as an ONNX model must, asks for the *general forms*
// instead.
#pragma once

#include <utility>

namespace steppe::graph {

inline thread_local bool wants_general_forms = false;

class GeneralFormsScope {
 public:
  GeneralFormsScope() : outer_(std::exchange(wants_general_forms, true)) {}
  ~GeneralFormsScope() { wants_general_forms = outer_; }
  GeneralFormsScope(const GeneralFormsScope&) = delete;
  GeneralFormsScope& operator=(const GeneralFormsScope&) = delete;

 private:
  bool outer_;
};

}  // namespace steppe::graph
