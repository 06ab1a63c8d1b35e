// The Constraint class, and the constraints on elements and on vectors.
#include "steppe/constraints.h"

#include <cmath>

#include "ops/probability/terms.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/reduction.h"

namespace steppe::mcmc {

using namespace ops;

namespace {

// An argument in the dtype of the value `x`, whose shape it must leave as it is.
Tensor fitted(const Operand& argument, const Tensor& x) {
  if (broadcast_shapes(argument.shape(), x.shape()) != x.shape()) {
    fail<ShapeError>("an argument of shape ", argument.shape(),
                     " does not broadcast to the parameter's shape, ", x.shape());
  }
  return argument.as(x.dtype());
}

Tensor all_but_last(const Tensor& x) {
  return prim::slice_axis(x, x.rank() - 1, 0, x.shape().back() - 1);
}

// The reflection that takes vectors which end in 0 to those whose sum is 0. It keeps lengths.
Tensor with_zero_sum(const Tensor& free) {
  if (free.rank() == 0) fail<ShapeError>("the free values must be vectors, not a scalar");
  const double root = std::sqrt(static_cast<double>(free.shape().back() + 1));
  const Tensor last = sum(free, -1, true) * (-1 / root);
  return prim::concat({free + last * (1 / (root + 1)), last}, free.rank() - 1);
}

Tensor without_zero_sum(const Tensor& x) {
  const std::int64_t length = x.shape().back();
  const Tensor last = prim::slice_axis(x, x.rank() - 1, length - 1, 1);
  return all_but_last(x) - last / (std::sqrt(static_cast<double>(length)) + 1);
}

// Half the logarithm of the vectors' length, once for each vector.
double half_log_lengths(const Tensor& x) {
  const auto length = static_cast<double>(x.shape().back());
  return 0.5 * std::log(length) * static_cast<double>(x.size()) / length;
}

Tensor is_first(const Tensor& x) {
  return equal(prim::iota(x.dtype(), vector_length(x, "the parameter")), 0);
}

// The first element, and then the differences.
Tensor gaps_of(const Tensor& x) {
  vector_length(x, "the parameter");
  const Shape start = with_length(Shape(x.rank(), 0), x.rank() - 1, 1);
  return x - prim::pad(all_but_last(x), start, Shape(x.rank(), 1), x.shape());
}

}  // namespace

Constraint::Constraint(std::string name, Forward forward, Inverse inverse)
    : name_(std::move(name)), forward_(std::move(forward)), inverse_(std::move(inverse)) {}

std::pair<Tensor, Tensor> Constraint::constrain(const Tensor& free) const {
  const OpName op(name_.c_str());
  const auto [value, terms] = forward_(astype(free, density_dtype({free})));
  return {value, sum(terms)};
}

Tensor Constraint::unconstrain(const Tensor& value) const {
  const OpName op(name_.c_str());
  return inverse_(astype(value, density_dtype({value})));
}

Constraint positive() {
  return {"positive", [](const Tensor& free) { return std::pair(exp(free), free); },
          [](const Tensor& x) { return log(x); }};
}

Constraint greater_than(const Operand& low) {
  return {"greater_than",
          [=](const Tensor& free) { return std::pair(fitted(low, free) + exp(free), free); },
          [=](const Tensor& x) { return log(x - fitted(low, x)); }};
}

Constraint less_than(const Operand& high) {
  return {"less_than",
          [=](const Tensor& free) { return std::pair(fitted(high, free) - exp(free), free); },
          [=](const Tensor& x) { return log(fitted(high, x) - x); }};
}

Constraint interval(const Operand& low, const Operand& high) {
  const OpName name("interval");
  const double least = low.number().value_or(std::numeric_limits<double>::lowest());
  const double most = high.number().value_or(std::numeric_limits<double>::max());
  if (!(least < most)) {
    const auto text = [](const Operand& x) {
      return x.number() ? Words(x.number().value_or(0)) : Words("a tensor");
    };
    fail<ValueError>("low must be below high, but they are ", text(low), " and ", text(high));
  }
  if (least == -kInfinity) return most == kInfinity ? affine(0, 1) : less_than(high);
  if (most == kInfinity) return greater_than(low);

  const auto forward = [=](const Tensor& free) {
    const Tensor from = fitted(low, free);
    const Tensor to = fitted(high, free);
    // Measuring from the nearer bound keeps the digits of a value that is close to it.
    const Tensor upper = greater(free, 0);
    const Tensor log_odds = where(upper, -free, free);
    const Tensor odds = exp(log_odds);
    const Tensor margin = (to - from) * (odds / (1 + odds));
    return std::pair(where(upper, to - margin, from + margin),
                     log(to - from) + log_odds - 2 * log1p(odds));
  };
  return {"interval", forward,
          [=](const Tensor& x) { return log(x - fitted(low, x)) - log(fitted(high, x) - x); }};
}

Constraint affine(const Operand& loc, const Operand& scale) {
  const auto forward = [=](const Tensor& free) {
    const Tensor factor = fitted(scale, free);
    const auto repeats = static_cast<double>(free.size()) / std::max<double>(factor.size(), 1);
    return std::pair(fitted(loc, free) + factor * free, repeats * log(abs(factor)));
  };
  return {"affine", forward,
          [=](const Tensor& x) { return (x - fitted(loc, x)) / fitted(scale, x); }};
}

Constraint simplex() {
  const auto forward = [](const Tensor& free) {
    const Tensor logs = nn::log_softmax(with_zero_sum(free));
    return std::pair(exp(logs), sum(logs) + half_log_lengths(logs));
  };
  const auto inverse = [](const Tensor& x) {
    vector_length(x, "the parameter");
    const Tensor logs = log(x);
    return where(beyond_rounding(sum(x, -1, true) - 1, x.dtype()), kNotANumber,
                 without_zero_sum(logs - mean(logs, -1, true)));
  };
  return {"simplex", forward, inverse};
}

Constraint sum_to_zero() {
  const auto forward = [](const Tensor& free) {
    const Tensor x = with_zero_sum(free);
    return std::pair(x, Tensor::scalar(-half_log_lengths(x), x.dtype()));
  };
  const auto inverse = [](const Tensor& x) {
    vector_length(x, "the parameter");
    const Tensor miss = sum(x, -1, true) / (1 + sum(abs(x), -1, true));
    return where(beyond_rounding(miss, x.dtype()), kNotANumber, without_zero_sum(x));
  };
  return {"sum_to_zero", forward, inverse};
}

Constraint ordered() {
  const auto forward = [](const Tensor& free) {
    const Tensor first = is_first(free);
    const Tensor log_gaps = where(first, 0, free);
    return std::pair(cumsum(where(first, free, exp(log_gaps)), -1), log_gaps);
  };
  const auto inverse = [](const Tensor& x) {
    const Tensor first = is_first(x);
    return where(first, x, log(where(first, 1, gaps_of(x))));
  };
  return {"ordered", forward, inverse};
}

Constraint positive_ordered() {
  const auto forward = [](const Tensor& free) {
    vector_length(free, "the parameter");
    return std::pair(cumsum(exp(free), -1), free);
  };
  return {"positive_ordered", forward, [](const Tensor& x) { return log(gaps_of(x)); }};
}

}  // namespace steppe::mcmc
