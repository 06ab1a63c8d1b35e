// Variables: the only state that programs change.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "steppe/tensor.h"

namespace steppe {

namespace graph {
struct VariableState;
}

// A handle: copies name the same variable. Its shape and dtype are fixed.
class Variable {
 public:
  // Computes `initial` now, so it may not be symbolic. Tapes watch trainable variables by default.
  explicit Variable(const Tensor& initial, bool trainable = true);
  explicit Variable(std::shared_ptr<graph::VariableState> state) : state_(std::move(state)) {}

  const TensorSpec& spec() const;
  DType dtype() const { return spec().dtype; }
  const Shape& shape() const { return spec().shape; }
  bool trainable() const;
  void set_trainable(bool trainable) const;

  // The value at this point of the program. Later assignments leave the result as it is.
  Tensor value() const;
  operator Tensor() const { return value(); }  // NOLINT(google-explicit-constructor)

  // The value must have the variable's shape and dtype. If it depends on a bad index, this throws
  // and changes nothing. No gradient flows through an assignment.
  void assign(const Tensor& value) const;
  void assign_add(const Tensor& delta) const;
  void assign_sub(const Tensor& delta) const;

  bool is(const Variable& other) const { return state_ == other.state_; }
  // For the engine's own use.
  const std::shared_ptr<graph::VariableState>& state() const { return state_; }

 private:
  std::shared_ptr<graph::VariableState> state_;
};

// Calls `body`. If that throws, or one of its assignments fails, none of them takes effect. A
// traced step is applied whole anyway.
void atomically(const std::function<void()>& body);

// While it lives, this thread's ops and assignments are outside every open trace, tape and
// `atomically`.
// Use it to make a variable's initial value in the middle of a trace.
class InitScope {
 public:
  InitScope();
  ~InitScope();
  InitScope(const InitScope&) = delete;
  InitScope& operator=(const InitScope&) = delete;

 private:
  struct Suspended;
  std::unique_ptr<Suspended> suspended_;
};

}  // namespace steppe
