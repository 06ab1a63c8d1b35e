// Normalised log densities. Each takes the value first, broadcasts its operands, and gives one term
// for each event, which the caller sums. A value outside the support gives -inf, and leaves the
// parameters' gradients finite. A parameter outside its range gives NaN.
//
// The dtype is that of the float tensors among the operands and at least float32, or else float64.
#pragma once

#include <vector>

#include "steppe/operand.h"

namespace steppe::mcmc::logp {

// On the real line.
Tensor normal(const Operand& x, const Operand& loc = 0, const Operand& scale = 1);
Tensor student_t(const Operand& x, const Operand& df, const Operand& loc = 0,
                 const Operand& scale = 1);
Tensor cauchy(const Operand& x, const Operand& loc = 0, const Operand& scale = 1);
Tensor laplace(const Operand& x, const Operand& loc = 0, const Operand& scale = 1);

// On the positive numbers.
Tensor half_normal(const Operand& x, const Operand& scale = 1);
Tensor half_cauchy(const Operand& x, const Operand& scale = 1);
// `loc` and `scale` are those of log(x).
Tensor log_normal(const Operand& x, const Operand& loc = 0, const Operand& scale = 1);
Tensor exponential(const Operand& x, const Operand& rate = 1);
Tensor gamma(const Operand& x, const Operand& concentration, const Operand& rate = 1);
Tensor inverse_gamma(const Operand& x, const Operand& concentration, const Operand& scale = 1);

// On an interval. Beta's mean is a / (a + b).
Tensor uniform(const Operand& x, const Operand& low = 0, const Operand& high = 1);
Tensor beta(const Operand& x, const Operand& a, const Operand& b);

// On counts, which may have any dtype.
Tensor bernoulli(const Operand& x, const Operand& probs);
Tensor bernoulli_logits(const Operand& x, const Operand& logits);
Tensor binomial(const Operand& x, const Operand& trials, const Operand& probs);
Tensor binomial_logits(const Operand& x, const Operand& trials, const Operand& logits);
Tensor poisson(const Operand& x, const Operand& rate);
Tensor poisson_log_rate(const Operand& x, const Operand& log_rate);
// The variance is mean + mean^2 / concentration.
Tensor negative_binomial(const Operand& x, const Operand& concentration, const Operand& mean);
Tensor negative_binomial_log_mean(const Operand& x, const Operand& concentration,
                                  const Operand& log_mean);

// Classes count from 0, and lie along the last axis of the weights, which are normalised here.
Tensor categorical(const Operand& x, const Tensor& probs);
Tensor categorical_logits(const Operand& x, const Tensor& logits);
// `components` holds the log density of each component along its last axis.
Tensor mixture(const Tensor& components, const Tensor& probs);
Tensor mixture_logits(const Tensor& components, const Tensor& logits);
// The same with a separate tensor for each component. They are broadcast together. With few
// components, this form is the faster one.
Tensor mixture(const std::vector<Operand>& components, const Tensor& probs);
Tensor mixture_logits(const std::vector<Operand>& components, const Tensor& logits);

// On vectors along the last axis. Only the lower triangle of `scale_tril` is read.
Tensor multivariate_normal(const Tensor& x, const Operand& loc, const Tensor& covariance);
Tensor multivariate_normal_cholesky(const Tensor& x, const Operand& loc, const Tensor& scale_tril);
Tensor multivariate_normal_precision(const Tensor& x, const Operand& loc, const Tensor& precision);
Tensor dirichlet(const Tensor& x, const Operand& concentration);

// On correlation matrices, and on their lower Cholesky factors, over the last two axes.
Tensor lkj(const Tensor& x, const Operand& concentration = 1);
Tensor lkj_cholesky(const Tensor& x, const Operand& concentration = 1);

}  // namespace steppe::mcmc::logp
