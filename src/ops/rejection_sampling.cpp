// The part of random.h that draws until a candidate is accepted. It works in float64.
#include <functional>

#include "ops/special/formulas.h"
#include "steppe/control.h"
#include "steppe/creation.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/random.h"
#include "steppe/reduction.h"
#include "steppe/special.h"
#include "steppe/tape.h"

namespace steppe::random {

using namespace ops;

namespace {

struct Candidates {
  Tensor values;
  Tensor accepted;
};

// Each element keeps its own first success, so it does not depend on how long the others take.
Tensor first_accepted(const Tensor& key, const Shape& shape,
                      const std::function<Candidates(const Tensor&, const Tensor&)>& propose) {
  // Samplers here accept over half of their candidates, unless their arithmetic has overflowed.
  constexpr int kMaxAttempts = 100;
  const auto unfinished = [](const Tensors& state) {
    return any(isnan(state[1])) & less(state[0], kMaxAttempts);
  };
  const auto attempt = [&](const Tensors& state) {
    const Tensors keys = unstack(split(fold_in(key, state[0])));
    const auto [values, accepted] = propose(keys[0], keys[1]);
    return Tensors{state[0] + 1, where(accepted & isnan(state[1]), values, state[1])};
  };
  return while_loop(unfinished, attempt, {zeros({}, DType::Int32), full(shape, kNotANumber)})[1];
}

// In (0, 1].
Tensor positive_uniform(const Tensor& key, const Shape& shape) {
  return 1 - uniform(key, shape, 0, 1, DType::Float64);
}

// Marsaglia and Tsang's method. Logarithms keep the tiny values that a small alpha gives.
Tensor draw_log_gamma(const Tensor& key, const Shape& shape, const Tensor& alpha) {
  const Tensors keys = unstack(split(key));
  const Tensor boosted = less(alpha, 1);
  const Tensor centre = where(boosted, alpha + 1, alpha) - 1.0 / 3;
  const Tensor log_ratio = first_accepted(keys[0], shape, [&](const Tensor& a, const Tensor& b) {
    const Tensor z = normal(a, shape, 0, 1, DType::Float64);
    const Tensor log_cube = 3 * log1p(z / sqrt(9 * centre));
    const Tensor bound = square(z) / 2 + centre * (log_cube - expm1(log_cube));
    return Candidates{log_cube, less(log(positive_uniform(b, shape)), bound)};
  });
  return log(centre) + log_ratio + where(boosted, log(positive_uniform(keys[1], shape)) / alpha, 0);
}

// How log x moves with alpha while x keeps its quantile. That is the integral of
//   (log x + u - digamma(alpha)) exp(alpha u - x expm1(u))
// from u = 0 to infinity of either sign. This takes the side that falls off, by the trapezoid rule
// in t, where u is proportional to exp(t - exp(-t)).
Tensor log_gamma_slope(const Tensor& alpha, const Tensor& log_x) {
  constexpr int kNodes = 58;
  constexpr double kFirstNode = -3.25;
  constexpr double kSpacing = 0.125;
  const Tensor x = exp(log_x);
  const Tensor reach = stop_gradient(where(greater(x, maximum(alpha, 1)), 1 / (x - alpha + sqrt(x)),
                                           -1 / minimum(alpha, abs(alpha - x) + sqrt(alpha))));
  const Tensor score = log_x - digamma(alpha);
  const auto add_node = [&](const Tensors& total, const Tensors& t) {
    const Tensor u = reach * exp(t[0] - exp(-t[0]));
    const Tensor width = u * (kSpacing * (1 + exp(-t[0])));
    return ScanResult{{total[0] + width * (score + u) * exp(alpha * u - x * expm1(u))}, {}};
  };
  const Tensor nodes = kFirstNode + kSpacing * prim::iota(DType::Float64, kNodes);
  return scan(add_node, {zeros_like(x)}, {nodes}).carry[0];
}

// `log_x`, with its first `orders` derivatives in alpha.
Tensor moving_with(const Tensor& alpha, const Tensor& log_x, int orders) {
  if (orders == 0) return log_x;
  return custom_gradient({alpha}, {log_x}, [=](const Tensors& cotangent) {
    const Tensor slope = log_gamma_slope(alpha, moving_with(alpha, log_x, orders - 1));
    return Tensors{prim::mul_or_zero(cotangent[0], slope)};
  })[0];
}

// A parameter as float64, with the rank of `shape` but not yet repeated to fill it.
Tensor parameter_for(const Shape& shape, const Operand& parameter) {
  const Tensor wide = parameter.as(DType::Float64);
  const int missing = broadcast_to(wide, shape).rank() - wide.rank();
  return expand_dims(wide, axis_range(0, missing));
}

Tensor log_gamma_sample(const Tensor& key, const Shape& shape, const Operand& concentration) {
  if (const double known = concentration.number().value_or(1); !(known > 0 && known < kInfinity)) {
    fail<ValueError>("a concentration must be positive and finite, but is ", known);
  }
  const Tensor given = parameter_for(shape, concentration);
  const Tensor valid = greater(given, 0) & isfinite(given);
  const Tensor alpha = where(valid, given, 1);
  Tensor log_x = stop_gradient(draw_log_gamma(key, shape, stop_gradient(alpha)));
  if (concentration.number()) return log_x;
  return where(valid, moving_with(broadcast_to(alpha, shape), log_x, 2), kNotANumber);
}

// Counts with a smaller mean are found by adding up probabilities.
constexpr double kLargeMean = 10;

// `none` is the chance of 0, and `ratio(k)` that of k + 1 over that of k.
Tensor count_by_inversion(const Tensor& key, const Shape& shape, const Tensor& none,
                          const std::function<Tensor(const Tensor&)>& ratio) {
  // A greater count has a chance below 1e-17.
  constexpr int kGreatestCount = 48;
  const Tensor unit = uniform(key, shape, 0, 1, DType::Float64);
  const auto pass = [&](const Tensors& state, const Tensors& k) {
    const Tensor below = state[1] + state[2];
    const Tensor count = where(greater_equal(unit, below), k[0] + 1, state[0]);
    return ScanResult{{count, below, state[2] * ratio(k[0])}, {}};
  };
  const Tensors start{zeros(shape), zeros_like(none), none};
  return scan(pass, start, {prim::iota(DType::Float64, kGreatestCount)}).carry[0];
}

Tensor binomial_by_inversion(const Tensor& key, const Shape& shape, const Tensor& n,
                             const Tensor& p) {
  const auto ratio = [&](const Tensor& k) { return (n - k) / (k + 1) * (p / (1 - p)); };
  return minimum(count_by_inversion(key, shape, exp(n * log1p(-p)), ratio), n);
}

// Hoermann's transformed rejection, for p up to a half and a large mean.
Tensor binomial_by_rejection(const Tensor& key, const Shape& shape, const Tensor& n,
                             const Tensor& p) {
  const Tensor deviation = sqrt(n * p * (1 - p));
  const Tensor slope = 1.15 + 2.53 * deviation;
  const Tensor tail = -0.0873 + 0.0248 * slope + 0.01 * p;
  const Tensor height = (2.83 + 5.1 / slope) * deviation;
  const auto log_mass = [&](const Tensor& k) {
    return k * log(p / (1 - p)) - lgamma(k + 1) - lgamma(n - k + 1);
  };
  const Tensor peak = log_mass(floor((n + 1) * p));
  return first_accepted(key, shape, [&](const Tensor& a, const Tensor& b) {
    const Tensor u = uniform(a, shape, -0.5, 0.5, DType::Float64);
    const Tensor margin = 0.5 - abs(u);
    const Tensor k = floor((2 * tail / margin + slope) * u + n * p + 0.5);
    const Tensor level = positive_uniform(b, shape) * height / (tail / square(margin) + slope);
    const Tensor inside = clip(k, 0, n);
    return Candidates{k, equal(k, inside) & less_equal(log(level), log_mass(inside) - peak)};
  });
}

// The same for a Poisson count of a large mean.
Tensor poisson_by_rejection(const Tensor& key, const Shape& shape, const Tensor& rate) {
  const Tensor slope = 0.931 + 2.53 * sqrt(rate);
  const Tensor tail = -0.059 + 0.02483 * slope;
  const Tensor height = 1.1239 + 1.1328 / (slope - 3.4);
  const Tensor log_rate = log(rate);
  return first_accepted(key, shape, [&](const Tensor& a, const Tensor& b) {
    const Tensor u = uniform(a, shape, -0.5, 0.5, DType::Float64);
    const Tensor margin = 0.5 - abs(u);
    const Tensor k = floor((2 * tail / margin + slope) * u + rate + 0.43);
    const Tensor level = positive_uniform(b, shape) * height / (tail / square(margin) + slope);
    const Tensor log_mass = log_gamma_kernel(abs(k) + 1, rate, log_rate) - log_rate;
    return Candidates{k, greater_equal(k, 0) & less_equal(log(level), log_mass)};
  });
}

// `many()` where the mean is `large`, and `few()` elsewhere. A sampler that no element needs is not
// run.
Tensor by_size(const Tensor& large, const Shape& shape, const std::function<Tensor()>& many,
               const std::function<Tensor()>& few) {
  const auto if_needed = [&](const Tensor& needed, const std::function<Tensor()>& draw) {
    return cond(
        any(needed), [&] { return Tensors{draw()}; }, [&] { return Tensors{zeros(shape)}; })[0];
  };
  return where(large, if_needed(large, many), if_needed(~large, few));
}

void require_float_result(DType dtype) {
  if (!is_float(dtype)) fail<DTypeError>("the dtype must be a float, not ", dtype);
}

}  // namespace

Tensor gamma(const Tensor& key, const Shape& shape, const Operand& alpha, DType dtype) {
  const OpName name("gamma");
  require_float_result(dtype);
  return astype(exp(log_gamma_sample(key, shape, alpha)), dtype);
}

Tensor log_gamma(const Tensor& key, const Shape& shape, const Operand& alpha) {
  const OpName name("log_gamma");
  return log_gamma_sample(key, shape, alpha);
}

Tensor beta(const Tensor& key, const Shape& shape, const Operand& alpha, const Operand& beta,
            DType dtype) {
  const OpName name("beta");
  require_float_result(dtype);
  const Tensors keys = unstack(split(key));
  const Tensor log_odds =
      log_gamma_sample(keys[0], shape, alpha) - log_gamma_sample(keys[1], shape, beta);
  return astype(nn::sigmoid(log_odds), dtype);
}

Tensor binomial(const Tensor& key, const Shape& shape, const Operand& count, const Operand& p,
                DType dtype) {
  const OpName name("binomial");
  if (const double known = count.number().value_or(0); !(known >= 0 && known < kInfinity)) {
    fail<ValueError>("the count must be finite and not negative, but is ", known);
  }
  if (const double known = p.number().value_or(0); !(known >= 0 && known <= 1)) {
    fail<ValueError>("p must be from 0 to 1, but is ", known);
  }
  const Tensor n = floor(stop_gradient(parameter_for(shape, count)));
  const Tensor success = stop_gradient(parameter_for(shape, p));
  const Tensor rarer = minimum(success, 1 - success);
  const Tensor valid = greater_equal(n, 0) & isfinite(n) & greater_equal(rarer, 0);
  const Tensor large = valid & greater_equal(n * rarer, kLargeMean);
  const Tensors keys = unstack(split(key));
  const auto many = [&] {
    return binomial_by_rejection(keys[0], shape, where(large, n, 100), where(large, rarer, 0.5));
  };
  const auto few = [&] { return binomial_by_inversion(keys[1], shape, n, rarer); };
  const Tensor drawn = by_size(large, shape, many, few);
  return astype(where(valid, where(greater(success, 0.5), n - drawn, drawn), kNotANumber), dtype);
}

Tensor poisson(const Tensor& key, const Shape& shape, const Operand& rate, DType dtype) {
  const OpName name("poisson");
  if (const double known = rate.number().value_or(0); !(known >= 0 && known < kInfinity)) {
    fail<ValueError>("the rate must be finite and not negative, but is ", known);
  }
  const Tensor mean = stop_gradient(parameter_for(shape, rate));
  const Tensor valid = greater_equal(mean, 0) & isfinite(mean);
  const Tensor large = valid & greater_equal(mean, kLargeMean);
  const Tensors keys = unstack(split(key));
  const auto many = [&] { return poisson_by_rejection(keys[0], shape, where(large, mean, 100)); };
  const auto few = [&] {
    return count_by_inversion(keys[1], shape, exp(-mean),
                              [&](const Tensor& k) { return mean / (k + 1); });
  };
  return astype(where(valid, by_size(large, shape, many, few), kNotANumber), dtype);
}

}  // namespace steppe::random
