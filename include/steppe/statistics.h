// Averages, quantiles, correlations and histograms, and the reductions that pass over NaN.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "steppe/operand.h"

namespace steppe {

// The weights have the shape of `x`, or of its `axes`.
Tensor average(const Tensor& x, const Axes& axes = {}, const std::optional<Tensor>& weights = {},
               bool keepdims = false);
// Between the rows of a matrix, in float64. One row, or a vector, gives a scalar.
Tensor cov(const Tensor& x, double ddof = 1);
Tensor corrcoef(const Tensor& x);

// `bins` + 1 evenly spaced edges. The range is by default that of `x`; an empty one is widened
// to 1.
Tensor histogram_bin_edges(const Tensor& x, std::int64_t bins,
                           const std::optional<std::pair<Operand, Operand>>& range = {});
// The count, or total weight, between ascending edges. Only the last bin includes its upper edge.
Tensor histogram(const Tensor& x, const Tensor& edges, const std::optional<Tensor>& weights = {});

// What to give for a quantile that lies between two elements.
enum class QuantileMethod : std::uint8_t { Linear, Lower, Higher, Midpoint, Nearest };

// The axes of `q` come first in the result, which has the dtype of `x`, or float64 for integers.
// A `q` out of range is an error if it is a number, and gives NaN if it is a tensor.
Tensor quantile(const Tensor& x, const Operand& q, const Axes& axes = {},
                QuantileMethod method = QuantileMethod::Linear, bool keepdims = false);
Tensor percentile(const Tensor& x, const Operand& q, const Axes& axes = {},
                  QuantileMethod method = QuantileMethod::Linear, bool keepdims = false);
Tensor median(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

// These leave out NaN, which gets a gradient of 0. Where nothing else is left, sums give 0,
// products 1, positions -1, and the rest NaN.
Tensor nansum(const Tensor& x, const Axes& axes = {}, bool keepdims = false,
              std::optional<DType> dtype = {});
Tensor nanprod(const Tensor& x, const Axes& axes = {}, bool keepdims = false,
               std::optional<DType> dtype = {});
Tensor nancumsum(const Tensor& x, std::optional<int> axis = {}, std::optional<DType> dtype = {});
Tensor nancumprod(const Tensor& x, std::optional<int> axis = {}, std::optional<DType> dtype = {});
Tensor nanmean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanvar(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double ddof = 0);
Tensor nanstd(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double ddof = 0);
Tensor nanmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor nanargmax(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);
Tensor nanargmin(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);
Tensor nanquantile(const Tensor& x, const Operand& q, const Axes& axes = {},
                   QuantileMethod method = QuantileMethod::Linear, bool keepdims = false);
Tensor nanpercentile(const Tensor& x, const Operand& q, const Axes& axes = {},
                     QuantileMethod method = QuantileMethod::Linear, bool keepdims = false);
Tensor nanmedian(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

}  // namespace steppe
