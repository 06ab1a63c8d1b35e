// The simplifier's rules for loops and branches.
#include <map>

#include "compile/passes.h"
#include "compile/rules.h"
#include "graph/loop_forms.h"
#include "graph/prim.h"
#include "graph/scan_parts.h"
#include "graph/traverse.h"
#include "graph/unspecified.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::key;
using graph::Op;
using graph::part_of;

// Sets the body's `arguments` from `first` to `last` by what is known of the operands. A fill
// becomes a constant, and an operand that is given twice uses one parameter. `prune` later drops
// the parameters that are left unused.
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

// Replaces a Cond's result by an operand, or by an earlier result, if both branches give that same
// value for it. A branch that leaves the result unspecified agrees with anything.
void share_results(const Graph& first, const Graph& second, const Tensors& given,
                   Tensors& results) {
  std::map<std::pair<const graph::Node*, const graph::Node*>, Tensor> known;
  for (std::size_t i = 0; i < given.size(); ++i)
    known[{key(first.parameters[i]), key(second.parameters[i])}] = given[i];
  const auto source = [](const Tensor& result) {
    return graph::is_unspecified(result) ? nullptr : key(result);
  };
  for (std::size_t i = 0; i < results.size(); ++i) {
    const graph::Node* const a = source(first.results[i]);
    const graph::Node* const b = source(second.results[i]);
    if (a == nullptr && b == nullptr) continue;
    results[i] = known.try_emplace({a, b}, results[i]).first->second;
    if (a != nullptr) known.try_emplace({a, nullptr}, results[i]);
    if (b != nullptr) known.try_emplace({nullptr, b}, results[i]);
  }
}

Tensors simplify_cond(const Tensor& node, const Tensors& operands) {
  const Tensors whole = part_of(operands, 1);
  if (const auto predicate = graph::known_fill(operands[0])) {
    return graph::inline_graph(simplify(*node->attributes.bodies[*predicate != 0 ? 0 : 1]), whole);
  }
  // Broadcasts move inside the branches, where the work on a repeated value can be done once.
  Tensors given = whole;
  for (Tensor& operand : given)
    operand = operand->op == Op::Broadcast ? Tensor(operand->inputs[0]) : operand;
  const graph::Attributes attributes = with_bodies(node, [&](const Graph& body) {
    const Graph own{graph::parameters_like(given)};
    Tensors arguments = own.parameters;
    inline_known(given, 0, given.size(), own, arguments);
    for (std::size_t i = 0; i < given.size(); ++i)
      arguments[i] = prim::broadcast(arguments[i], whole[i].shape());
    return simplify({own.parameters, graph::inline_graph(body, arguments)});
  });
  Tensors results =
      graph::record_results(Op::Cond, graph::joined(Tensors{operands[0]}, given), attributes);
  share_results(*attributes.bodies[0], *attributes.bodies[1], given, results);
  return results;
}

// A Scan of one step is its body.
Tensors single_step(const graph::ScanParts& scan) {
  const graph::ScanLayout& layout = scan.layout;
  Tensors arguments = scan.operands;
  for (int i = layout.carries; i < layout.first_invariant(); ++i)
    arguments[i] = prim::reshape(arguments[i], scan.body.parameters[i].shape());
  Tensors results = graph::inline_graph(simplify(scan.body), arguments);
  for (int i = layout.carries; i < layout.first_sum(); ++i)
    results[i] = prim::reshape(results[i], graph::joined(Shape{1}, results[i].shape()));
  return results;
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
  if (layout.length == 1 && scan.op == Op::Scan) return single_step(scan);

  Tensors arguments = scan.body.parameters;
  inline_known(operands, layout.carries, layout.first_invariant(), scan.body, arguments);
  inline_known(operands, layout.first_invariant(), operands.size(), scan.body, arguments);
  Graph body{scan.body.parameters, graph::inline_graph(scan.body, arguments)};
  for (std::size_t i = layout.first_sum(); i < body.results.size(); ++i) {
    if (is_half(body.results[i].dtype()))
      body.results[i] = prim::cast(body.results[i], DType::Float32);
  }
  scan.body = simplify(body);

  Tensors results = graph::record_loop(scan, /*fixes_steps=*/true);
  // A value is stacked once, in however many shapes it is wanted.
  graph::NodeMap<Tensor> stacks;
  for (int i = layout.carries; i < layout.first_sum(); ++i) {
    const Tensor& y = scan.body.results[i];
    const Tensor& source = y->op == Op::Reshape && !y->attributes.barrier ? y->inputs[0] : y;
    const Tensor& first = stacks.try_emplace(key(source), results[i]).first->second;
    results[i] = prim::reshape(first, results[i].shape());
  }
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
