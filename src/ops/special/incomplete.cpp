// The smaller tail is the density at x times an integral over w, the distance from x in log x or
// logit x. There the integrand is smooth and log-concave whatever the parameters, so one rule
// serves them all. A lower tail is first integrated by parts twice, as it falls too slowly for a
// small `a`.
#include "ops/special/incomplete.h"

#include <cmath>

#include "ops/special/formulas.h"
#include "steppe/control.h"
#include "steppe/creation.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "steppe/special.h"
#include "steppe/tape.h"

namespace steppe {
namespace ops {
namespace {

// The logarithm of an integrand: power w - bend(expm1(w)), from w = 0 in `direction`, 1 or -1.
// The bend of e is scale e for the gamma function, and scale log1p(share e) for the beta function.
struct LogIntegrand {
  Tensor direction, power, scale, share;

  LogIntegrand map(Tensor (*f)(const Tensor&)) const {
    return {f(direction), f(power), f(scale), share ? f(share) : share};
  }
  Tensor at(const Tensor& w) const {
    return power * w - scale * (share ? log1p(share * expm1(w)) : expm1(w));
  }
  Tensor pull(const Tensor& w) const {
    return scale * exp(w) * (share ? share / (1 + share * expm1(w)) : Operand(1));
  }
};

// Where the integrand becomes negligible. Newton's method starts from a parabola's root, and errs
// on the far side.
Tensor end_of(const LogIntegrand& f) {
  const Tensor pull = f.share ? f.scale * f.share : f.scale;
  const Tensor rate = abs(pull - f.power);
  const Tensor root = kNegligibleFall /
                      (0.5 * rate + 0.5 * hypot(rate, sqrt(pull) * std::sqrt(2 * kNegligibleFall)));
  Tensor w = f.direction * minimum(root, 3.5);
  for (int step = 0; step < 2; ++step) w = w - (f.at(w) + kNegligibleFall) / (f.power - f.pull(w));
  return w;
}

Tensor area_under(const LogIntegrand& f) {
  const LogIntegrand spread = f.map(per_node);
  const auto integrand = [&](const Tensor& w) { return exp(spread.at(w)); };
  return f.direction * integrate(integrand, 0, stop_gradient(end_of(f)));
}

// One tail, and the density of log x or logit x, as logarithms.
struct NearTail {
  Tensor is_lower, tail, density;

