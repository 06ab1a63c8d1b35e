// Outlining: a graph that is recorded again and again, such as a layer's trace, is recorded as a
// few Call nodes in place of all its own nodes.
//
// Recording it, differentiating it and looking up its program then take time only for its operands
// and results. Calls exist only in the pending graph. They are inlined before a program is
// compiled, so the program is the one that the ops themselves would have given.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "graph/node.h"

namespace steppe::graph {

class OutlinedGraph {
 public:
  // A tape may be asked for gradients with respect to the first `watchable` results. The graph must
  // contain no Call.
  OutlinedGraph(Graph graph, std::size_t watchable);

  // Records the graph in the current context. It uses Calls unless that context is a trace or is
  // internal to the engine.
  Tensors record(const Tensors& operands) const;

 private:
  Graph whole_;
  std::int64_t nodes_;
  Graph outlined_;
};

// The body of a Call. No op in it can fail, and none has a body of its own.
struct Callee : Graph {
  struct Gradient {
    // Takes the Call's operands and then the cotangents that its results have, and gives cotangents
    // of operands.
    OutlinedGraph outlined;
    // The positions of the operands whose cotangents it gives.
    std::vector<std::size_t> operands;
  };

  std::int64_t nodes = 0;
  // The sizes of its values, added up.
  double bytes = 0;
  // A cache, guarded by the StateLock. The key has a flag for each operand that wants a cotangent,
  // one for each result that has one, and last `wants_flat_roots`.
  mutable std::map<std::vector<bool>, Gradient> gradients;
};

inline const Callee& callee_of(const Attributes& call) {
  return static_cast<const Callee&>(*call.bodies[0]);  // NOLINT(*-static-cast-downcast)
}

// Replaces each Call by its body.
Graph inline_calls(Graph graph);

}  // namespace steppe::graph
