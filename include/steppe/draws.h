// Draws from the distributions of distributions.h, with their parameters and their dtype. Counts
// and classes have that dtype too. Continuous draws are differentiable in the parameters, and a
// parameter out of range gives NaN.
#pragma once

#include <vector>

#include "steppe/operand.h"

namespace steppe::mcmc::draw {

// A key from random.h, and the sample shape. A result has that shape in front of the parameters'
// broadcast shape.
struct Request {
  Tensor key;
  Shape shape;
};

Tensor normal(const Request& request, const Operand& loc = 0, const Operand& scale = 1);
Tensor student_t(const Request& request, const Operand& df, const Operand& loc = 0,
                 const Operand& scale = 1);
Tensor cauchy(const Request& request, const Operand& loc = 0, const Operand& scale = 1);
Tensor laplace(const Request& request, const Operand& loc = 0, const Operand& scale = 1);

Tensor half_normal(const Request& request, const Operand& scale = 1);
Tensor half_cauchy(const Request& request, const Operand& scale = 1);
Tensor log_normal(const Request& request, const Operand& loc = 0, const Operand& scale = 1);
Tensor exponential(const Request& request, const Operand& rate = 1);
Tensor gamma(const Request& request, const Operand& concentration, const Operand& rate = 1);
Tensor inverse_gamma(const Request& request, const Operand& concentration,
                     const Operand& scale = 1);

Tensor uniform(const Request& request, const Operand& low = 0, const Operand& high = 1);
Tensor beta(const Request& request, const Operand& a, const Operand& b);

Tensor bernoulli(const Request& request, const Operand& probs);
Tensor bernoulli_logits(const Request& request, const Operand& logits);
Tensor binomial(const Request& request, const Operand& trials, const Operand& probs);
Tensor binomial_logits(const Request& request, const Operand& trials, const Operand& logits);
Tensor poisson(const Request& request, const Operand& rate);
Tensor poisson_log_rate(const Request& request, const Operand& log_rate);
Tensor negative_binomial(const Request& request, const Operand& concentration, const Operand& mean);
Tensor negative_binomial_log_mean(const Request& request, const Operand& concentration,
                                  const Operand& log_mean);
Tensor categorical(const Request& request, const Tensor& probs);
Tensor categorical_logits(const Request& request, const Tensor& logits);

Tensor multivariate_normal(const Request& request, const Operand& loc, const Tensor& covariance);
Tensor multivariate_normal_cholesky(const Request& request, const Operand& loc,
                                    const Tensor& scale_tril);
Tensor multivariate_normal_precision(const Request& request, const Operand& loc,
                                     const Tensor& precision);
Tensor dirichlet(const Request& request, const Tensor& concentration);

// Matrices of `size` rows.
Tensor lkj(const Request& request, std::int64_t size, const Operand& concentration = 1);
Tensor lkj_cholesky(const Request& request, std::int64_t size, const Operand& concentration = 1);

}  // namespace steppe::mcmc::draw
