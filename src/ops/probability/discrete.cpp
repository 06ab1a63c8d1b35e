// The densities of distributions.h on counts and classes, and mixtures. The terms of the counts
// alone stand apart, so that a sampler computes them once.
#include "ops/probability/terms.h"
#include "steppe/distributions.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/reduction.h"
#include "steppe/special.h"
#include "steppe/tape.h"

namespace steppe::mcmc::logp {

using namespace ops;

namespace {

// Observations that should be whole numbers from 0 to `most`.
class Counts {
 public:
  Counts(const Operand& x, DType dtype, const std::optional<Operand>& most = {}) {
    const Tensor given = x.as(dtype);
    Tensor outside = less(given, 0);
    if (is_float(x.dtype())) outside = outside | less(floor(given), given) | isinf(given);
    if (most) outside = outside | greater(given, *most);
    values = where(outside, 0, given);
    log_support = where(outside, -kInfinity, prim::full({dtype, {}}, 0));
  }

  Tensor log_factorial() const { return lgamma(values + 1); }

  // 0 in place of any other observation.
  Tensor values;
  // 0 for a count, and otherwise -inf.
  Tensor log_support;
};

// count * logs, where no count gives 0 even if the logarithm is infinite.
Tensor times_count(const Tensor& count, const Tensor& logs) {
  return count * where(equal(count, 0), 0, logs);
}

Tensor log_binomial_coefficient(const Tensor& trials, const Counts& hits) {
  // The terms cancel too far for float32.
  const Tensor n = astype(trials, DType::Float64);
  const Tensor k = astype(hits.values, DType::Float64);
  const Tensor ways = lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1);
  return only_if(greater_equal(trials, 0), astype(ways, trials.dtype()) + hits.log_support);
}

Tensor log_sequence(const Tensor& hits, const Tensor& misses, const Tensor& probs) {
  return log_power(probs, hits, equal(probs, 0)) +
         log_power_of_rest(probs, misses, equal(probs, 1));
}

// `log_excess` is log(1 + mean / concentration).
Tensor negative_binomial_from(const Counts& counts, const Tensor& concentration,
                              const Tensor& count_times_log_mean, const Tensor& log_excess) {
  return log_gamma_ratio(concentration, counts.values) + count_times_log_mean -
         (counts.values + concentration) * log_excess +
         (counts.log_support - counts.log_factorial());
}

// The weight of each observed class. The weights' rows may be shared by many observations.
Tensor weight_of(const Counts& classes, const Tensor& weights) {
  const Tensor ids = astype(where(isnan(classes.values), 0, classes.values), DType::Int64);
  if (weights.rank() == 1) return prim::gather(weights, ids, indexing());
  const Shape batch =
      broadcast_shapes(ids.shape(), lengths(weights.shape(), 0, weights.rank() - 1));
  return prim::gather(prim::broadcast(weights, joined(batch, {weights.shape().back()})),
                      prim::broadcast(ids, batch), indexing(static_cast<int>(batch.size())));
}

// 0 for a class, -inf for another number, and NaN for NaN.
Tensor log_class_support(const Counts& classes) { return classes.log_support + 0 * classes.values; }

Tensor checked_total(const Tensor& probs) {
  return only_if(greater_equal(min(probs, -1), 0), sum(probs, -1));
}

// The logarithm of a weight, whose gradient is finite at 0.
Tensor log_weight(const Tensor& weight) {
  const Tensor none = equal(weight, 0);
  return where(none, -kInfinity, log(where(none, 1, weight)));
}

void require_weight_for_each(const Tensor& components, const Tensor& weights) {
  if (vector_length(components, "components") != vector_length(weights, "the weights")) {
    fail<ShapeError>("components of shape ", components.shape(), " and weights of shape ",
                     weights.shape(), " must have last axes of one length");
  }
}

// The dtype of a mixture of separate components, each of which must have a weight.
DType mixture_dtype(const std::vector<Operand>& components, const Tensor& weights) {
  if (std::ssize(components) != vector_length(weights, "the weights")) {
    fail<ShapeError>("weights of shape ", weights.shape(), " must have a last axis of length ",
                     components.size(), ", for as many components");
  }
  std::vector<Operand> operands = components;
  operands.emplace_back(weights);
  return density_dtype(operands);
}

// A logsumexp in element-wise ops alone, which fuse with those of the components.
Tensor mix_separate(const std::vector<Operand>& components, const Tensor& log_weights) {
  Tensors terms = unstack(log_weights, -1);
  Tensor peak;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    terms[i] = terms[i] + components[i].as(log_weights.dtype());
    peak = peak ? maximum(peak, terms[i]) : terms[i];
  }
  const Tensor shift = stop_gradient(where(isfinite(peak), peak, 0));
  Tensor mass;
  for (const Tensor& term : terms) mass = mass ? mass + exp(term - shift) : exp(term - shift);
  return log_weight(mass) + shift;
}

}  // namespace

Tensor bernoulli(const Operand& x, const Operand& probs) {
  const OpName name("bernoulli");
  const Tensor chance = probs.as(density_dtype({x, probs}));
  const Counts hits(x, chance.dtype(), 1);
  return log_sequence(hits.values, 1 - hits.values, chance) + hits.log_support;
}