  LogTails both() const {
    const Tensor other = log1mexp(tail);
    return {where(is_lower, tail, other), where(is_lower, other, tail)};
  }
};

// Rounding may take a tail of almost 1 beyond it.
Tensor at_most_zero(const Tensor& x) { return where(greater(x, 0), 0, x); }

NearTail near_gamma_tail(const Tensor& a, const Tensor& x, const Tensor& log_x) {
  const Tensor is_lower = less(x, a + 1);
  const Tensor area = area_under({where(is_lower, -1.0, 1.0), where(is_lower, a + 2, a), x, {}});
  const Tensor factor = where(is_lower, (1 + x / (a + 1) * (1 + x * area)) / a, area);
  const Tensor density = log_gamma_kernel(a, x, log_x);
  return {is_lower, at_most_zero(density + log(factor)), density};
}

NearTail near_beta_tail(const Tensor& first, const Tensor& second, const Share& given) {
  const Tensor is_lower = less(given.part * (second + 1), given.rest * (first + 1));
  // An upper tail is the lower one of the mirror image.
  const Tensor a = where(is_lower, first, second), b = where(is_lower, second, first);
  const Tensor x = where(is_lower, given.part, given.rest);
  const Tensor y = where(is_lower, given.rest, given.part);
  const Tensor total = first + second;
  // The integrand has two forms, and that in the smaller of x and y keeps its digits.
  const Tensor by_x = less(x, y);
  const Tensor area =
      area_under({where(by_x, -1.0, 1.0), where(by_x, a + 2, b), total + 2, where(by_x, x, y)});
  const Tensor factor = (1 + total * x / (a + 1) * (1 + (total + 1) * x * area)) / a;

  const Tensor gap = first * given.rest - second * given.part;
  const Tensor log_first = -log1p(second / first), log_second = -log1p(first / second);
  const Tensor peak = 0.5 * (log_first + log(second)) - kHalfLogTwoPi + stirling_error(total) -
                      stirling_error(first) - stirling_error(second);
  const Tensor density = scaled_log_ratio(first, gap, given.log_part - log_first) +
                         scaled_log_ratio(second, -gap, given.log_rest - log_second) + peak;
  return {is_lower, at_most_zero(density + log(factor)), density};
}

LogTails with_ends(const NearTail& near, const Tensor& valid, const Tensor& at_start,
                   const Tensor& at_end) {
  const auto [lower, upper] = near.both();
  const auto ended = [&](const Tensor& inside, const Tensor& empty, const Tensor& whole) {
    return where(valid, where(empty, -kInfinity, where(whole, 0, inside)), kNotANumber);
  };
  return {ended(lower, at_start, at_end), ended(upper, at_end, at_start)};
}

// The v, which is log x or logit x, at which the lower or the upper tail is `p`. The logarithm of
// a tail is concave in v, so Newton's method cannot fail.
Tensor invert_tail(const std::function<NearTail(const Tensors&, const Tensor&)>& tail_at,
                   const Tensors& parameters, const Tensor& centre, const Tensor& p,
                   bool of_lower) {
  constexpr int kMaxSteps = 200;
  const Tensor is_small = less(p, 0.5);
  const Tensor by_lower = of_lower ? is_small : ~is_small;
  const Tensor goal = where(is_small, log(p), log1p(-p));
  const auto newton_step = [&](const Tensors& of, const Tensor& to, const Tensor& v) {
    const NearTail near = tail_at(of, v);
    const Tensor tail = where(equal(near.is_lower, by_lower), near.tail, log1mexp(near.tail));
    return (to - tail) * exp(tail - near.density) * where(by_lower, 1.0, -1.0);
  };
  Tensors fixed;
  for (const Tensor& parameter : parameters) fixed.push_back(stop_gradient(parameter));
  const Tensor fixed_goal = where(isinf(goal), kNotANumber, stop_gradient(goal));
  const Tensor start = stop_gradient(centre) + zeros_like(goal);
  const auto improve = [&](const Tensors& state) {
    const Tensor& v = state[0];
    // A step at most doubles the distance from the start, as a tail may fall ever faster.
    const Tensor limit = 1 + abs(v - start);
    const Tensor step = clip(newton_step(fixed, fixed_goal, v), -limit, limit);
    return Tensors{v + step, any(greater(abs(step), 1e-9 * limit)), state[2] + 1};
  };
  const auto unfinished = [](const Tensors& state) { return state[1] & less(state[2], kMaxSteps); };
  Tensor v = stop_gradient(
      while_loop(unfinished, improve, {start, ones({}, DType::Bool), zeros({}, DType::Int32)})[0]);
  // The loop is not differentiated. Two more Newton steps at the root give the derivatives, up to
  // the third.
  for (int step = 0; step < 2; ++step) v = v + newton_step(parameters, goal, v);
  return where(isneginf(goal), where(by_lower, -kInfinity, kInfinity), v);
}

Tensor is_shape(const Tensor& a) { return greater(a, 0) & isfinite(a); }

Tensor gamma_quantile(const Operand& a, const Operand& p, bool of_lower) {
  const auto tail_at = [](const Tensors& shape, const Tensor& v) {
    return near_gamma_tail(shape[0], exp(v), v);
  };
  const Tensor shape = in_float64(a);
  const Tensor v = invert_tail(tail_at, {shape}, log(shape), in_float64(p), of_lower);
  return astype(where(is_shape(shape), exp(v), kNotANumber), float_result(a, p));
}

Tensor log_gamma_tail(const Operand& a, const Operand& x, Tensor LogTails::*side) {
  const Tensor wide = in_float64(x);
  return gamma_tails(in_float64(a), wide, log(wide)).*side;
}

Tensor log_beta_tail(const Operand& a, const Operand& b, const Operand& x, Tensor LogTails::*side) {
  return beta_tails(in_float64(a), in_float64(b), Share::of(in_float64(x))).*side;
}

DType float_result_of(const Operand& a, const Operand& b, const Operand& x) {
  return float_dtype(result_type({a, b, x}));
}

}  // namespace

Share Share::of(const Tensor& part) { return {part, 1 - part, log(part), log1p(-part)}; }

Share Share::of_logit(const Tensor& logit) {
  const Tensor log_part = -logaddexp(0, -logit), log_rest = -logaddexp(0, logit);
  // Unlike sigmoid's, the slopes of these keep their digits near 1.
  return {exp(log_part), exp(log_rest), log_part, log_rest};
}

LogTails gamma_tails(const Tensor& a, const Tensor& x, const Tensor& log_x) {
  const Tensor at_start = isneginf(log_x) | isinf(a), at_end = isinf(x) | equal(a, 0);
  const Tensor valid = greater_equal(a, 0) & greater_equal(x, 0) & ~(at_start & at_end);
  return with_ends(near_gamma_tail(a, x, log_x), valid, at_start, at_end);
}

LogTails beta_tails(const Tensor& a, const Tensor& b, const Share& x) {
  const Tensor valid =
      is_shape(a) & is_shape(b) & greater_equal(x.part, 0) & greater_equal(x.rest, 0);
  return with_ends(near_beta_tail(a, b, x), valid, isneginf(x.log_part), isneginf(x.log_rest));
}

}  // namespace ops

using namespace ops;

Tensor gammaincc(const Operand& a, const Operand& x) {
  const OpName name("gammaincc");
  return astype(exp(log_gamma_tail(a, x, &LogTails::upper)), float_result(a, x));
}

Tensor log_gammainc(const Operand& a, const Operand& x) {
  const OpName name("log_gammainc");
  return astype(log_gamma_tail(a, x, &LogTails::lower), float_result(a, x));
}

Tensor log_gammaincc(const Operand& a, const Operand& x) {
  const OpName name("log_gammaincc");
  return astype(log_gamma_tail(a, x, &LogTails::upper), float_result(a, x));
}

Tensor gammaincinv(const Operand& a, const Operand& p) {
  const OpName name("gammaincinv");
  return gamma_quantile(a, p, true);
}

Tensor gammainccinv(const Operand& a, const Operand& p) {
  const OpName name("gammainccinv");
  return gamma_quantile(a, p, false);
}

Tensor betainc(const Operand& a, const Operand& b, const Operand& x) {
  const OpName name("betainc");
  return astype(exp(log_beta_tail(a, b, x, &LogTails::lower)), float_result_of(a, b, x));
}

Tensor betaincc(const Operand& a, const Operand& b, const Operand& x) {
  const OpName name("betaincc");
  return astype(exp(log_beta_tail(a, b, x, &LogTails::upper)), float_result_of(a, b, x));
}

Tensor log_betainc(const Operand& a, const Operand& b, const Operand& x) {
  const OpName name("log_betainc");
  return astype(log_beta_tail(a, b, x, &LogTails::lower), float_result_of(a, b, x));
}

Tensor log_betaincc(const Operand& a, const Operand& b, const Operand& x) {
  const OpName name("log_betaincc");
  return astype(log_beta_tail(a, b, x, &LogTails::upper), float_result_of(a, b, x));
}

Tensor betaincinv(const Operand& a, const Operand& b, const Operand& p) {
  const OpName name("betaincinv");
  const auto tail_at = [](const Tensors& shapes, const Tensor& v) {
    return near_beta_tail(shapes[0], shapes[1], Share::of_logit(v));
  };
  const Tensor first = in_float64(a), second = in_float64(b);
  const Tensor v = invert_tail(tail_at, {first, second}, log(first / second), in_float64(p), true);
  const Tensor x = where(is_shape(first) & is_shape(second), Share::of_logit(v).part, kNotANumber);
  return astype(x, float_result_of(a, b, p));
}

}  // namespace steppe
