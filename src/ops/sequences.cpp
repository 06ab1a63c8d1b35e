// The part of creation.h that gives powers and windows.
#include <algorithm>
#include <numbers>

#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/special.h"

namespace steppe {

using namespace ops;

namespace {

// From -1 to 1 across a window, with 0 at its middle.
Tensor window_offsets(std::int64_t length) {
  const Tensor positions =
      prim::iota(DType::Float64, checked({std::max<std::int64_t>(length, 0)})[0]);
  return (2 * positions + 1 - length) / (length > 1 ? length - 1 : 1);
}

Tensor window_cosine(std::int64_t length, int harmonic) {
  return cos(window_offsets(length) * (harmonic * std::numbers::pi));
}

}  // namespace

Tensor logspace(const Operand& start, const Operand& stop, std::int64_t count, bool endpoint,
                const Operand& base, std::optional<DType> dtype) {
  const OpName name("logspace");
  const Shape shape = broadcast_shapes(start.shape(), base.shape());
  const Tensor exponents =
      linspace(prim::broadcast(start.as(DType::Float64), shape), stop, count, endpoint);
  return astype(float_power(base, exponents),
                dtype.value_or(result_type({start, stop, base, 1.0})));
}

Tensor geomspace(const Operand& start, const Operand& stop, std::int64_t count, bool endpoint,
                 std::optional<DType> dtype) {
  const OpName name("geomspace");
  if (start.number() == 0.0 || stop.number() == 0.0) {
    fail<ValueError>("a geometric progression cannot include 0");
  }
  const Tensor first = start.as(DType::Float64);
  const Tensor last = stop.as(DType::Float64);
  const Tensor ratio = last / first;
  const Tensor shares = along_axis(linspace(0, 1, count, endpoint), 0, ratio.rank() + 1);
  // Both ends are exact.
  const Tensor samples = where(equal(shares, 1), last, first * power(ratio, shares));
  const DType result = dtype.value_or(DType::Float64);
  if (is_float(result)) return astype(samples, result);
  // A sample that misses a whole number only by rounding is not cut down to the one before.
  return astype(where(isclose(samples, round(samples), 1e-14, 0), round(samples), samples), result);
}

Tensor vander(const Tensor& x, std::optional<std::int64_t> columns, bool increasing) {
  const OpName name("vander");
  if (x.rank() != 1) fail<ShapeError>("needs a vector, not shape ", x.shape());
  const Shape shape = checked({x.size(), columns.value_or(x.size())});
  const Tensor exponents = prim::iota(DType::Int64, shape[1]);
  return power(expand_dims(x, {1}), increasing ? exponents : flip(exponents));
}

Tensor bartlett(std::int64_t length) {
  const OpName name("bartlett");
  return 1 - abs(window_offsets(length));
}

Tensor blackman(std::int64_t length) {
  const OpName name("blackman");
  return 0.42 + 0.5 * window_cosine(length, 1) + 0.08 * window_cosine(length, 2);
}

Tensor hamming(std::int64_t length) {
  const OpName name("hamming");
  return 0.54 + 0.46 * window_cosine(length, 1);
}

Tensor hanning(std::int64_t length) {
  const OpName name("hanning");
  return 0.5 + 0.5 * window_cosine(length, 1);
}

Tensor kaiser(std::int64_t length, const Operand& beta) {
  const OpName name("kaiser");
  if (!beta.shape().empty()) fail<ShapeError>("beta has shape ", beta.shape(), ", not ()");
  const Tensor peak = abs(beta.as(DType::Float64));
  const Tensor argument = peak * sqrt(1 - square(window_offsets(length)));
  // The scaled Bessel function does not overflow.
  return i0e(argument) / i0e(peak) * exp(argument - peak);
}

}  // namespace steppe
