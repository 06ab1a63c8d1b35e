#include "steppe/draws.h"

#include <numbers>

#include "ops/probability/terms.h"
#include "ops/special/incomplete.h"
#include "steppe/creation.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/random.h"
#include "steppe/reduction.h"

namespace steppe::mcmc::draw {

using namespace ops;

namespace {

// Standard draws of one shape, in float64.
struct Noise {
  Tensor key;
  Shape shape;

  // Noise that is independent of this noise, and of that with another `index`.
  Noise other(int index = 0) const { return {random::fold_in(key, index), shape}; }
  Noise with_axis(std::int64_t length) const { return {key, joined(shape, {length})}; }

  Tensor normal() const { return random::normal(key, shape, 0, 1, DType::Float64); }
  // In [0, 1).
  Tensor uniform() const { return random::uniform(key, shape, 0, 1, DType::Float64); }
  // In (-1, 1), and never 0.
  Tensor centred() const { return 2 * uniform() + (0x1p-53 - 1); }
  Tensor cauchy() const { return tan(centred() * (std::numbers::pi / 2)); }
  Tensor exponential() const { return -log(abs(centred())); }
  Tensor log_gamma(const Tensor& alpha) const { return random::log_gamma(key, shape, alpha); }
  Tensor poisson(const Tensor& rate) const {
    return random::poisson(key, shape, rate, DType::Float64);
  }
  // Counts the rarer outcome, whose chance has kept its digits.
  Tensor binomial(const Tensor& trials, const Share& p) const {
    const Tensor rare =
        random::binomial(key, shape, trials, minimum(p.part, p.rest), DType::Float64);
    return where(less(p.part, p.rest), rare, floor(trials) - rare);
  }
};

// Calls `formula` on noise of the result's shape, and the parameters in float64.
template <class Formula, class... Operands>
Tensor draws_by(const char* op, const Request& request, Formula formula,
                const Operands&... parameters) {
  const OpName name(op);
  Shape batch;
  ((batch = broadcast_shapes(batch, parameters.shape())), ...);
  const Noise noise{request.key, joined(request.shape, batch)};
  return astype(formula(noise, in_float64(parameters)...), density_dtype({parameters...}));
}

Tensor if_positive(const Tensor& parameter) { return only_if(greater(parameter, 0), parameter); }

Tensor bernoulli_of(const Noise& noise, const Tensor& p) {
  const Tensor hits = astype(less(noise.uniform(), p), DType::Float64);
  return only_if(greater_equal(p, 0) & less_equal(p, 1), hits);
}

// A Poisson count whose rate is a gamma draw.
Tensor negative_binomial_of(const Noise& noise, const Tensor& concentration,
                            const Tensor& log_mean) {
  const Tensor shape = finite_shape(concentration);
  return noise.other(0).poisson(exp(noise.other(1).log_gamma(shape) + (log_mean - log(shape))));
}

// The first class whose running weight exceeds a uniform share of the total.
Tensor class_of(const Request& request, const Tensor& weights) {
  const Noise noise{request.key,
                    joined(request.shape, lengths(weights.shape(), 0, weights.rank() - 1))};
  const Tensor running = cumsum(weights, -1), total = max(running, -1);
  const Tensor passed = less_equal(running, per_node(noise.uniform() * total));
  return only_if(greater_equal(min(weights, -1), 0) & greater(total, 0),
                 sum(passed, -1, false, DType::Float64));
}

// loc + z @ root, for rows z of standard normal values.
Tensor correlated(const Request& request, const Operand& loc, const Tensor& root) {
  const Shape rows = broadcast_shapes(loc.shape(), lengths(root.shape(), 0, root.rank() - 1));
  const Tensor z = random::normal(request.key, joined(request.shape, rows), 0, 1, root.dtype());
  return loc.as(root.dtype()) + squeeze(matmul(expand_dims(z, {-2}), root), -2);
}

Tensor square_matrices(const Operand& loc, const Tensor& x, const char* what) {
  matrix_size(x, what);
  return astype(x, density_dtype({loc, x}));
}

using Given = const Tensor&;

}  // namespace

Tensor normal(const Request& request, const Operand& loc, const Operand& scale) {
  const auto formula = [](const Noise& noise, Given centre, Given width) {
    return centre + only_if(greater_equal(width, 0), width) * noise.normal();
  };
  return draws_by("normal", request, formula, loc, scale);
}

Tensor student_t(const Request& request, const Operand& df, const Operand& loc,
                 const Operand& scale) {
  const auto formula = [](const Noise& noise, Given degrees, Given centre, Given width) {
    const Tensor half = 0.5 * finite_shape(degrees);
    const Tensor log_precision = noise.other(0).log_gamma(half) - log(half);
    return centre + if_positive(width) * noise.other(1).normal() * exp(-0.5 * log_precision);
  };
  return draws_by("student_t", request, formula, df, loc, scale);
}

Tensor cauchy(const Request& request, const Operand& loc, const Operand& scale) {
  const auto formula = [](const Noise& noise, Given centre, Given width) {
    return centre + if_positive(width) * noise.cauchy();
  };
  return draws_by("cauchy", request, formula, loc, scale);
}

Tensor laplace(const Request& request, const Operand& loc, const Operand& scale) {
  const auto formula = [](const Noise& noise, Given centre, Given width) {
    const Tensor u = noise.centred();
    return centre + if_positive(width) * copysign(log1p(-abs(u)), u);
  };
  return draws_by("laplace", request, formula, loc, scale);
}

Tensor half_normal(const Request& request, const Operand& scale) {
  const auto formula = [](const Noise& noise, Given width) {
    return if_positive(width) * abs(noise.normal());
  };
  return draws_by("half_normal", request, formula, scale);
}

Tensor half_cauchy(const Request& request, const Operand& scale) {
  const auto formula = [](const Noise& noise, Given width) {
    return if_positive(width) * abs(noise.cauchy());
  };
  return draws_by("half_cauchy", request, formula, scale);
}

Tensor log_normal(const Request& request, const Operand& loc, const Operand& scale) {
  const OpName name("log_normal");
  return exp(normal(request, loc, scale));
}

Tensor exponential(const Request& request, const Operand& rate) {
  const auto formula = [](const Noise& noise, Given decay) {
    return noise.exponential() / if_positive(decay);
  };
  return draws_by("exponential", request, formula, rate);
}

Tensor gamma(const Request& request, const Operand& concentration, const Operand& rate) {
  const auto formula = [](const Noise& noise, Given shape, Given decay) {
    return exp(noise.log_gamma(shape)) / if_positive(decay);
  };
  return draws_by("gamma", request, formula, concentration, rate);
}

Tensor inverse_gamma(const Request& request, const Operand& concentration, const Operand& scale) {
  const auto formula = [](const Noise& noise, Given shape, Given width) {
    return if_positive(width) * exp(-noise.log_gamma(shape));
  };
  return draws_by("inverse_gamma", request, formula, concentration, scale);
}

Tensor uniform(const Request& request, const Operand& low, const Operand& high) {
  const auto formula = [](const Noise& noise, Given from, Given to) {
    return from + if_positive(to - from) * noise.uniform();
  };
  return draws_by("uniform", request, formula, low, high);
}

Tensor beta(const Request& request, const Operand& a, const Operand& b) {
  const auto formula = [](const Noise& noise, Given first, Given second) {
    return random::beta(noise.key, noise.shape, first, second, DType::Float64);
  };
  return draws_by("beta", request, formula, a, b);
}

Tensor bernoulli(const Request& request, const Operand& probs) {
  return draws_by("bernoulli", request, bernoulli_of, probs);
}

Tensor bernoulli_logits(const Request& request, const Operand& logits) {
  const auto formula = [](const Noise& noise, Given odds) {
    return bernoulli_of(noise, nn::sigmoid(odds));
  };
  return draws_by("bernoulli", request, formula, logits);
}

Tensor binomial(const Request& request, const Operand& trials, const Operand& probs) {
  const auto formula = [](const Noise& noise, Given n, Given p) {
    return noise.binomial(n, Share::of(p));
  };
  return draws_by("binomial", request, formula, trials, probs);
}

Tensor binomial_logits(const Request& request, const Operand& trials, const Operand& logits) {
  const auto formula = [](const Noise& noise, Given n, Given odds) {
    return noise.binomial(n, Share::of_logit(odds));
  };
  return draws_by("binomial", request, formula, trials, logits);
}

Tensor poisson(const Request& request, const Operand& rate) {
  const auto formula = [](const Noise& noise, Given mean) { return noise.poisson(mean); };
  return draws_by("poisson", request, formula, rate);
}

Tensor poisson_log_rate(const Request& request, const Operand& log_rate) {
  const auto formula = [](const Noise& noise, Given logs) { return noise.poisson(exp(logs)); };
  return draws_by("poisson", request, formula, log_rate);
}

Tensor negative_binomial(const Request& request, const Operand& concentration,
                         const Operand& mean) {
  const auto formula = [](const Noise& noise, Given shape, Given centre) {
    return negative_binomial_of(noise, shape, log(centre));
  };
  return draws_by("negative_binomial", request, formula, concentration, mean);
}

Tensor negative_binomial_log_mean(const Request& request, const Operand& concentration,
                                  const Operand& log_mean) {
  return draws_by("negative_binomial", request, negative_binomial_of, concentration, log_mean);
}

Tensor categorical(const Request& request, const Tensor& probs) {
  const OpName name("categorical");
  vector_length(probs, "probs");
  return astype(class_of(request, in_float64(probs)), density_dtype({probs}));
}

Tensor categorical_logits(const Request& request, const Tensor& logits) {
  const OpName name("categorical");
  vector_length(logits, "logits");
  return astype(class_of(request, nn::softmax(in_float64(logits))), density_dtype({logits}));
}

Tensor multivariate_normal(const Request& request, const Operand& loc, const Tensor& covariance) {
  const OpName name("multivariate_normal");
  const Tensor factor = linalg::cholesky(square_matrices(loc, covariance, "covariance"));
  return correlated(request, loc, swapaxes(factor, -1, -2));
}

Tensor multivariate_normal_cholesky(const Request& request, const Operand& loc,
                                    const Tensor& scale_tril) {
  const OpName name("multivariate_normal");
  const Tensor factor = tril(square_matrices(loc, scale_tril, "scale_tril"));
  return correlated(request, loc, swapaxes(factor, -1, -2));
}

Tensor multivariate_normal_precision(const Request& request, const Operand& loc,
                                     const Tensor& precision) {
  const OpName name("multivariate_normal");
  const Tensor factor = linalg::cholesky(square_matrices(loc, precision, "precision"));
  const Tensor identity = eye(factor.shape().back(), {}, 0, factor.dtype());
  return correlated(request, loc, linalg::solve_triangular(factor, identity, true));
}

Tensor dirichlet(const Request& request, const Tensor& concentration) {
  const auto formula = [](const Noise& noise, Given weights) {
    vector_length(weights, "concentration");
    return nn::softmax(noise.log_gamma(weights));
  };
  return draws_by("dirichlet", request, formula, concentration);
}

// Bartlett's factor of a Wishart matrix, with each row scaled to length 1.
Tensor lkj_cholesky(const Request& request, std::int64_t size, const Operand& concentration) {
  const auto formula = [size](const Noise& noise, Given shape) {
    if (size < 1) fail<ShapeError>("the size must be at least 1, but is ", size);
    const Tensor halves = 0.5 * (size - 1 - prim::iota(DType::Float64, size));
    const Tensor logs =
        noise.other(0).with_axis(size).log_gamma(per_node(if_positive(shape)) + halves);
    const Tensor pivots = per_node(exp(0.5 * (logs + std::numbers::ln2)));
    const Tensor below = tril(noise.other(1).with_axis(size).with_axis(size).normal(), -1);
    // A pivot that underflows would leave the first row no length.
    const Tensor factor = below + eye(size) * maximum(pivots, 1e-150);
    return factor / sqrt(sum(square(factor), -1, true));
  };
  return draws_by("lkj_cholesky", request, formula, concentration);
}

Tensor lkj(const Request& request, std::int64_t size, const Operand& concentration) {
  const OpName name("lkj");
  const Tensor factor = lkj_cholesky(request, size, concentration);
  const Tensor below = tril(matmul(factor, swapaxes(factor, -1, -2)), -1);
  return below + swapaxes(below, -1, -2) + eye(size, {}, 0, factor.dtype());
}

}  // namespace steppe::mcmc::draw
