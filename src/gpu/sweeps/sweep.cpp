#include "gpu/sweeps/sweep.h"

#include <algorithm>

#include "graph/composite.h"

namespace steppe::gpu {
namespace {

using graph::Op;

void add_once(Tensors& values, const Tensor& value) {
  if (std::ranges::none_of(values, [&](const Tensor& x) { return x.is(value); }))
    values.push_back(value);
}

}  // namespace

Sides SweepAxes::sides_of(const Tensor& value) const {
  int sides = kNeither;
  for (const Tensor& part : parts_of(value)) {
    if (part->op != Op::Parameter && part->op != Op::Reduce && part->op != Op::Dot) continue;
    if (element_count(own(part.shape())) > 1) sides |= kOwn;
    if (element_count(other(part.shape())) > 1) sides |= kOther;
  }
  return static_cast<Sides>(sides);
}

Sweep::Sweep(SweepAxes its_axes, const Tensors& results)
    : axes(std::move(its_axes)), nodes(graph::sorted_nodes(results)) {
  for (const Tensor& result : results) {
    Total total{.node = result, .result = result};
    while (total.node->op == Op::Transpose || total.node->op == Op::Cast)
      total.node = total.node->inputs[0];
    if (graph::divides(total.node->op)) {
      total.division = total.node;
      total.node = total.division->inputs[0];
    }
    if (total.is_product()) add_once(other_operands, total.operand());
    totals.push_back(total);
    for (const Tensor& part : parts_of(total.term())) {
      if (part->op == Op::Dot) add_once(sources, part);
      if (part->op != Op::Sub) continue;
      const Tensor shift = without_casts(part->inputs[1]);
      if (shift->op == Op::Broadcast && shift->inputs[0]->op == Op::Reduce) shifted = part;
    }
  }
  for (const Tensor& source : sources) {
    add_once(own_operands, source->inputs[0]);
    add_once(other_operands, other_operand(source));
  }
  for (const Tensor& node : nodes) {
    if (node->op == Op::Parameter) parameters.push_back(node);
  }
}

Sweep Sweep::of(const graph::Node& node) {
  const graph::Attributes& a = node.attributes;
  return {{a.shape, a.batch, a.axis}, a.bodies[0]->results};
}

Tensors Sweep::record(Tensors operands, const Aids& aids) const {
  graph::Graph body{parameters, {}};
  for (const Tensor& aid : {aids.kinds, aids.draws}) {
    if (!aid) continue;
    operands.push_back(aid);
    body.parameters.push_back(graph::parameter(aid.spec()));
  }
  for (const Total& total : totals) body.results.push_back(total.result);
  return graph::record_composite(kSweep, std::move(body), std::move(operands),
                                 {.shape = axes.shape,
                                  .axis = axes.first_other,
                                  .batch = axes.first_own,
                                  .contracted = aids.packed_side,
                                  .index = aids.kinds ? 1 : 0});
}

bool Sweep::folds_batch() const {
  const std::vector<int>& folded = totals[0].node->attributes.axes;
  return !totals[0].is_product() && (folded.empty() || folded[0] < axes.first_own);
}

std::int64_t Sweep::flops() const {
  std::int64_t depth = 0;
  for (const Tensor& source : sources) depth += depth_of(source->inputs[0]);
  for (const Total& total : totals) depth += total.is_product() ? depth_of(total.operand()) : 0;
  return 2 * depth * element_count(axes.shape);
}

Tensor without_casts(Tensor value) {
  while (value->op == Op::Cast &&
         (value->attributes.provisional ||
          (is_half(value->inputs[0].dtype()) && value.dtype() == DType::Float32))) {
    value = value->inputs[0];
  }
  return value;
}

Tensors parts_of(const Tensor& value) {
  return graph::sorted_nodes(
      {value}, [](const Tensor& x) { return x->op == Op::Dot || x->op == Op::Reduce; });
}

Tensors rewritten(const Tensors& roots,
                  const std::function<Tensor(const Tensor&, const Tensor&)>& change) {
  graph::Substitution copies;
  for (const Tensor& node : graph::sorted_nodes(roots)) {
    const bool is_same =
        std::ranges::all_of(node->inputs, [&](const Tensor& x) { return copies(x).is(x); });
    copies.bind(node,
                change(node, is_same ? node : graph::record_like(node, copies(node->inputs))));
  }
  return copies(roots);
}

}  // namespace steppe::gpu
