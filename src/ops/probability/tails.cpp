#include "steppe/tails.h"

#include <numbers>

#include "ops/probability/terms.h"
#include "ops/special/incomplete.h"
#include "steppe/distributions.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "steppe/special.h"

namespace steppe::mcmc::tails {

using namespace ops;

namespace {

using std::numbers::ln2;
using std::numbers::pi;

// Calls `formula` on the operands in float64.
template <class Formula, class... Operands>
LogTails tails_by(const char* op, Formula formula, const Operands&... operands) {
  const OpName name(op);
  const DType dtype = density_dtype({operands...});
  const auto [lower, upper] = formula(in_float64(operands)...);
  return {astype(lower, dtype), astype(upper, dtype)};
}

LogTails mirrored(const LogTails& tails) { return {tails.upper, tails.lower}; }

// Both tails from the one that is accurate, which is the lower one where `is_lower`.
LogTails from_tail(const Tensor& is_lower, const Tensor& tail) {
  const Tensor other = log1mexp(tail);
  return {where(is_lower, tail, other), where(is_lower, other, tail)};
}

// Both tails from two formulas, each of which is accurate where its tail is the smaller one.
LogTails from_smaller(const Tensor& lower, const Tensor& upper) {
  const Tensor is_lower = less(lower, upper);
  return from_tail(is_lower, where(is_lower, lower, upper));
}

// `inside`, except where all the mass lies above x or none does, or a parameter is not `valid`.
LogTails bounded(const Tensor& valid, const Tensor& before, const Tensor& after,
                 const LogTails& inside) {
  return {only_if(valid, where(before, -kInfinity, where(after, 0, inside.lower))),
          only_if(valid, where(before, 0, where(after, -kInfinity, inside.upper)))};
}

LogTails on_line(const Tensor& valid, const Tensor& x, const LogTails& inside) {
  return bounded(valid, isneginf(x), isposinf(x), inside);
}

LogTails on_positives(const Tensor& valid, const Tensor& x, const LogTails& inside) {
  return bounded(valid, less_equal(x, 0), isposinf(x), inside);
}

// The tails of a symmetric distribution. `beyond` gives the log tail at a distance from its centre,
// in units of the scale.
template <class Beyond>
LogTails symmetric(const Tensor& valid, const Tensor& x, const Tensor& loc, const Tensor& scale,
                   Beyond beyond) {
  const Tensor z = (x - loc) / scale;
  return on_line(valid & greater(scale, 0), x, from_tail(less(z, 0), beyond(magnitude(z))));
}

LogTails normal_tails(const Tensor& x, const Tensor& loc, const Tensor& scale) {
  const Tensor z = (x - loc) / scale;
  return on_line(greater(scale, 0), x, {log_ndtr(z), log_ndtr(-z)});
}

Tensor is_chance(const Share& p) { return greater_equal(p.part, 0) & greater_equal(p.rest, 0); }

LogTails bernoulli_tails(const Tensor& x, const Share& p) {
  return bounded(is_chance(p) & ~isnan(x), less(x, 0), greater_equal(x, 1),
                 {p.log_rest, p.log_part});
}

LogTails binomial_tails(const Tensor& x, const Tensor& trials, const Share& p) {
  const Tensor k = floor(x);
  return bounded(is_chance(p) & greater_equal(trials, 0), less(x, 0), greater_equal(x, trials),
                 mirrored(beta_tails(k + 1, trials - k, p)));
}

LogTails poisson_tails(const Tensor& x, const Tensor& rate, const Tensor& log_rate) {
  return bounded(greater_equal(rate, 0), less(x, 0), isposinf(x),
                 mirrored(gamma_tails(floor(x) + 1, rate, log_rate)));
}

LogTails negative_binomial_tails(const Tensor& x, const Tensor& concentration,
                                 const Tensor& log_mean) {
  const Tensor shape = finite_shape(concentration);
  return bounded(greater(shape, 0) & ~isnan(log_mean), less(x, 0), isposinf(x),
                 beta_tails(shape, floor(x) + 1, Share::of_logit(log(shape) - log_mean)));
}

// `total(mask)` is the logarithm of the weight of the classes in it.
template <class Total>
LogTails class_tails(const Tensor& x, std::int64_t classes, Total total) {
  const Tensor is_reached = less_equal(prim::iota(DType::Float64, classes), per_node(x));
  const Tensor lower = total(is_reached), upper = total(~is_reached);
  const Share share = Share::of_logit(lower - upper);
  return bounded(~isnan(x), less(x, 0), greater_equal(x, classes - 1),
                 {share.log_part, share.log_rest});
}

using Wide = const Tensor&;

}  // namespace

LogTails normal(const Operand& x, const Operand& loc, const Operand& scale) {
  return tails_by("normal", normal_tails, x, loc, scale);
}

LogTails student_t(const Operand& x, const Operand& df, const Operand& loc, const Operand& scale) {
  const auto formula = [](Wide v, Wide given, Wide centre, Wide width) {
    const Tensor degrees = finite_shape(given);
    return symmetric(greater(degrees, 0), v, centre, width, [&](Wide t) {
      const Share share = Share::of_logit(log(degrees) - 2 * log(t));
      const Tensor tail = beta_tails(0.5 * degrees, in_float64(0.5), share).lower - ln2;
      // At the centre the gradient through the beta function is not finite, so the tail's tangent
      // replaces it there.
      return where(less(t, 1e-8), log(0.5 - t * exp(logp::student_t(0, degrees))), tail);
    });
  };
  return tails_by("student_t", formula, x, df, loc, scale);
}

LogTails cauchy(const Operand& x, const Operand& loc, const Operand& scale) {
  const auto formula = [](Wide v, Wide centre, Wide width) {
    return symmetric(isfinite(width), v, centre, width,
                     [](Wide z) { return log(arctan2(1, z) / pi); });
  };
  return tails_by("cauchy", formula, x, loc, scale);
}

LogTails laplace(const Operand& x, const Operand& loc, const Operand& scale) {
  const auto formula = [](Wide v, Wide centre, Wide width) {
    return symmetric(isfinite(width), v, centre, width, [](Wide z) { return -ln2 - z; });
  };
  return tails_by("laplace", formula, x, loc, scale);
}

LogTails half_normal(const Operand& x, const Operand& scale) {
  const auto formula = [](Wide v, Wide width) {
    const Tensor z = v / width;
    return on_positives(greater(width, 0), v,
                        from_smaller(log(erf(z / std::numbers::sqrt2)), ln2 + log_ndtr(-z)));
  };
  return tails_by("half_normal", formula, x, scale);
}

LogTails half_cauchy(const Operand& x, const Operand& scale) {
  const auto formula = [](Wide v, Wide width) {
    const Tensor is_lower = less(v, width);
    const Tensor tail = log(2 / pi * arctan2(where(is_lower, v, width), where(is_lower, width, v)));
    return on_positives(greater(width, 0), v, from_tail(is_lower, tail));
  };
  return tails_by("half_cauchy", formula, x, scale);
}

LogTails log_normal(const Operand& x, const Operand& loc, const Operand& scale) {
  const auto formula = [](Wide v, Wide centre, Wide width) {
    return on_positives(greater(width, 0), v, normal_tails(log(v), centre, width));
  };
  return tails_by("log_normal", formula, x, loc, scale);
}

LogTails exponential(const Operand& x, const Operand& rate) {
  const auto formula = [](Wide v, Wide decay) {
    const Tensor upper = -decay * v;
    return on_positives(greater(decay, 0), v, {log1mexp(upper), upper});
  };
  return tails_by("exponential", formula, x, rate);
}

LogTails gamma(const Operand& x, const Operand& concentration, const Operand& rate) {
  const auto formula = [](Wide v, Wide shape, Wide decay) {
    return on_positives(greater(shape, 0) & greater(decay, 0), v,
                        gamma_tails(shape, v * decay, log(v) + log(decay)));
  };
  return tails_by("gamma", formula, x, concentration, rate);
}

LogTails inverse_gamma(const Operand& x, const Operand& concentration, const Operand& scale) {
  const auto formula = [](Wide v, Wide shape, Wide width) {
    return on_positives(greater(shape, 0) & greater(width, 0), v,
                        mirrored(gamma_tails(shape, width / v, log(width) - log(v))));
  };
  return tails_by("inverse_gamma", formula, x, concentration, scale);
}

LogTails uniform(const Operand& x, const Operand& low, const Operand& high) {
  const auto formula = [](Wide v, Wide from, Wide to) {
    return bounded(less(from, to), less_equal(v, from), greater_equal(v, to),
                   from_smaller(log((v - from) / (to - from)), log((to - v) / (to - from))));
  };
  return tails_by("uniform", formula, x, low, high);
}

LogTails beta(const Operand& x, const Operand& a, const Operand& b) {
  const auto formula = [](Wide v, Wide first, Wide second) {
    return bounded(greater(first, 0) & greater(second, 0), less_equal(v, 0), greater_equal(v, 1),
                   beta_tails(first, second, Share::of(v)));
  };
  return tails_by("beta", formula, x, a, b);
}

LogTails bernoulli(const Operand& x, const Operand& probs) {
  const auto formula = [](Wide v, Wide p) { return bernoulli_tails(v, Share::of(p)); };
  return tails_by("bernoulli", formula, x, probs);
}

LogTails bernoulli_logits(const Operand& x, const Operand& logits) {
  const auto formula = [](Wide v, Wide odds) { return bernoulli_tails(v, Share::of_logit(odds)); };
  return tails_by("bernoulli", formula, x, logits);
}

LogTails binomial(const Operand& x, const Operand& trials, const Operand& probs) {
  const auto formula = [](Wide v, Wide n, Wide p) { return binomial_tails(v, n, Share::of(p)); };
  return tails_by("binomial", formula, x, trials, probs);
}

LogTails binomial_logits(const Operand& x, const Operand& trials, const Operand& logits) {
  const auto formula = [](Wide v, Wide n, Wide odds) {
    return binomial_tails(v, n, Share::of_logit(odds));
  };
  return tails_by("binomial", formula, x, trials, logits);
}

LogTails poisson(const Operand& x, const Operand& rate) {
  const auto formula = [](Wide v, Wide mean) { return poisson_tails(v, mean, log(mean)); };
  return tails_by("poisson", formula, x, rate);
}

LogTails poisson_log_rate(const Operand& x, const Operand& log_rate) {
  const auto formula = [](Wide v, Wide logs) { return poisson_tails(v, exp(logs), logs); };
  return tails_by("poisson", formula, x, log_rate);
}

LogTails negative_binomial(const Operand& x, const Operand& concentration, const Operand& mean) {
  const auto formula = [](Wide v, Wide shape, Wide centre) {
    return negative_binomial_tails(v, shape, log(centre));
  };
  return tails_by("negative_binomial", formula, x, concentration, mean);
}

LogTails negative_binomial_log_mean(const Operand& x, const Operand& concentration,
                                    const Operand& log_mean) {
  return tails_by("negative_binomial", negative_binomial_tails, x, concentration, log_mean);
}

LogTails categorical(const Operand& x, const Tensor& probs) {
  const auto formula = [](Wide v, Wide weights) {
    const std::int64_t classes = vector_length(weights, "probs");
    const Tensor valid = greater_equal(min(weights, -1), 0);
    const auto [lower, upper] =
        class_tails(v, classes, [&](Wide mask) { return log(sum(where(mask, weights, 0), -1)); });
    return LogTails{only_if(valid, lower), only_if(valid, upper)};
  };
  return tails_by("categorical", formula, x, probs);
}

LogTails categorical_logits(const Operand& x, const Tensor& logits) {
  const auto formula = [](Wide v, Wide scores) {
    return class_tails(v, vector_length(scores, "logits"),
                       [&](Wide mask) { return logsumexp(where(mask, scores, -kInfinity), -1); });
  };
  return tails_by("categorical", formula, x, logits);
}

}  // namespace steppe::mcmc::tails
