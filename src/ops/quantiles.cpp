// The part of statistics.h that sorts.
#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "steppe/statistics.h"

namespace steppe {

using namespace ops;

namespace {

enum class NanRule : std::uint8_t { Spreads, IsSkipped };

// The value at fractional `positions` along the last axis.
Tensor value_between(const Tensor& sorted, const Tensor& positions, QuantileMethod method) {
  const auto at = [&](const Tensor& whole) {
    return take_along_axis(sorted, astype(whole, DType::Int64));
  };
  if (method == QuantileMethod::Lower) return at(floor(positions));
  if (method == QuantileMethod::Higher) return at(ceil(positions));
  if (method == QuantileMethod::Nearest) return at(round(positions));
  const Tensor low = at(floor(positions));
  const Tensor high = at(ceil(positions));
  const Tensor share = method == QuantileMethod::Midpoint
                           ? full({}, 0.5, sorted.dtype())
                           : astype(positions - floor(positions), sorted.dtype());
  // The second form serves for infinite elements, and a gap that overflows.
  const Tensor gap = high - low;
  const Tensor blend = where(equal(low, high), low, low * (1 - share) + high * share);
  return where(isfinite(gap), low + gap * share, blend);
}

// `q` runs from 0 to `whole`.
Tensor order_statistic(const Tensor& x, const Operand& q, int whole, const Axes& axes,
                       QuantileMethod method, bool keepdims, NanRule nan_rule) {
  if (const double known = q.number().value_or(0); !(known >= 0 && known <= whole)) {
    fail<ValueError>("q must be from 0 to ", whole, ", but is ", known);
  }
  const DType dtype = result_type({x, 1.0});
  const std::vector<int> along = axes.resolve(x.rank());
  const Tensor moved = transpose(x, joined(other_axes(along, x.rank()), along));
  const int last = x.rank() - static_cast<int>(along.size());
  const Shape rows = lengths(moved.shape(), 0, last);
  const std::int64_t length = element_count(lengths(moved.shape(), last));
  Shape kept = x.shape();
  for (const int axis : along) kept[axis] = 1;
  const Shape shape = checked(joined(q.shape(), keepdims ? kept : rows));
  if (length == 0) return full(shape, kNotANumber, dtype);

  const Tensor values = reshape(widened(astype(moved, dtype)), joined(rows, {length}));
  const Tensor present = count_nonzero(~isnan(values), -1, true);
  const Tensor fractions = ravel(widened(q.tensor())) / whole;
  const Tensor valid = greater_equal(fractions, 0) & less_equal(fractions, 1) &
                       greater_equal(present, nan_rule == NanRule::IsSkipped ? 1 : length);
  // The product is rounded as `q` was, so that a float32 0.3 of 10 is 3.
  const DType precision = length > (1 << 24) ? DType::Float64 : fractions.dtype();
  const Tensor positions = where(valid, fractions * astype(present - 1, precision), 0);
  const Tensor found = where(valid, value_between(sort(values), positions, method), kNotANumber);
  return astype(prim::reshape(moveaxis(found, {-1}, {0}), shape), dtype);
}

}  // namespace

Tensor quantile(const Tensor& x, const Operand& q, const Axes& axes, QuantileMethod method,
                bool keepdims) {
  const OpName name("quantile");
  return order_statistic(x, q, 1, axes, method, keepdims, NanRule::Spreads);
}

Tensor percentile(const Tensor& x, const Operand& q, const Axes& axes, QuantileMethod method,
                  bool keepdims) {
  const OpName name("percentile");
  return order_statistic(x, q, 100, axes, method, keepdims, NanRule::Spreads);
}

Tensor median(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("median");
  return quantile(x, 0.5, axes, QuantileMethod::Midpoint, keepdims);
}

Tensor nanquantile(const Tensor& x, const Operand& q, const Axes& axes, QuantileMethod method,
                   bool keepdims) {
  const OpName name("nanquantile");
  return order_statistic(x, q, 1, axes, method, keepdims, NanRule::IsSkipped);
}

Tensor nanpercentile(const Tensor& x, const Operand& q, const Axes& axes, QuantileMethod method,
                     bool keepdims) {
  const OpName name("nanpercentile");
  return order_statistic(x, q, 100, axes, method, keepdims, NanRule::IsSkipped);
}

Tensor nanmedian(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("nanmedian");
  return nanquantile(x, 0.5, axes, QuantileMethod::Midpoint, keepdims);
}

}  // namespace steppe
