// The simplifier's rules for loops and branches.
#include "compile/passes.h"
#include "compile/rules.h"
#include "graph/prim.h"
#include "graph/scan_parts.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::key;
using graph::Op;
using graph::part_of;

// Uses what is known of the operands from `first` to `last` inside the body: fills, and
// operands that are given twice. Pruning drops the parameters left unused.
void inline_known(const Tensors& operands, std::size_t first, std::size_t last, const Graph& body,
                  Tensors& arguments) {
  graph::NodeMap<Tensor> seen;
  for (std::size_t i = first; i < last; ++i) {
    const Tensor& parameter = body.parameters[i];
    arguments[i] = graph::known_fill(operands[i])
                       ? refill(operands[i], parameter.shape())
                       : seen.try_emplace(key(operands[i]), parameter).first->second;
  }
}

Tensors simplify_cond(const Tensor& node, const Tensors& operands) {
  const Tensors given = part_of(operands, 1);
  if (const auto predicate = graph::known_fill(operands[0])) {
    return graph::inline_graph(simplify(*node->attributes.bodies[*predicate != 0 ? 0 : 1]), given);
  }
  return graph::record_results(
      Op::Cond, operands, with_bodies(node, [&](const Graph& body) {
        Tensors arguments = body.parameters;
        inline_known(given, 0, given.size(), body, arguments);
        return simplify({body.parameters, graph::inline_graph(body, arguments)});
      }));
}

Tensors simplify_scan(const Tensor& node, const Tensors& operands) {
  graph::ScanParts scan = graph::parts_of_scan(node->attributes, operands);
  scan.op = node->op;
  const graph::ScanLayout layout = scan.layout;
  if (layout.length == 0) {
    Tensors results = part_of(operands, 0, layout.carries);
    for (const TensorSpec& spec : part_of(node->results, layout.carries)) {
      results.push_back(prim::full(spec, 0));
    }
    return results;
  }

  Tensors arguments = scan.body.parameters;
  inline_known(operands, layout.carries, layout.first_invariant(), scan.body, arguments);
  inline_known(operands, layout.first_invariant(), operands.size(), scan.body, arguments);
  Graph body{scan.body.parameters};
  for (int i = 0; i < layout.carries; ++i) {
    if (!scan.body.results[i].is(scan.body.parameters[i])) continue;
    // A carry that never changes is an invariant.
    arguments[i] = graph::parameter(operands[i].spec());
    body.parameters.push_back(arguments[i]);
    scan.operands.push_back(operands[i]);
  }
  body.results = graph::inline_graph(scan.body, arguments);
  for (std::size_t i = layout.first_sum(); i < body.results.size(); ++i) {
    if (is_half(body.results[i].dtype()))
      body.results[i] = prim::cast(body.results[i], DType::Float32);
  }
  scan.body = simplify(body);

  Tensors results = graph::record_scan(graph::hoist_invariants(scan));
  for (std::size_t i = layout.first_sum(); i < results.size(); ++i) {
    if (is_half(node->results[i].dtype))
      results[i] = narrow_provisionally(results[i], node->results[i].dtype);
  }
  // A y that is stacked already, as another y or as one of the xs, is not stacked again.
  graph::NodeMap<Tensor> stacked;
  for (int i = layout.carries; i < layout.first_invariant(); ++i) {
    stacked.emplace(key(scan.body.parameters[i]), operands[i]);
  }
  for (int i = layout.carries; i < layout.first_sum(); ++i) {
    results[i] = stacked.try_emplace(key(scan.body.results[i]), results[i]).first->second;
  }
  return results;
}

}  // namespace

Tensors simplify_control(const Tensor& node, const Tensors& operands) {
  switch (node->op) {
    case Op::Scan:
    case Op::While: return simplify_scan(node, operands);
    case Op::Cond: return simplify_cond(node, operands);
    case Op::CustomGradient: return part_of(operands, node->attributes.index);
    default: return graph::record_results(node->op, operands, with_bodies(node, simplify));
  }
}

}  // namespace steppe::compile
