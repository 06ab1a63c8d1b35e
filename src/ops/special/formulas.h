// What the composite special functions share. All of it is in float64.
//
// They are fixed formulas and quadratures, with no loop that depends on the data, so they have
// derivatives of every order in every argument. A zero cotangent stays zero, so the side of a
// `where` that is not taken may overflow.
#pragma once

#include <functional>

#include "ops/common.h"

namespace steppe::ops {

inline constexpr double kHalfLogTwoPi = 0.91893853320467274178;
// An integrand is cut off where its logarithm has fallen by this much.
inline constexpr double kNegligibleFall = 38;

inline Tensor in_float64(const Operand& x) { return x.as(DType::Float64); }
// `x`, with a last axis along which a quadrature's nodes or a series' terms lie.
Tensor per_node(const Tensor& x);
// |x|, but with a slope of 1 at 0, where abs has 0.
Tensor magnitude(const Tensor& x);

// The integral from `low` to `high`, by Gauss and Legendre's rule of 32 nodes. The integrand gets
// them along a new last axis.
Tensor integrate(const std::function<Tensor(const Tensor&)>& integrand, const Operand& low,
                 const Tensor& high);

// log(gamma(z)) less Stirling's formula.
Tensor stirling_error(const Tensor& z);
// a log(1 - gap / a). `log_ratio` is that logarithm too, and serves where the gap is large.
Tensor scaled_log_ratio(const Tensor& a, const Tensor& gap, const Tensor& log_ratio);
// log(x^a exp(-x) / gamma(a)), which keeps its digits for a large `a`.
Tensor log_gamma_kernel(const Tensor& a, const Tensor& x, const Tensor& log_x);

}  // namespace steppe::ops
