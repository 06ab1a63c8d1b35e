#include "steppe/reduction.h"

#include <algorithm>

#include "ops/common.h"
#include "steppe/control.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/tape.h"

namespace steppe {

using namespace ops;

namespace {

DType total_dtype(DType dtype) {
  if (is_float(dtype)) return dtype;
  return is_unsigned(dtype) ? DType::UInt64 : DType::Int64;
}

DType average_dtype(DType dtype) { return is_float(dtype) ? dtype : DType::Float64; }

// `x` in the dtype in which a total of `dtype` is accumulated.
Tensor accumulable(const Tensor& x, DType dtype) {
  return astype(x, is_float(dtype) ? promote_types(dtype, DType::Float32) : dtype);
}

Tensor total(Op op, const Tensor& x, const Axes& axes, bool keepdims, DType dtype) {
  return astype(fold(op, accumulable(x, dtype), axes.resolve(x.rank()), keepdims), dtype);
}

double count_along(const Tensor& x, const Axes& axes) {
  std::int64_t count = 1;
  for (const int axis : axes.resolve(x.rank())) count *= x.shape()[axis];
  return static_cast<double>(count);
}

Tensor wide_variance(const Tensor& x, const Axes& axes, bool keepdims, double ddof) {
  const Tensor wide = accumulable(x, average_dtype(x.dtype()));
  const Tensor squares = sum(square(wide - mean(wide, axes, true)), axes, keepdims);
  return squares / std::max(count_along(x, axes) - ddof, 0.0);
}

void require_elements(const Tensor& x, const Axes& axes) {
  if (count_along(x, axes) == 0) {
    fail<ShapeError>("shape ", x.shape(), " has no elements along axes ", axes.resolve(x.rank()));
  }
}

Tensor extreme(Op op, const Tensor& x, const Axes& axes, bool keepdims) {
  require_elements(x, axes);
  return fold(op, x, axes.resolve(x.rank()), keepdims);
}

Tensor extreme_position(const Tensor& x, std::optional<int> axis, bool keepdims, bool smallest) {
  const auto [source, along] = axis_or_flat(x, axis);
  require_elements(source, along);
  const Tensor positions = prim::arg_max(source, along, smallest);
  if (!keepdims) return squeeze(positions, along);
  return axis ? positions : prim::reshape(positions, Shape(x.rank(), 1));
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  const OpName name("sum");
  return total(Op::Add, x, axes, keepdims, dtype.value_or(total_dtype(x.dtype())));
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  const OpName name("prod");
  return total(Op::Mul, x, axes, keepdims, dtype.value_or(total_dtype(x.dtype())));
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  const OpName name("mean");
  const DType result = dtype.value_or(average_dtype(x.dtype()));
  return astype(sum(accumulable(x, result), axes, keepdims) / count_along(x, axes), result);
}

Tensor var(const Tensor& x, const Axes& axes, bool keepdims, double ddof) {
  const OpName name("var");
  return astype(wide_variance(x, axes, keepdims, ddof), average_dtype(x.dtype()));
}

Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims, double ddof) {
  const OpName name("std");
  return astype(sqrt_flat_at_zero(wide_variance(x, axes, keepdims, ddof)),
                average_dtype(x.dtype()));
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("max");
  return extreme(Op::Max, x, axes, keepdims);
}

Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("min");
  return extreme(Op::Min, x, axes, keepdims);
}

Tensor ptp(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("ptp");
  return max(x, axes, keepdims) - min(x, axes, keepdims);
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("all");
  return total(Op::Mul, x, axes, keepdims, DType::Bool);
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("any");
  return total(Op::Add, x, axes, keepdims, DType::Bool);
}

Tensor count_nonzero(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("count_nonzero");
  return sum(astype(x, DType::Bool), axes, keepdims);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("logsumexp");
  const DType dtype = float_dtype(x.dtype());
  const Tensor wide = widened(x);
  if (count_along(x, axes) == 0) return astype(log(sum(wide, axes, keepdims)), dtype);
  const Tensor peak = stop_gradient(max(wide, axes, true));
  const Tensor shift = where(isfinite(peak), peak, 0);
  const Tensor mass = sum(exp(wide - shift), axes, true);
  // Where all are -inf, the gradient is 0 and not 0 / 0.
  const Tensor none = equal(mass, 0);
  const Tensor result = astype(where(none, -kInfinity, log(where(none, 1, mass)) + shift), dtype);
  return keepdims ? result : squeeze(result, axes.resolve(x.rank()));
}

Tensor argmax(const Tensor& x, std::optional<int> axis, bool keepdims) {
  const OpName name("argmax");
  return extreme_position(x, axis, keepdims, false);
}

Tensor argmin(const Tensor& x, std::optional<int> axis, bool keepdims) {
  const OpName name("argmin");
  return extreme_position(x, axis, keepdims, true);
}

Tensor cumsum(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype) {
  const OpName name("cumsum");
  const auto [source, along] = axis_or_flat(x, axis);
  const DType result = dtype.value_or(total_dtype(x.dtype()));
  return astype(prim::cumsum(accumulable(source, result), along), result);
}

// It is a scan, whose gradient is right where an element is 0. A gradient that divided by the
// elements would not be.
Tensor cumprod(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype) {
  const OpName name("cumprod");
  const auto [source, along] = axis_or_flat(x, axis);
  const DType result = dtype.value_or(total_dtype(x.dtype()));
  if (source.size() == 0) return astype(source, result);
  const Tensor factors = moveaxis(accumulable(source, result), {along}, {0});
  const auto multiply_in = [](const Tensors& so_far, const Tensors& factor) {
    const Tensor product = so_far[0] * factor[0];
    return ScanResult{{product}, {product}};
  };
  const Tensor one = prim::full({factors.dtype(), lengths(factors.shape(), 1)}, 1);
  return astype(moveaxis(scan(multiply_in, {one}, {factors}).ys[0], {0}, {along}), result);
}

Tensor sort(const Tensor& x, std::optional<int> axis) {
  const OpName name("sort");
  return take_along_axis(x, argsort(x, axis), axis);
}

Tensor argsort(const Tensor& x, std::optional<int> axis) {
  const OpName name("argsort");
  const auto [source, along] = axis_or_flat(x, axis);
  return prim::arg_sort(source, along);
}

std::pair<Tensor, Tensor> top_k(const Tensor& x, std::int64_t k) {
  const OpName name("top_k");
  const int last = resolve_axis(-1, x.rank());
  const std::int64_t length = x.shape().back();
  if (k < 0 || k > length) {
    fail<ValueError>("k is ", k, ", but must be from 0 to ", length, " for shape ", x.shape());
  }
  const Tensor positions = k == 1 ? prim::arg_max(x, last) : prim::top_k(Op::Max, x, last, k);
  return {take_along_axis(x, positions), positions};
}

}  // namespace steppe
