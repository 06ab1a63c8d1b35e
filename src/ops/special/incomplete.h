// The incomplete gamma and beta functions, as the logarithms of both tails. All is in float64.
#pragma once

#include "steppe/tails.h"

namespace steppe::ops {

using mcmc::LogTails;

// A number p from 0 to 1 and its complement 1 - p, with their logarithms. All four are kept because
// each is precise where the others would lose digits.
struct Share {
  Tensor part, rest, log_part, log_rest;

  static Share of(const Tensor& part);
  static Share of_logit(const Tensor& logit);
  Share swapped() const { return {rest, part, log_rest, log_part}; }
};

// Both give NaN outside their domain. `log_x` may be finite where `x` has underflowed.
LogTails gamma_tails(const Tensor& a, const Tensor& x, const Tensor& log_x);
LogTails beta_tails(const Tensor& a, const Tensor& b, const Share& x);

}  // namespace steppe::ops
