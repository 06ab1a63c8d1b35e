// The part of statistics.h that reduces all but NaN.
#include "ops/common.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "steppe/statistics.h"

namespace steppe {

using namespace ops;

namespace {

Tensor nan_as(const Tensor& x, double neutral) {
  return is_float(x.dtype()) ? where(isnan(x), neutral, x) : x;
}

// The sum of `terms` over the numbers in `x`, divided by their count less `ddof`.
Tensor mean_over_numbers(const Tensor& terms, const Tensor& x, const Axes& axes, bool keepdims,
                         double ddof = 0) {
  const Tensor count = astype(count_nonzero(~isnan(x), axes, keepdims), terms.dtype()) - ddof;
  const Tensor enough = greater(count, 0);
  const Tensor total = sum(where(isnan(x), 0, terms), axes, keepdims);
  return where(enough, total / where(enough, count, 1), kNotANumber);
}

Tensor wide_nanvar(const Tensor& x, const Axes& axes, bool keepdims, double ddof) {
  const Tensor wide = widened(astype(x, result_type({x, 1.0})));
  const Tensor deviations = where(isnan(x), 0, wide - nanmean(wide, axes, true));
  return mean_over_numbers(square(deviations), x, axes, keepdims, ddof);
}

Tensor nan_if_all_are(const Tensor& extreme, const Tensor& x, const Axes& axes, bool keepdims) {
  return is_float(x.dtype()) ? where(all(isnan(x), axes, keepdims), kNotANumber, extreme) : extreme;
}

Tensor position_of_number(Tensor (*extreme)(const Tensor&, const Axes&, bool), const Tensor& x,
                          std::optional<int> axis, bool keepdims) {
  const Axes axes = axis ? Axes(*axis) : Axes();
  const Tensor matches = equal(x, extreme(x, axes, true));
  return where(any(matches, axes, keepdims), argmax(matches, axis, keepdims), -1);
}

}  // namespace

Tensor nansum(const Tensor& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  const OpName name("nansum");
  return sum(nan_as(x, 0), axes, keepdims, dtype);
}

Tensor nanprod(const Tensor& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  const OpName name("nanprod");
  return prod(nan_as(x, 1), axes, keepdims, dtype);
}

Tensor nancumsum(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype) {
  const OpName name("nancumsum");
  return cumsum(nan_as(x, 0), axis, dtype);
}

Tensor nancumprod(const Tensor& x, std::optional<int> axis, std::optional<DType> dtype) {
  const OpName name("nancumprod");
  return cumprod(nan_as(x, 1), axis, dtype);
}

Tensor nanmean(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("nanmean");
  const DType dtype = result_type({x, 1.0});
  return astype(mean_over_numbers(widened(astype(x, dtype)), x, axes, keepdims), dtype);
}

Tensor nanvar(const Tensor& x, const Axes& axes, bool keepdims, double ddof) {
  const OpName name("nanvar");
  return astype(wide_nanvar(x, axes, keepdims, ddof), result_type({x, 1.0}));
}

Tensor nanstd(const Tensor& x, const Axes& axes, bool keepdims, double ddof) {
  const OpName name("nanstd");
  return astype(sqrt_flat_at_zero(wide_nanvar(x, axes, keepdims, ddof)), result_type({x, 1.0}));
}

Tensor nanmax(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("nanmax");
  return nan_if_all_are(max(nan_as(x, -kInfinity), axes, keepdims), x, axes, keepdims);
}

Tensor nanmin(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("nanmin");
  return nan_if_all_are(min(nan_as(x, kInfinity), axes, keepdims), x, axes, keepdims);
}

Tensor nanargmax(const Tensor& x, std::optional<int> axis, bool keepdims) {
  const OpName name("nanargmax");
  return position_of_number(nanmax, x, axis, keepdims);
}

Tensor nanargmin(const Tensor& x, std::optional<int> axis, bool keepdims) {
  const OpName name("nanargmin");
  return position_of_number(nanmin, x, axis, keepdims);
}

}  // namespace steppe
