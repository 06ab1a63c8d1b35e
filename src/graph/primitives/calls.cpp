// A Call gives its body's results for its operands, and `bits` identifies the body. See
// graph/calls.h.
#include "graph/interpreter.h"
#include "graph/primitive.h"

namespace steppe::graph {

void define_calls(PrimitiveTable& table) {
  table[Op::Call] = {
      .name = "call",
      .result_specs = [](const Node& node) { return specs_of(node.attributes.bodies[0]->results); },
      .reference_results =
          [](const Node& node, const Arrays& inputs) {
            return interpret(*node.attributes.bodies[0], inputs);
          }};
}

}  // namespace steppe::graph
