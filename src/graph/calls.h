// A graph that is recorded again and again, as a few Call nodes in place of all its own.
//
// Recording, differentiating and looking up a program then take time for its operands and results
// only. Calls are only ever pending: they are inlined before a program is compiled, so that is the
// program which the ops themselves would have given.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "graph/node.h"

namespace steppe::graph {

class OutlinedGraph {
 public:
  // A tape may be asked for gradients with respect to the first `watchable` results. The graph has
  // no Call.
  OutlinedGraph(Graph graph, std::size_t watchable);

  // Records it in the current context: with Calls, unless that is a trace or the engine's own.
  Tensors record(const Tensors& operands) const;

 private:
  Graph whole_;
  std::int64_t nodes_;
  Graph outlined_;
};

// The body of a Call. Nothing in it can fail, or has a body.
struct Callee : Graph {
  struct Gradient {
    // From the Call's operands and the cotangents that are given, to those that it finds.
    OutlinedGraph outlined;
    // The operands whose cotangents those are.
    std::vector<std::size_t> operands;
  };

  std::int64_t nodes = 0;
  // The sizes of its values, added up.
  double bytes = 0;
  // By the operands that want a cotangent, and then the results that have one. Guarded by the
  // StateLock.
  mutable std::map<std::vector<bool>, Gradient> gradients;
};

inline const Callee& callee_of(const Attributes& call) {
  return static_cast<const Callee&>(*call.bodies[0]);  // NOLINT(*-static-cast-downcast)
}

Graph inline_calls(Graph graph);

}  // namespace steppe::graph
