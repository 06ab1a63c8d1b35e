// Lets a test see what the compiler does on its thread.
#pragma once

#include <string_view>

#include "graph/node.h"

namespace steppe::compile {

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void before_passes(const graph::Graph& graph) = 0;
  virtual void after_pass(std::string_view name, const graph::Graph& graph) = 0;
  // Only where the rule applied.
  virtual void after_rule(std::string_view name) = 0;
};

inline thread_local Observer* observer = nullptr;

}  // namespace steppe::compile
