// Reductions, running sums and sorting. 16-bit floats accumulate in float32.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "steppe/operand.h"

namespace steppe {

// Integers and bool add and multiply in 64 bits, unless `dtype` says otherwise.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false,
           std::optional<DType> dtype = {});
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false,
            std::optional<DType> dtype = {});
// Integers and bool give float64, unless `dtype` says otherwise.
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false,
            std::optional<DType> dtype = {});
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double ddof = 0);
// NumPy's std. Its gradient is 0 where all the elements are equal.
Tensor stddev(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double ddof = 0);

Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
// The largest less the smallest.
Tensor ptp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

// Without an axis, these work on the flattened tensor. Positions are int64.
Tensor argmax(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);
Tensor argmin(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);
Tensor cumsum(const Tensor& x, std::optional<int> axis = {}, std::optional<DType> dtype = {});
Tensor cumprod(const Tensor& x, std::optional<int> axis = {}, std::optional<DType> dtype = {});
// Stable, with NaN last.
Tensor sort(const Tensor& x, std::optional<int> axis = -1);
Tensor argsort(const Tensor& x, std::optional<int> axis = -1);

// The `k` largest along the last axis and their positions: largest first, and earliest among ties.
std::pair<Tensor, Tensor> top_k(const Tensor& x, std::int64_t k);

}  // namespace steppe
