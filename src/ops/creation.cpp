#include "steppe/creation.h"

#include <algorithm>
#include <cmath>

#include "graph/size_log.h"
#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"

namespace steppe {

using namespace ops;

namespace {

// Each element's column minus its row.
Tensor diagonal_numbers(std::int64_t rows, std::int64_t columns) {
  checked({rows, columns});
  return prim::iota(DType::Int64, columns) - along_axis(prim::iota(DType::Int64, rows), 0, 2);
}

Tensor diagonal_numbers(const Tensor& matrices) {
  if (matrices.rank() == 0) fail<ShapeError>("needs a vector or matrices, not a scalar");
  const Shape& shape = matrices.shape();
  return diagonal_numbers(shape[std::max(matrices.rank() - 2, 0)], shape.back());
}

double value_of(const Operand& bound) {
  if (element_count(bound.shape()) != 1) {
    fail<ShapeError>("a bound must be one number, but has shape ", bound.shape());
  }
  return bound.number() ? *bound.number() : bound.tensor().item<double>();
}

}  // namespace

Tensor zeros(const Shape& shape, DType dtype) {
  const OpName name("zeros");
  return prim::full({dtype, checked(shape)}, 0);
}

Tensor ones(const Shape& shape, DType dtype) {
  const OpName name("ones");
  return prim::full({dtype, checked(shape)}, 1);
}

Tensor full(const Shape& shape, const Operand& value, std::optional<DType> dtype) {
  const OpName name("full");
  return broadcast_to(value.as(dtype.value_or(value.dtype())), shape);
}

Tensor zeros_like(const Tensor& x, std::optional<DType> dtype) {
  return zeros(x.shape(), dtype.value_or(x.dtype()));
}

Tensor ones_like(const Tensor& x, std::optional<DType> dtype) {
  return ones(x.shape(), dtype.value_or(x.dtype()));
}

Tensor full_like(const Tensor& x, const Operand& value, std::optional<DType> dtype) {
  const OpName name("full_like");
  return full(x.shape(), value, dtype.value_or(x.dtype()));
}

Tensor arange(const Operand& start, const Operand& stop, const Operand& step,
              std::optional<DType> dtype) {
  const OpName name("arange");
  const DType natural = result_type({start, stop, step, 0});
  const DType exact = is_float(natural) ? DType::Float64 : DType::Int64;
  const double first = value_of(start);
  const double last = value_of(stop);
  const double stride = value_of(step);
  // Integers beyond 2^53 need their difference taken before it is rounded.
  const bool large = !is_float(natural) && std::max(std::abs(first), std::abs(last)) > 0x1p53;
  const double span = large ? value_of(stop.as(exact) - start.as(exact)) : last - first;
  const double steps = std::ceil(span / stride);
  if (!std::isfinite(steps) || steps > 0x1p59) {
    fail<ValueError>("cannot count from ", first, " to ", last, " in steps of ", stride);
  }
  graph::depend_on_sign(static_cast<std::int64_t>(std::max(steps, -0x1p59)));
  const auto count = static_cast<std::int64_t>(std::max(steps, 0.0));
  const DType result = dtype.value_or(natural);
  if (first == 0 && stride == 1 && result != DType::Bool) return prim::iota(result, count);
  const auto scalar = [&](const Operand& x) { return prim::reshape(x.as(exact), {}); };
  return astype(scalar(start) + prim::iota(exact, count) * scalar(step), result);
}

Tensor linspace(const Operand& start, const Operand& stop, std::int64_t count, bool endpoint,
                std::optional<DType> dtype) {
  const OpName name("linspace");
  if (count < 0) fail<ValueError>("the number of samples must not be negative, but is ", count);
  const Tensor first = start.as(DType::Float64);
  const Tensor last = stop.as(DType::Float64);
  const Tensor span = last - first;
  const std::int64_t intervals = std::max<std::int64_t>(endpoint ? count - 1 : count, 1);
  const Tensor positions = along_axis(prim::iota(DType::Float64, count), 0, span.rank() + 1);
  // The last sample is `stop` exactly.
  const Tensor samples =
      where(equal(positions, intervals), last, positions * (span / intervals) + first);
  const DType result = dtype.value_or(result_type({start, stop, 1.0}));
  return astype(is_integer(result) ? floor(samples) : samples, result);
}

Tensor eye(std::int64_t rows, std::optional<std::int64_t> columns, std::int64_t k, DType dtype) {
  const OpName name("eye");
  return astype(equal(diagonal_numbers(rows, columns.value_or(rows)), k), dtype);
}

Tensor tri(std::int64_t rows, std::optional<std::int64_t> columns, std::int64_t k, DType dtype) {
  const OpName name("tri");
  return astype(less_equal(diagonal_numbers(rows, columns.value_or(rows)), k), dtype);
}

Tensor tril(const Tensor& x, std::int64_t k) {
  const OpName name("tril");
  return where(less_equal(diagonal_numbers(x), k), x, zeros_like(x));
}

Tensor triu(const Tensor& x, std::int64_t k) {
  const OpName name("triu");
  return where(greater_equal(diagonal_numbers(x), k), x, zeros_like(x));
}

}  // namespace steppe
