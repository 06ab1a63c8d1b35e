#include <algorithm>
#include <cmath>
#include <numeric>

#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::joined;
using graph::Op;
using Axes = std::vector<int>;

constexpr std::size_t kMostFactors = 4;

// For each of `axes`, its rank among them.
Axes ranks_of(const Axes& axes) {
  Axes ranks;
  for (const int axis : axes)
    ranks.push_back(std::ranges::count_if(axes, [&](int other) { return other < axis; }));
  return ranks;
}

// The axes of `x` in this order. All its others have length 1.
Tensor only_axes(const Tensor& x, const Axes& axes) {
  const Axes order = ranks_of(axes);
  Shape shape(axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) shape[order[i]] = x.shape()[axes[i]];
  return prim::transpose(prim::reshape(x, shape), order);
}

// The sum of `multiply(a, b)` as a Dot. Both operands have length 1 along the axes that they
// repeat. Empty unless each repeats along an axis of the other's, since otherwise a chain is as
// quick.
Tensor contracted(const Tensor& sum, Op multiply, const Tensor& a, const Tensor& b) {
  Shape shape = sum->inputs[0].shape();
  Axes batch, rows, columns, depth;
  for (int axis = 0; axis < sum.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    const bool in_a = a.shape()[axis] > 1;
    const bool in_b = b.shape()[axis] > 1;
    if (!in_a && !in_b) return {};
    (!in_b ? rows : !in_a ? columns : sum.shape()[axis] > 1 ? batch : depth).push_back(axis);
  }
  if (rows.empty() || columns.empty() || depth.empty()) return {};
  if (multiply != Op::MulOrZero && columns[0] < rows[0]) return contracted(sum, multiply, b, a);

  const Tensor dot =
      graph::record(Op::Dot,
                    {prim::cast(only_axes(a, joined(batch, rows, depth)), sum.dtype()),
                     prim::cast(only_axes(b, joined(batch, depth, columns)), sum.dtype())},
                    {.batch = static_cast<int>(batch.size()),
                     .contracted = static_cast<int>(depth.size()),
                     .fold = multiply == Op::Mul ? Op::Identity : multiply});
  const Axes ranks = ranks_of(joined(batch, rows, columns));
  Axes order(ranks.size());
  for (int i = 0; i < std::ssize(ranks); ++i) order[ranks[i]] = i;
  for (const int axis : depth) shape[axis] = 1;
  return graph::record_like(sum, {prim::reshape(prim::transpose(dot, order), shape)});
}

// The terms of a float32 or float64 sum, before any cast from 16 bits. Null for any other fold.
const Tensor* terms_of(const Tensor& sum) {
  if (sum->attributes.fold != Op::Add || !is_float(sum.dtype()) || is_half(sum.dtype()))
    return nullptr;
  const Tensor& terms = sum->inputs[0];
  return terms->op == Op::Cast && is_half(terms->inputs[0].dtype()) ? terms->inputs.data() : &terms;
}

// Whether `x` is a product of a few Broadcasts.
bool collect_factors(const Tensor& x, Tensors& factors, std::size_t depth = 0) {
  if (factors.size() == kMostFactors || depth == kMostFactors) return false;
  if (x->op == Op::Broadcast) {
    factors.push_back(x);
    return true;
  }
  if (x->op == Op::Mul) {
    return collect_factors(x->inputs[0], factors, depth + 1) &&
           collect_factors(x->inputs[1], factors, depth + 1);
  }
  const double divisor = x->op == Op::Div ? graph::known_fill(x->inputs[1]).value_or(0) : 0;
  return std::isnormal(static_cast<float>(1 / divisor)) && !is_half(x.dtype()) &&
         collect_factors(x->inputs[0], factors, depth + 1) &&
         collect_factors(prim::full_like(x, 1 / divisor), factors, depth + 1);
}

// The product of the factors whose bits are set in `chosen`, with length 1 along the axes that all
// of them repeat.
Tensor product_among(const Tensors& factors, unsigned chosen) {
  Tensor product;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if ((chosen >> i & 1) == 0) continue;
    const Tensor factor = unrepeated(factors[i]);
    Shape shape = factor.shape();
    for (int axis = 0; product && axis < factor.rank(); ++axis)
      shape[axis] = std::max(shape[axis], product.shape()[axis]);
    product = product ? prim::mul(prim::broadcast(product, shape), prim::broadcast(factor, shape))
                      : factor;
  }
  return product;
}

}  // namespace

