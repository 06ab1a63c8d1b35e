// Turns products with a one-hot matrix into Gathers and Scatters. The matrix's zeros count as
// absent, so a NaN in a row that is not picked does not reach the result.
#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "compile/forms/one_hot.h"
#include "compile/forms/progression.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::joined;
using graph::Op;

// A lookup along the last axis moves one element at a time. A product does about this many
// multiplications in the time of one such move.
constexpr std::int64_t kLeastClassesForElements = 64;

// Whether the ids are evenly spaced and all in range, so that the lookup is a view.
bool are_even_steps_within(const Tensor& ids, std::int64_t classes) {
  const auto numbers = progression_of(ids);
  return numbers && std::min(numbers->first, numbers->last(ids)) >= 0 &&
         std::max(numbers->first, numbers->last(ids)) < classes;
}

// A one-hot operand as indices that are clamped into range. Rows whose ids were out of range are
// then zeroed, and the others scaled.
class HotIndices {
 public:
  // The ids are reshaped to `shape`.
  HotIndices(const OneHot& hot, std::int64_t classes, const Shape& shape)
      : scale_(hot.scale ? prim::reshape(hot.scale, shape) : Tensor()) {
    const Tensor ids = prim::reshape(hot.ids, shape);
    indices_ = is_float(ids.dtype()) ? prim::cast(ids, DType::Int64) : ids;
    if (are_even_steps_within(ids, classes)) return;
    const Tensor last = prim::full_like(indices_, static_cast<double>(classes - 1));
    indices_ =
        prim::apply(Op::Min, {prim::apply(Op::Max, {indices_, prim::full_like(last, 0)}), last});
    is_in_range_ = prim::equal(prim::cast(indices_, ids.dtype()), ids);
  }

  Tensor gathered(const Tensor& table, const Shape& shape, int batch) const {
    return weighted(indexed(Op::Gather, {table, prim::broadcast(indices_, shape)}, batch));
  }

  Tensor scattered(const Tensor& rows, const Shape& shape, int batch,
                   const TensorSpec& table) const {
    return indexed(Op::Scatter,
                   {prim::full(table, 0), prim::broadcast(indices_, shape),
                    prim::cast(weighted(rows), table.dtype)},
                   batch);
  }

 private:
  static Tensor indexed(Op op, Tensors operands, int batch) {
    return graph::record(op, std::move(operands),
                         {.batch = batch,
                          .fold = op == Op::Scatter ? Op::Add : Op::Identity,
                          .wrap_negative = false,
                          .in_range = true,
                          .caller = graph::intern("one_hot")});
  }

  Tensor weighted(Tensor rows) const {
    const auto for_each_row = [&](const Tensor& x) {
      const Shape column = joined(x.shape(), Shape(rows.rank() - x.rank(), 1));
      return prim::broadcast(prim::reshape(x, column), rows.shape());
    };
    if (is_in_range_)
      rows = prim::select(for_each_row(is_in_range_), rows, prim::full_like(rows, 0));
    return scale_ ? prim::mul(rows, for_each_row(scale_)) : rows;
  }

  Tensor indices_, is_in_range_, scale_;
};

