#include "graph/interpreter.h"

#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::graph {

Arrays interpret(const Graph& graph, const Arrays& arguments) {
  NodeMap<Arrays> values;
  for (std::size_t i = 0; i < graph.parameters.size(); ++i) {
    values[key(graph.parameters[i])] = {arguments.at(i)};
  }
  const Tensors nodes = sorted_nodes(graph.results);
  NodeMap<int> uses_left = count_uses(nodes, graph.results);
  for (const Tensor& node : nodes) {
    if (node->op == Op::Parameter) continue;
    Arrays inputs;
    for (const Tensor& input : node->inputs) {
      inputs.push_back(values.at(key(input))[node->op == Op::Result ? node->attributes.index : 0]);
      if (--uses_left[key(input)] == 0) values.erase(key(input));
    }
    const Primitive& rules = primitive(node->op);
    if (has_several_results(node->op)) {
      values[key(node)] = rules.reference_results(*key(node), inputs);
    } else {
      const Array out = Array::uninitialised(node.spec());
      rules.reference(*key(node), inputs, out);
      values[key(node)] = {out};
    }
  }
  Arrays results;
  for (const Tensor& result : graph.results) results.push_back(values.at(key(result))[0]);
  return results;
}

}  // namespace steppe::graph