Tensor bernoulli_logits(const Operand& x, const Operand& logits) {
  const OpName name("bernoulli");
  const Tensor odds = logits.as(density_dtype({x, logits}));
  const Counts hits(x, odds.dtype(), 1);
  return hits.log_support - nn::softplus((1 - 2 * hits.values) * odds);
}

Tensor binomial(const Operand& x, const Operand& trials, const Operand& probs) {
  const OpName name("binomial");
  const Tensor chance = probs.as(density_dtype({x, trials, probs}));
  const Tensor total = trials.as(chance.dtype());
  const Counts hits(x, chance.dtype(), total);
  return log_sequence(hits.values, total - hits.values, chance) +
         log_binomial_coefficient(total, hits);
}

Tensor binomial_logits(const Operand& x, const Operand& trials, const Operand& logits) {
  const OpName name("binomial");
  const Tensor odds = logits.as(density_dtype({x, trials, logits}));
  const Tensor total = trials.as(odds.dtype());
  const Counts hits(x, odds.dtype(), total);
  // Each outcome of the less likely kind costs |logits| more than one of the other.
  const Tensor likely = greater(odds, 0);
  const Tensor against = where(likely, -odds, odds);
  const Tensor surprises = where(likely, total - hits.values, hits.values);
  return times_count(surprises, against) - total * log1p(exp(against)) +
         log_binomial_coefficient(total, hits);
}

Tensor poisson(const Operand& x, const Operand& rate) {
  const OpName name("poisson");
  const Tensor mean = rate.as(density_dtype({x, rate}));
  const Counts counts(x, mean.dtype());
  return log_power(mean, counts.values, equal(mean, 0)) - mean +
         (counts.log_support - counts.log_factorial());
}

Tensor poisson_log_rate(const Operand& x, const Operand& log_rate) {
  const OpName name("poisson");
  const Tensor logs = log_rate.as(density_dtype({x, log_rate}));
  const Counts counts(x, logs.dtype());
  return times_count(counts.values, logs) - exp(logs) +
         (counts.log_support - counts.log_factorial());
}

Tensor negative_binomial(const Operand& x, const Operand& concentration, const Operand& mean) {
  const OpName name("negative_binomial");
  const Tensor centre = mean.as(density_dtype({x, concentration, mean}));
  const Tensor shape = finite_shape(concentration.as(centre.dtype()));
  const Counts counts(x, centre.dtype());
  return negative_binomial_from(counts, shape, log_power(centre, counts.values, equal(centre, 0)),
                                log1p(divide_repeated(centre, shape)));
}

Tensor negative_binomial_log_mean(const Operand& x, const Operand& concentration,
                                  const Operand& log_mean) {
  const OpName name("negative_binomial");
  const Tensor logs = log_mean.as(density_dtype({x, concentration, log_mean}));
  const Tensor shape = finite_shape(concentration.as(logs.dtype()));
  const Counts counts(x, logs.dtype());
  return negative_binomial_from(counts, shape, times_count(counts.values, logs),
                                nn::softplus(logs - log(shape)));
}

Tensor categorical(const Operand& x, const Tensor& probs) {
  const OpName name("categorical");
  const Tensor weights = astype(probs, density_dtype({x, probs}));
  const Counts classes(x, weights.dtype(), vector_length(probs, "probs") - 1);
  // Rows that are shared take one logarithm for each class, not for each observation.
  const Tensor picked = weights.size() < classes.values.size()
                            ? weight_of(classes, log_weight(weights))
                            : log_weight(weight_of(classes, weights));
  return picked - log(checked_total(weights)) + log_class_support(classes);
}

Tensor categorical_logits(const Operand& x, const Tensor& logits) {
  const OpName name("categorical");
  const Tensor scores = astype(logits, density_dtype({x, logits}));
  const Counts classes(x, scores.dtype(), vector_length(logits, "logits") - 1);
  return weight_of(classes, scores) - logsumexp(scores, -1) + log_class_support(classes);
}

Tensor mixture(const Tensor& components, const Tensor& probs) {
  const OpName name("mixture");
  require_weight_for_each(components, probs);
  const auto [logs, weights] = density_operands(components, probs);
  return logsumexp(logs + (log_weight(weights) - log(sum(weights, -1, true))), -1);
}

Tensor mixture_logits(const Tensor& components, const Tensor& logits) {
  const OpName name("mixture");
  require_weight_for_each(components, logits);
  const auto [logs, scores] = density_operands(components, logits);
  return logsumexp(logs + nn::log_softmax(scores), -1);
}

Tensor mixture(const std::vector<Operand>& components, const Tensor& probs) {
  const OpName name("mixture");
  const Tensor weights = astype(probs, mixture_dtype(components, probs));
  return mix_separate(components, log_weight(weights) - log(sum(weights, -1, true)));
}

Tensor mixture_logits(const std::vector<Operand>& components, const Tensor& logits) {
  const OpName name("mixture");
  const Tensor scores = astype(logits, mixture_dtype(components, logits));
  return mix_separate(components, nn::log_softmax(scores));
}

}  // namespace steppe::mcmc::logp
