#include "steppe/linalg.h"

#include <algorithm>
#include <cmath>

#include "ops/common.h"
#include "ops/contraction.h"
#include "steppe/control.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

void require_same_length(const Tensor& a, int a_axis, const Tensor& b, int b_axis) {
  if (a.shape()[a_axis] != b.shape()[b_axis]) {
    fail<ShapeError>("shapes ", a.shape(), " and ", b.shape(), " do not fit: axis ", a_axis,
                     " of the first has length ", a.shape()[a_axis], ", but axis ", b_axis,
                     " of the second has length ", b.shape()[b_axis]);
  }
}

// These two keep the axes that they reduce.
Tensor vector_norm(const Tensor& x, double order, int axis) {
  if (order == kInfinity) return max(abs(x), axis, true);
  if (order == -kInfinity) return min(abs(x), axis, true);
  if (order == 0) return astype(count_nonzero(x, axis, true), x.dtype());
  if (order == 1) return sum(abs(x), axis, true);
  const Tensor total = sum(power(abs(x), order), axis, true);
  if (order < 0) return power(total, 1 / order);
  const Tensor zero = equal(total, 0);
  return where(zero, 0, power(where(zero, 1, total), 1 / order));
}

// Folds the singular values of the matrices over two axes, and keeps those.
Tensor fold_singular_values(Op op, const Tensor& x, const std::vector<int>& axes) {
  const Tensor values = linalg::svdvals(moveaxis(x, axes, {-2, -1}));
  return expand_dims(fold(op, values, {values.rank() - 1}, false), axes);
}

Tensor matrix_norm(const Tensor& x, double order, int row_axis, int column_axis) {
  if (std::abs(order) == 2) {
    return fold_singular_values(order > 0 ? Op::Max : Op::Min, x, {row_axis, column_axis});
  }
  if (std::abs(order) != 1 && !std::isinf(order)) {
    fail<ValueError>("a matrix norm's order must be 1, -1, 2, -2, inf or -inf, not ", order);
  }
  if (std::isinf(order)) std::swap(row_axis, column_axis);
  const Tensor totals = sum(abs(x), row_axis, true);
  return order > 0 ? max(totals, column_axis, true) : min(totals, column_axis, true);
}

// (I - scale v v') times `matrices`, for columns `v`.
Tensor reflected(const Tensor& matrices, const Tensor& v, const Tensor& scale) {
  return matrices - v * (scale * matmul(swapaxes(v, -1, -2), matrices));
}

// Zeroes one column below the diagonal. Gives the reflection's vector and scale as well.
ScanResult householder_step(const Tensors& carry, const Tensors& column_number) {
  const Tensor& matrices = carry[0];
  const Tensor& k = column_number[0];
  const Tensor row = along_axis(prim::iota(DType::Int64, matrices.shape().end()[-2]), 0, 2);
  const Tensor column = take(matrices, ravel(k), -1);
  const Tensor pivot = take(column, ravel(k), -2);
  const Tensor below = where(greater(row, k), column, 0);
  const Tensor rest = sum(square(below), -2, true);
  // As in LAPACK, a column that is already zero below the diagonal is left alone.
  const Tensor done = equal(rest, 0);
  const Tensor length = sqrt(where(done, 1, rest + square(pivot)));
  const Tensor head = pivot + where(less(pivot, 0), -length, length);
  const Tensor v = where(equal(row, k), head, below);
  const Tensor scale = where(done, 0, 1 / (length * abs(head)));
  return {{reflected(matrices, v, scale)}, {v, scale}};
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  const OpName name("matmul");
  if (a.rank() == 0 || b.rank() == 0) {
    fail<ShapeError>("shapes ", a.shape(), " and ", b.shape(), " do not fit: one is a scalar");
  }
  const int a_batch = std::max(a.rank() - 2, 0);
  const int b_batch = std::max(b.rank() - 2, 0);
  require_same_length(a, a.rank() - 1, b, b_batch);
  if (b_batch == 0) {
    const DType dtype = promote_types(a.dtype(), b.dtype());
    return fastest_dot(astype(a, dtype), astype(b, dtype), 0, 1);
  }
  for (int back = 1; back <= std::min(a_batch, b_batch); ++back) {
    if (a.shape()[a_batch - back] != 1 && b.shape()[b_batch - back] != 1) {
      require_same_length(a, a_batch - back, b, b_batch - back);
    }
  }
  enum : std::uint8_t { kRow, kInner, kColumn };
  const Labels rows = a.rank() > 1 ? Labels{kRow} : Labels{};
  return contract({{a, joined(joined(axis_range(-a_batch, 0), rows), {kInner})},
                   {b, joined(axis_range(-b_batch, 0), {kInner, kColumn})}},
                  joined(joined(axis_range(-std::max(a_batch, b_batch), 0), rows), {kColumn}));
}

