#include "steppe/vectors.h"

#include <algorithm>

#include "graph/primitives/windows.h"
#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

// All but the last element along an axis, and all but the first.
std::pair<Tensor, Tensor> neighbours_along(const Tensor& x, int axis) {
  if (x.shape()[axis] < 2) {
    const Tensor none = prim::slice_axis(x, axis, 0, 0);
    return {none, none};
  }
  const std::int64_t count = x.shape()[axis] - 1;
  return {prim::slice_axis(x, axis, 0, count), prim::slice_axis(x, axis, 1, count)};
}

Tensors spatial_components(const Tensor& x, int axis) {
  const std::int64_t count = x.shape()[resolve_axis(axis, x.rank())];
  if (count != 2 && count != 3) {
    fail<ShapeError>("axis ", axis, " of shape ", x.shape(), " must have length 2 or 3");
  }
  return unstack(x, axis);
}

}  // namespace

Tensor inner(const Tensor& a, const Tensor& b) {
  const OpName name("inner");
  if (a.rank() == 0 || b.rank() == 0) return a * b;
  return tensordot(a, b, std::vector<int>{-1}, {-1});
}

Tensor vdot(const Tensor& a, const Tensor& b) {
  const OpName name("vdot");
  return inner(ravel(a), ravel(b));
}

Tensor kron(const Tensor& a, const Tensor& b) {
  const OpName name("kron");
  const int rank = std::max(a.rank(), b.rank());
  const Shape outer_lengths = joined(Shape(rank - a.rank(), 1), a.shape());
  const Shape inner_lengths = joined(Shape(rank - b.rank(), 1), b.shape());
  Shape left;
  Shape right;
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    left = joined(left, {outer_lengths[axis], 1});
    right = joined(right, {1, inner_lengths[axis]});
    shape.push_back(outer_lengths[axis] * inner_lengths[axis]);
  }
  return reshape(reshape(a, left) * reshape(b, right), shape);
}

Tensor cross(const Tensor& a, const Tensor& b, int a_axis, int b_axis, int result_axis) {
  const OpName name("cross");
  Tensors p = spatial_components(a, a_axis);
  Tensors q = spatial_components(b, b_axis);
  const auto area = [&](int i, int j) { return p[i] * q[j] - p[j] * q[i]; };
  if (p.size() == 2 && q.size() == 2) return area(0, 1);
  p.resize(3, zeros_like(p[0]));
  q.resize(3, zeros_like(q[0]));
  return stack({area(1, 2), area(2, 0), area(0, 1)}, result_axis);
}

Tensor correlate(const Tensor& a, const Tensor& b, Overlap mode) {
  const OpName name("correlate");
  if (a.rank() != 1 || b.rank() != 1 || a.size() == 0 || b.size() == 0) {
    fail<ShapeError>("needs two vectors that have elements, not shapes ", a.shape(), " and ",
                     b.shape());
  }
  if (b.size() > a.size()) return flip(correlate(b, a, mode));
  const std::int64_t width = b.size();
  const std::int64_t padding = mode == Overlap::Valid ? 0 : width - 1;
  const PadWidths widths{mode == Overlap::Same ? std::pair{width / 2, padding - width / 2}
                                               : std::pair{padding, padding}};
  const DType dtype = common_dtype(a, b);
  const graph::Sliding sliding{.lengths = {width}, .strides = {1}, .dilations = {1}};
  return prim::dot(prim::windows(pad(astype(a, dtype), widths), sliding), astype(b, dtype), 0, 1);
}

Tensor diff(const Tensor& x, int order, int axis) {
  const OpName name("diff");
  if (order < 0) fail<ValueError>("the order must not be negative, but is ", order);
  if (order > 0) axis = resolve_axis(axis, x.rank());
  Tensor differences = x;
  for (int i = 0; i < order && differences.shape()[axis] > 0; ++i) {
    const auto [earlier, later] = neighbours_along(differences, axis);
    differences = x.dtype() == DType::Bool ? not_equal(later, earlier) : later - earlier;
  }
  return apart_from(x, differences);
}

Tensor trapezoid(const Tensor& y, const std::optional<Tensor>& x, const Operand& dx, int axis) {
  const OpName name("trapezoid");
  const DType dtype = result_type({y, x ? *x : dx, 1.0});
  const Tensor heights = widened(astype(y, dtype));
  const int along = resolve_axis(axis, y.rank());
  Tensor widths = (x ? *x : dx).as(heights.dtype());
  if (x)
    widths = x->rank() == 1 ? along_axis(diff(widths), along, y.rank()) : diff(widths, 1, axis);
  const auto [left, right] = neighbours_along(heights, along);
  return astype(sum(widths * (left + right), axis) / 2, dtype);
}

}  // namespace steppe
