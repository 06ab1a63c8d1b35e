#include "gpu/sweeps/hidden_tiles.h"

#include <algorithm>

#include "gpu/sweeps/conditions.h"
#include "graph/prim.h"

namespace steppe::gpu {
namespace {

using graph::joined;
using graph::key;
using graph::Op;

class WitnessSearch {
 public:
  explicit WitnessSearch(const SweepAxes& axes) : axes_(axes) {}

  // Values of one side that make `value` 0 if they are.
  std::optional<Tensors> operator()(const Tensor& value) {
    if (const auto found = known_.find(key(value)); found != known_.end()) return found->second;
    return known_[key(value)] = search(value);
  }

 private:
  std::optional<Tensors> search(const Tensor& value) {
    if (graph::is_zeros(value)) return Tensors();
    if (axes_.sides_of(value) != kBoth) return Tensors{value};
    const Tensors& x = value->inputs;
    switch (value->op) {
      case Op::Cast:
      case Op::Neg:
      case Op::MulOrZero:
      case Op::DivOrZero:
      case Op::MulAbsorbing: return (*this)(x[0]);
      case Op::Add:
      case Op::Sub: return both(x[0], x[1]);
      case Op::Select: return both(x[1], x[2]);
      case Op::Mul:
      case Op::Div:
        if (axes_.sides_of(x[1]) != kBoth) return scaled(value, 0);
        if (value->op == Op::Mul && axes_.sides_of(x[0]) != kBoth) return scaled(value, 1);
        return {};
      default: return {};
    }
  }

  std::optional<Tensors> both(const Tensor& a, const Tensor& b) {
    const std::optional<Tensors> of_a = (*this)(a), of_b = (*this)(b);
    if (!of_a || !of_b || of_a->size() + of_b->size() > kMostWitnesses) return {};
    return joined(*of_a, *of_b);
  }

  // The other operand must leave a 0 as it is.
  std::optional<Tensors> scaled(const Tensor& value, int operand) {
    std::optional<Tensors> found = (*this)(value->inputs[operand]);
    Tensors inputs = value->inputs;
    inputs[operand] = prim::full_like(value, 0);
    if (found) found->push_back(graph::record_like(value, inputs));
    return found;
  }

  static constexpr std::size_t kMostWitnesses = 16;
  const SweepAxes& axes_;
  graph::NodeMap<std::optional<Tensors>> known_;
};

std::optional<Mask> try_mask(const Sweep& sweep, Mask mask) {
  Tensors terms;
  for (const Sweep::Total& total : sweep.totals) {
    // A score whose exponential is 0 is below the maximum.
    if (sweep.is_running() && &total == &sweep.totals[0]) continue;
    if (total.fold() != Op::Add) return {};
    terms.push_back(total.term());
  }
  const Tensors hidden = rewritten(terms, [&](const Tensor& old, const Tensor& copy) {
    if (old->op == Op::Reduce) return old;
    const bool is_masking = old->op == Op::Select && old->inputs[0].is(mask.condition);
    return is_masking ? copy->inputs[mask.shows_if ? 2 : 1] : copy;
  });
  WitnessSearch search(sweep.axes);
  for (const Tensor& term : hidden) {
    const std::optional<Tensors> found = search(term);
    if (!found) return {};
    mask.witnesses = joined(mask.witnesses, *found);
  }
  return mask;
}

}  // namespace

std::optional<Mask> mask_of(const Sweep& sweep, const Tiling& tiling) {
  // With so few, finding the hidden ones costs more than it saves.
  const std::int64_t own_tiles = tiles_in(sweep.axes.own_length(), tiling.rows());
  const std::int64_t other_tiles = tiles_in(sweep.axes.other_length(), tiling.columns);
  if (sweep.folds_batch() || own_tiles * other_tiles <= 4) return {};
  for (const Sides sides : {kBoth, kOther, kOwn}) {
    for (const Tensor& node : sweep.nodes) {
      if (node->op != Op::Select) continue;
      const Tensor& condition = node->inputs[0];
      if (sweep.axes.sides_of(condition) != sides || !needs_no_scores(condition) ||
          is_random(condition))
        continue;
      for (const bool shows_if : {true, false}) {
        if (auto mask = try_mask(sweep, {condition, shows_if})) return mask;
      }
    }
  }
  return {};
}

Tensor kinds_of_tiles(const Mask& mask, const SweepAxes& axes, const Tiling& tiling,
                      const graph::NodeMap<Tensor>& stored) {
  const Tensor tiles = in_tiles(mask.condition, axes, tiling.rows(), tiling.columns, stored);
  const Shape& shape = tiles.shape();
  const int first = axes.first_own;
  const Tensor count =
      prim::reduce(Op::Add, prim::cast(tiles, DType::Int32), {first + 2, first + 3});
  const auto all = static_cast<double>(shape[first + 2] * shape[first + 3]);
  const auto is = [&](Op comparison, double number) {
    return prim::cast(prim::apply(comparison, {count, prim::full_like(count, number)}),
                      DType::UInt8);
  };
  const Tensor kinds =
      prim::add(is(Op::NotEqual, mask.shows_if ? 0 : all), is(Op::Equal, mask.shows_if ? all : 0));
  return prim::reshape(kinds, graph::part_of(shape, 0, first + 2));
}

}  // namespace steppe::gpu