Tensor dot(const Tensor& a, const Tensor& b) {
  const OpName name("dot");
  if (a.rank() == 0 || b.rank() == 0) return a * b;
  return tensordot(a, b, std::vector<int>{-1}, {std::max(b.rank() - 2, 0)});
}

Tensor outer(const Tensor& a, const Tensor& b) { return along_axis(a, 0, 2) * ravel(b); }

Tensor tensordot(const Tensor& a, const Tensor& b, int count) {
  const OpName name("tensordot");
  if (count < 0 || count > std::min(a.rank(), b.rank())) {
    fail<AxisError>("cannot contract ", count, " axes of shapes ", a.shape(), " and ", b.shape());
  }
  return tensordot(a, b, axis_range(-count, 0), axis_range(0, count));
}

Tensor tensordot(const Tensor& a, const Tensor& b, const std::vector<int>& a_axes,
                 const std::vector<int>& b_axes) {
  const OpName name("tensordot");
  if (a_axes.size() != b_axes.size()) {
    fail<ValueError>("axes ", a_axes, " and ", b_axes, " differ in number");
  }
  const std::vector<int> a_summed = Axes(a_axes).resolve(a.rank());
  const std::vector<int> b_summed = Axes(b_axes).resolve(b.rank());
  Labels b_labels = axis_range(a.rank(), a.rank() + b.rank());
  for (std::size_t i = 0; i < a_summed.size(); ++i) {
    require_same_length(a, a_summed[i], b, b_summed[i]);
    b_labels[b_summed[i]] = a_summed[i];
  }
  Labels output = other_axes(a_summed, a.rank());
  for (const int axis : other_axes(b_summed, b.rank())) output.push_back(b_labels[axis]);
  return contract({{a, axis_range(0, a.rank())}, {b, b_labels}}, output);
}

Tensor cdist(const Tensor& x, const Tensor& y) {
  const OpName name("cdist");
  if (x.rank() < 2 || y.rank() < 2) {
    fail<ShapeError>("needs matrices, not shapes ", x.shape(), " and ", y.shape());
  }
  require_same_length(x, x.rank() - 1, y, y.rank() - 1);
  const DType dtype = result_type({x, y, 1.0});
  const Tensor steps =
      expand_dims(widened(astype(x, dtype)), {-2}) - expand_dims(astype(y, dtype), {-3});
  return astype(linalg::norm(steps, {}, -1), dtype);
}

Tensor linalg::norm(const Tensor& x, std::optional<double> order, const Axes& axes, bool keepdims) {
  const OpName name("norm");
  const DType dtype = result_type({x, 1.0});
  const Tensor wide = widened(astype(x, dtype));
  const std::vector<int> along = axes.resolve(x.rank());
  Tensor result;
  if (!order || (*order == 2 && along.size() == 1)) {
    result = sqrt_flat_at_zero(sum(square(wide), along, true));
  } else if (along.size() == 1) {
    result = vector_norm(wide, *order, along[0]);
  } else if (along.size() == 2) {
    result = matrix_norm(wide, *order, along[0], along[1]);
  } else {
    fail<AxisError>("an order needs one or two axes, not ", along, " of shape ", x.shape());
  }
  return astype(keepdims ? result : squeeze(result, along), dtype);
}

Tensor linalg::nuclear_norm(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("norm");
  const std::vector<int> along = axes.resolve(x.rank());
  if (along.size() != 2) fail<AxisError>("needs two axes, not ", along, " of shape ", x.shape());
  const Tensor result = fold_singular_values(Op::Add, x, along);
  return keepdims ? result : squeeze(result, along);
}

std::pair<Tensor, Tensor> linalg::qr(const Tensor& x, bool complete) {
  const OpName name("qr");
  if (x.rank() < 2) fail<ShapeError>("needs matrices, not shape ", x.shape());
  const DType dtype = result_type({x, 1.0});
  const Tensor wide = widened(astype(x, dtype));
  const int row_axis = x.rank() - 2;
  const std::int64_t rows = x.shape()[row_axis];
  const std::int64_t steps = std::min(rows, x.shape().back());
  const std::int64_t inner = complete ? rows : steps;
  Tensor q =
      broadcast_to(eye(rows, inner, 0, wide.dtype()), with_length(x.shape(), row_axis + 1, inner));
  Tensor r = wide;
  if (steps > 0) {
    const ScanResult reduced = scan(householder_step, {wide}, {prim::iota(DType::Int64, steps)});
    const auto reflect = [](const Tensors& carry, const Tensors& reflection) {
      return ScanResult{{reflected(carry[0], reflection[0], reflection[1])}, {}};
    };
    q = scan(reflect, {q}, reduced.ys, {.reverse = true}).carry[0];
    r = reduced.carry[0];
  }
  return {astype(q, dtype), astype(triu(prim::slice_axis(r, row_axis, 0, inner)), dtype)};
}

}  // namespace steppe
