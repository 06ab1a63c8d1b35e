// Reports what the compiler does on this thread. The runtime uses it to tell whether a plan holds
// at other sizes, and the random programs to count what they reach.
#pragma once

#include <string_view>

#include "graph/node.h"

namespace steppe::compile {

class Observer {
 public:
  virtual ~Observer() = default;
  virtual void before_passes(const graph::Graph& graph) = 0;
  virtual void after_pass(std::string_view name, const graph::Graph& graph) = 0;
  // Called only where the rule has changed a node.
  virtual void after_rule(std::string_view name) = 0;
};

inline thread_local Observer* observer = nullptr;

}  // namespace steppe::compile
