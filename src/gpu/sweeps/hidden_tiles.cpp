#include "gpu/sweeps/hidden_tiles.h"

#include <algorithm>

#include "gpu/sweeps/conditions.h"
#include "graph/prim.h"

namespace steppe::gpu {
namespace {

using graph::Op;

bool may_be_mask(const Tensor& value, const Sweep& sweep, Sides sides) {
  return sweep.axes.sides_of(value) == sides && needs_no_scores(value) && !is_random(value);
}

std::optional<Mask> selecting_mask(const Sweep& sweep, const Tensors& terms, const Tensor& node,
                                   Sides sides) {
  if (node->op != Op::Select || !may_be_mask(node->inputs[0], sweep, sides)) return {};
  const Tensor& condition = node->inputs[0];
  for (const int if_visible : {1, 0}) {
    const Tensors hidden = rewritten(terms, [&](const Tensor& old, const Tensor& copy) {
      if (old->op == Op::Reduce) return old;
      const bool is_masking = old->op == Op::Select && old->inputs[0].is(condition);
      return is_masking ? copy->inputs[1 + if_visible] : copy;
    });
    if (const std::optional<Proof> proof = prove_zero(sweep, hidden)) {
      return Mask{condition, if_visible,
                  if_visible == 1 ? prim::apply(Op::Not, {condition}) : condition, *proof};
    }
  }
  return {};
}

std::optional<Mask> added_mask(const Sweep& sweep, const Tensors& terms, const Tensor& node,
                               Sides sides) {
  if ((node->op != Op::Add && node->op != Op::Sub) || needs_no_scores(node)) return {};
  const int addend = node->op == Op::Add && needs_no_scores(node->inputs[0]) ? 0 : 1;
  const Tensor& value = node->inputs[addend];
  // The gradient subtracts a row's maximum, which looks like a mask, but comes right before the
  // Exp.
  const auto is_its_exp = [&](const Tensor& x) {
    return x->op == Op::Exp && x->inputs[0].is(node);
  };
  if (!may_be_mask(value, sweep, sides) || std::ranges::any_of(sweep.nodes, is_its_exp)) return {};
  const std::optional<Proof> proof = prove_zero(sweep, terms, node, addend);
  if (!proof) return {};
  const Tensor wide = prim::cast(node->op == Op::Add ? value : prim::neg(value), DType::Float32);
  return Mask{value, 0, prim::less(wide, prim::full_like(wide, kHidingAddend)), *proof};
}

}  // namespace

std::optional<Mask> mask_of(const Sweep& sweep, const Tiling& tiling) {
  // With up to four tiles, finding the hidden ones is estimated to cost more than it saves.
  const std::int64_t own_tiles = ceil_div(sweep.axes.own_length(), tiling.rows());
  const std::int64_t other_tiles = ceil_div(sweep.axes.other_length(), tiling.columns);
  if (sweep.folds_batch() || own_tiles * other_tiles <= 4) return {};
  Tensors terms;
  // An online sweep's maximum needs no proof: a score whose exponential is 0 lies below the running
  // maximum.
  for (const Sweep::Total& total : graph::part_of(sweep.totals, sweep.is_online() ? 1 : 0)) {
    if (total.fold() != Op::Add) return {};
    terms.push_back(total.term());
  }
  for (const auto find : {selecting_mask, added_mask}) {
    for (const Sides sides : {kBoth, kOther, kOwn}) {
      for (const Tensor& node : sweep.nodes) {
        if (std::optional<Mask> mask = find(sweep, terms, node, sides)) return mask;
      }
    }
  }
  return {};
}

Tensor kinds_of_tiles(const Mask& mask, const SweepAxes& axes, const Tiling& tiling,
                      const graph::NodeMap<Tensor>& stored) {
  // Each score gets the number of its own TileKind, and the sum over a tile shows whether they all
  // agree.
  const auto count = [](const Tensor& is) { return prim::cast(is, DType::Int32); };
  const Tensor is_visible = prim::equal(mask.value, prim::full_like(mask.value, mask.if_visible));
  const Tensor tiles =
      in_tiles(prim::add(count(prim::apply(Op::Not, {mask.is_hidden})), count(is_visible)), axes,
               tiling.rows(), tiling.columns, stored);
  const int first = axes.first_own;
  const Tensor sum = prim::reduce(Op::Add, tiles, {first + 2, first + 3});
  const auto is = [&](Op comparison, TileKind kind) {
    const std::int64_t all = kind * tiles.size() / sum.size();
    return prim::cast(
        prim::apply(comparison, {sum, prim::full_like(sum, static_cast<double>(all))}),
        DType::UInt8);
  };
  return prim::reshape(prim::add(is(Op::NotEqual, kHidden), is(Op::Equal, kVisible)),
                       graph::part_of(sum.shape(), 0, first + 2));
}

}  // namespace steppe::gpu