Tensor contract_broadcasts(const Tensor& sum) {
  const Tensor* terms = terms_of(sum);
  Tensors factors;
  if (terms == nullptr || !collect_factors(*terms, factors)) return {};
  // Three factors in another order might overflow. A known number may go with either of two.
  const auto is_unknown = [](const Tensor& x) { return !graph::known_fill(x); };
  if (std::ranges::count_if(factors, is_unknown) > 2) return {};
  // Of all ways to group the factors into two operands, the one with the fewest elements.
  Tensor best;
  std::int64_t least = 0;
  for (unsigned left = 1; left < 1U << (factors.size() - 1); ++left) {
    const Tensor a = product_among(factors, left);
    const Tensor b = product_among(factors, ~left);
    if (best && a.size() + b.size() >= least) continue;
    if (Tensor dot = contracted(sum, Op::Mul, a, b)) {
      best = std::move(dot);
      least = a.size() + b.size();
    }
  }
  return best;
}

Tensor contract_guarded(const Tensor& sum) {
  const Tensor* terms = terms_of(sum);
  if (terms == nullptr || !multiplies((*terms)->op)) return {};
  const Tensors& factors = (*terms)->inputs;
  if (factors[0]->op != Op::Broadcast || factors[1]->op != Op::Broadcast) return {};
  return contracted(sum, (*terms)->op, unrepeated(factors[0]), unrepeated(factors[1]));
}

// A sum over a product's batch becomes part of its depth, as in the gradient of weights that were
// tiled along a batch.
Tensor contract_batch(const Tensor& sum) {
  const Tensor& dot = sum->inputs[0];
  if (sum->attributes.fold != Op::Add || dot->op != Op::Dot || dot->inputs.size() != 2) return {};
  const graph::DotAxes axes(*graph::key(dot));
  const int batch = axes.batch_axes;
  if (axes.batch == 1 || graph::product_of(sum.shape(), 0, batch) > 1) return {};
  graph::Attributes attributes = dot->attributes;
  attributes.batch = 0;
  attributes.contracted += batch;
  const Tensor total = graph::record_like(
      dot, {with_axes_moved(dot->inputs[0], 0, axes.m_axes, batch), dot->inputs[1]}, attributes);
  return graph::record_like(sum, {prim::reshape(total, joined(Shape(batch, 1), total.shape()))});
}

// A product with a vector of ones is a sum.
Tensor sum_instead_of_ones(const Tensor& dot) {
  for (int side = 0; side < 2 && dot->inputs.size() == 2; ++side) {
    if (graph::known_fill(dot->inputs[side]) != 1.0) continue;
    const graph::DotAxes axes(*graph::key(dot));
    if ((side == 0 ? axes.m : axes.n) > 1 || dot.dtype() == DType::Bool) continue;
    Axes depth(axes.k_axes);
    std::iota(depth.begin(), depth.end(), axes.batch_axes + side * axes.m_axes);
    const Tensor terms = prim::cast(dot->inputs[1 - side], dot.dtype());
    return prim::reshape(prim::reduce(Op::Add, terms, depth), dot.shape());
  }
  return {};
}

// A diagonal is recorded as a slice of the flattened matrices.
Tensor multiply_only_diagonal(const Tensor& slice) {
  const Tensor& flat = slice->inputs[0];
  const Tensor& dot = under_reshapes(flat);
  if (flat.is(dot) || dot->op != Op::Dot || dot->inputs.size() != 2 ||
      dot->attributes.fold != Op::Identity || dot->inputs[0].dtype() != dot.dtype() ||
      is_half(dot.dtype()))
    return {};
  const graph::DotAxes axes(*graph::key(dot));
  const int batch = axes.batch_axes;
  const Shape front = graph::part_of(dot.shape(), 0, batch);
  if (axes.m_axes != 1 || axes.n_axes != 1 || axes.m != axes.n ||
      flat.shape() != joined(front, Shape{axes.m * axes.n}) ||
      slice.shape() != joined(front, Shape{axes.n}) ||
      slice->attributes.start != Shape(batch + 1, 0) ||
      slice->attributes.step != joined(Shape(batch, 1), Shape{axes.n + 1}))
    return {};
  const Tensor& a = dot->inputs[0];
  const Tensor& b = dot->inputs[1];
  // A transposed left operand lies as the right one does.
  const bool follows_b = a->op == Op::Transpose;
  const Tensor terms = follows_b ? prim::mul(graph::swap_groups(a, batch, 1), b)
                                 : prim::mul(a, graph::swap_groups(b, batch, axes.k_axes));
  Axes depth(axes.k_axes);
  std::iota(depth.begin(), depth.end(), follows_b ? batch : batch + 1);
  return prim::reshape(prim::reduce(Op::Add, terms, depth), slice.shape());
}

}  // namespace steppe::compile
