// The activations of nn.h. Each keeps the branch that it does not take finite, as an infinity
// there would turn the gradient into NaN.
#include <cmath>
#include <numbers>

#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/reduction.h"
#include "steppe/tape.h"

namespace steppe::nn {

using namespace ops;

namespace {

// Logits whose largest is 0, in at least float32.
Tensor shifted(const Tensor& x, const Axes& axes) {
  Tensor wide = widened(x);
  return x.size() == 0 ? wide : wide - stop_gradient(max(wide, axes, true));
}

// Flat at both bounds themselves, like relu at 0.
Tensor saturate(const Tensor& x, int low, int high) {
  return where(less_equal(x, low), low, where(greater_equal(x, high), high, x));
}

}  // namespace

Tensor relu(const Tensor& x) {
  const Tensor zero = prim::full_like(x, 0);
  return prim::select(prim::apply(Op::LessEqual, {x, zero}), zero, x);
}

Tensor relu6(const Tensor& x) { return saturate(x, 0, 6); }

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return where(less(x, 0), x * negative_slope, x);
}

Tensor elu(const Tensor& x, double alpha) {
  const Tensor above = greater(x, 0);
  return where(above, x, alpha * expm1(where(above, 0, x)));
}

Tensor celu(const Tensor& x, double alpha) {
  const Tensor above = greater(x, 0);
  return where(above, x, alpha * expm1(where(above, 0, x) / alpha));
}

Tensor selu(const Tensor& x) { return 1.0507009873554805 * elu(x, 1.6732632423543772); }

Tensor gelu(const Tensor& x, bool approximate) {
  const Tensor v = widened(x);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel in the left tail.
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Tensor share = approximate ? sigmoid(v * (kSlope + kSlope * 0.044715 * square(v)))
                                   : 0.5 + 0.5 * erf(v * (1 / std::numbers::sqrt2));
  return astype(v * share, float_dtype(x.dtype()));
}

Tensor sigmoid(const Tensor& x) { return prim::apply(Op::Sigmoid, {as_float(x)}); }

Tensor log_sigmoid(const Tensor& x) { return -softplus(-as_float(x)); }

Tensor hard_sigmoid(const Tensor& x) { return relu6(as_float(x) + 3) / 6; }

Tensor sparse_sigmoid(const Tensor& x) { return 0.5 * saturate(as_float(x) + 1, 0, 2); }

Tensor silu(const Tensor& x) { return x * sigmoid(x); }

Tensor hard_silu(const Tensor& x) { return x * hard_sigmoid(x); }

Tensor mish(const Tensor& x) { return x * tanh(softplus(x)); }

Tensor softplus(const Tensor& x) {
  // `where`, unlike max and abs, gives the right derivatives of every order at 0.
  const Tensor v = as_float(x);
  const Tensor above = greater(v, 0);
  return where(above, v, 0) + log1p(exp(where(above, -v, v)));
}

Tensor sparse_plus(const Tensor& x) {
  const Tensor v = as_float(x);
  return where(greater_equal(v, 1), v, 0.25 * square(saturate(v + 1, 0, 2)));
}

Tensor squareplus(const Tensor& x, double b) {
  const Tensor v = as_float(x);
  return 0.5 * (v + sqrt(square(v) + b));
}

Tensor softsign(const Tensor& x) { return x / (1 + abs(as_float(x))); }

Tensor hard_tanh(const Tensor& x) { return where(less(x, -1), -1, where(greater(x, 1), 1, x)); }

Tensor tanh_shrink(const Tensor& x) { return x - tanh(x); }

Tensor soft_shrink(const Tensor& x, double threshold) {
  const Tensor v = as_float(x);
  return where(less_equal(abs(v), threshold), 0, v - sign(v) * threshold);
}

Tensor hard_shrink(const Tensor& x, double threshold) {
  return where(less_equal(abs(x), threshold), 0, x);
}

Tensor threshold(const Tensor& x, double limit, double value) {
  return where(less_equal(x, limit), value, x);
}

Tensor glu(const Tensor& x, int axis) {
  const OpName name("glu");
  const Tensors halves = split(x, 2, axis);
  return halves[0] * sigmoid(halves[1]);
}

Tensor softmax(const Tensor& x, const Axes& axes) {
  const OpName name("softmax");
  const Tensor weights = exp(shifted(x, axes));
  return astype(weights / sum(weights, axes, true), float_dtype(x.dtype()));
}

Tensor log_softmax(const Tensor& x, const Axes& axes) {
  const OpName name("log_softmax");
  const Tensor logits = shifted(x, axes);
  return astype(logits - log(sum(exp(logits), axes, true)), float_dtype(x.dtype()));
}

Tensor sparsemax(const Tensor& x, int axis) {
  const OpName name("sparsemax");
  axis = resolve_axis(axis, x.rank());
  const Tensor logits = shifted(x, axis);
  const Tensor sorted = flip(sort(logits, axis), axis);
  const Tensor place = along_axis(prim::iota(logits.dtype(), x.shape()[axis]), axis, x.rank()) + 1;
  const Tensor support = greater(1 + place * sorted, cumsum(sorted, axis));
  const Tensor level =
      (sum(where(support, sorted, 0), axis, true) - 1) / sum(support, axis, true, logits.dtype());
  return astype(relu(logits - level), float_dtype(x.dtype()));
}

}  // namespace steppe::nn