Shape without_axis(Shape shape, int axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

// The product as a lookup, if operand number `side` is one-hot with its classes along `axis`.
// Otherwise empty.
Tensor looked_up(const Tensor& dot, const graph::DotAxes& axes, int side, int axis) {
  const Tensor& operand = dot->inputs[side];
  const Tensor& other = dot->inputs[1 - side];
  const OneHot hot = one_hot_along(operand, axis);
  if (!hot.ids) return {};
  const std::int64_t classes = operand.shape()[axis];
  if (side == 1 && classes < kLeastClassesForElements && !are_even_steps_within(hot.ids, classes))
    return {};

  // A right operand's ids are repeated for each row of the left one.
  Shape own = without_axis(operand.shape(), axis);
  Shape repeated = own;
  const int batch = axes.batch_axes + side * axes.m_axes;
  for (int i = axes.batch_axes; i < batch; ++i) {
    own.insert(own.begin() + i, 1);
    repeated.insert(repeated.begin() + i, other.shape()[i]);
  }
  const HotIndices indices(hot, classes, own);
  const int first_contracted = axes.batch_axes + (side == 0 ? axes.m_axes : 0);
  if (axis < first_contracted || axis >= first_contracted + axes.k_axes)
    return indices.scattered(other, repeated, batch, dot.spec());
  return prim::cast(indices.gathered(other, repeated, batch), dot.dtype());
}

Tensor looked_up_along_any_axis(const Tensor& dot) {
  const graph::DotAxes axes(*graph::key(dot));
  const int batch = axes.batch_axes;
  Tensor found;
  if (axes.k_axes == 1) found = looked_up(dot, axes, 0, batch + axes.m_axes);
  if (axes.k_axes == 1 && !found) found = looked_up(dot, axes, 1, batch);
  if (axes.m_axes == 1 && !found) found = looked_up(dot, axes, 0, batch);
  if (axes.n_axes == 1 && !found) found = looked_up(dot, axes, 1, batch + axes.k_axes);
  return found;
}

// The value that an operand is a reshape of. The operand's first `front` axes may also have been
// swapped with the rest.
struct Unshaped {
  Unshaped(const Tensor& operand, int front) {
    const std::vector<int>& order = operand->attributes.axes;
    is_swapped = operand->op == Op::Transpose && !operand->attributes.barrier;
    for (int i = 0; is_swapped && i < operand.rank(); ++i)
      is_swapped = order[(i + front) % operand.rank()] == i;
    source = under_reshapes(is_swapped ? operand->inputs[0] : operand);
  }

  Tensor source;
  bool is_swapped;
};

// For a right operand that is a matrix reshaped to more axes, as `eye` is for extracting patches.
Tensor looked_up_in_matrix(const Tensor& dot, const graph::DotAxes& axes) {
  const auto [matrix, is_swapped] = Unshaped(dot->inputs[1], axes.k_axes);
  if (dot->inputs[1].rank() == 2 || matrix.rank() != 2 ||
      matrix.shape() != (is_swapped ? Shape{axes.n, axes.k} : Shape{axes.k, axes.n}))
    return {};
  const Shape rows = graph::joined(graph::part_of(dot.shape(), 0, axes.m_axes), Shape{axes.k});
  graph::Attributes attributes = dot->attributes;
  attributes.contracted = 1;
  const Tensor found = looked_up_along_any_axis(graph::record_like(
      dot,
      {prim::reshape(dot->inputs[0], rows), is_swapped ? prim::transpose(matrix, {1, 0}) : matrix},
      attributes));
  return found ? prim::reshape(found, dot.shape()) : found;
}

// For a left operand that is a sum of one-hot vectors, as a bag of words is. The product is taken
// before that sum, so that it becomes a lookup.
Tensor looked_up_for_bags(const Tensor& dot, const graph::DotAxes& axes) {
  // A lookup moves one row in the time that a product takes for this many rows.
  constexpr std::int64_t kLeastClassesForEachId = 8;
  const auto [counts, is_swapped] = Unshaped(dot->inputs[0], axes.m_axes);
  if (counts->op != Op::Reduce || counts->attributes.fold != Op::Add) return {};
  const Tensor& hot = counts->inputs[0];
  const int last = hot.rank() - 1;
  const std::int64_t classes = hot.shape()[last];
  if (counts->attributes.axes != std::vector<int>{last - 1} ||
      classes != (is_swapped ? axes.m : axes.k) ||
      classes < kLeastClassesForEachId * hot.shape()[last - 1] || !one_hot_along(hot, last).ids)
    return {};
  graph::Attributes attributes = dot->attributes;
  attributes.contracted = is_swapped ? last : 1;
  if (!is_swapped) {
    const Tensor table = prim::reshape(dot->inputs[1], {classes, axes.n});
    const Tensor rows = graph::record_like(dot, {hot, table}, attributes);
    return prim::reshape(graph::record_like(counts, {rows}), dot.shape());
  }
  Shape rows = hot.shape();
  rows[last] = axes.n;
  const Tensor repeated =
      prim::broadcast(prim::reshape(dot->inputs[1], with_one_at(rows, last - 1)), rows);
  return prim::reshape(
      graph::record_like(dot, {with_axes_moved(hot, last, 0), repeated}, attributes), dot.shape());
}

}  // namespace

Tensor look_up_one_hot(const Tensor& dot) {
  if (dot->inputs.size() != 2 || dot.dtype() == DType::Bool) return {};
  const graph::DotAxes axes(*graph::key(dot));
  Tensor found = axes.batch_axes == 0 ? looked_up_in_matrix(dot, axes) : Tensor();
  if (axes.batch_axes == 0 && !found) found = looked_up_for_bags(dot, axes);
  return found ? found : looked_up_along_any_axis(dot);
}

}  // namespace steppe::compile
