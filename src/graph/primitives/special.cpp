// The special functions: element-wise primitives that compute in float64 whatever their dtype.
#include "graph/numerics/special.h"

#include <numbers>

#include "graph/prim.h"
#include "graph/primitives/elementwise_definition.h"

namespace steppe::graph {
namespace {

using elementwise::define;
using elementwise::kFloats;
using prim::apply;
using prim::full_like;
using prim::mul;
using prim::mul_or_zero;
using prim::sub;

constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;

Tensor scaled(const Tensor& x, double factor) { return mul(x, full_like(x, factor)); }

Tensor i1e_gradient(const Backward& b) {
  const Tensor& x = b.input();
  const Tensor at_zero = prim::equal(x, full_like(x, 0));
  const Tensor ratio = prim::select(at_zero, full_like(x, 0.5),
                                    prim::div(b.output, prim::select(at_zero, full_like(x, 1), x)));
  return mul_or_zero(b.cotangent,
                     sub(sub(apply(Op::I0e, {x}), mul(apply(Op::Sign, {x}), b.output)), ratio));
}

Tensor polygamma_gradient(const Backward& b) {
  if (b.operand == 0) return full_like(b.output, 0);
  const Tensor next = prim::add(b.inputs[0], full_like(b.output, 1));
  return mul_or_zero(b.cotangent, apply(Op::Polygamma, {next, b.inputs[1]}));
}

// x^(a - 1) exp(-x) / gamma(a). The select keeps 0 * log(0) from turning into NaN.
Tensor gamma_density(const Tensor& a, const Tensor& x) {
  const Tensor one = full_like(a, 1);
  const Tensor is_flat = apply(Op::And, {prim::equal(a, one), prim::equal(x, full_like(x, 0))});
  const Tensor power = mul(sub(a, one), apply(Op::Log, {prim::select(is_flat, one, x)}));
  return apply(Op::Exp, {sub(sub(power, x), apply(Op::Lgamma, {a}))});
}

Tensor gammainc_gradient(const Backward& b) {
  return mul_or_zero(b.cotangent, b.operand == 0 ? apply(Op::GammaincSlope, b.inputs)
                                                 : gamma_density(b.inputs[0], b.inputs[1]));
}

// No formula gives the second derivative in `a`. It is NaN, as throwing would also stop a gradient
// that passes this way but does not use it.
Tensor gammainc_slope_gradient(const Backward& b) {
  const Tensor& a = b.inputs[0];
  const Tensor& x = b.inputs[1];
  if (b.operand == 0)
    return mul_or_zero(b.cotangent, full_like(a, std::numeric_limits<double>::quiet_NaN()));
  const Tensor digamma = apply(Op::Polygamma, {full_like(a, 0), a});
  return mul_or_zero(b.cotangent, mul(gamma_density(a, x), sub(apply(Op::Log, {x}), digamma)));
}

}  // namespace

void define_special(PrimitiveTable& t) {
  define<Op::Erfc, kFloats>(
      t, "erfc", [](double x) { return std::erfc(x); },
      [](const Backward& b) {
        const Tensor bell = apply(Op::Exp, {prim::neg(mul(b.input(), b.input()))});
        return mul_or_zero(b.cotangent, scaled(bell, -kErfSlope));
      });
  define<Op::Erfinv, kFloats>(
      t, "erfinv", [](double x) { return numerics::erfinv(x); },
      [](const Backward& b) {
        return mul_or_zero(b.cotangent,
                           scaled(apply(Op::Exp, {mul(b.output, b.output)}), 1 / kErfSlope));
      });
  define<Op::Lgamma, kFloats>(
      t, "lgamma", [](double x) { return numerics::lgamma(x); },
      [](const Backward& b) {
        return mul_or_zero(b.cotangent, apply(Op::Polygamma, {full_like(b.output, 0), b.input()}));
      });
  define<Op::I0e, kFloats>(
      t, "i0e", [](double x) { return numerics::i0e(x); },
      [](const Backward& b) {
        return mul_or_zero(b.cotangent,
                           sub(apply(Op::I1e, b.inputs), mul(apply(Op::Sign, b.inputs), b.output)));
      });
  define<Op::I1e, kFloats>(
      t, "i1e", [](double x) { return numerics::i1e(x); }, i1e_gradient);
  define<Op::Polygamma, kFloats>(
      t, "polygamma", [](double order, double x) { return numerics::polygamma(order, x); },
      polygamma_gradient);
  define<Op::Gammainc, kFloats>(
      t, "gammainc", [](double a, double x) { return numerics::gammainc(a, x); },
      gammainc_gradient);
  define<Op::GammaincSlope, kFloats>(
      t, "gammainc_slope", [](double a, double x) { return numerics::gammainc_slope(a, x); },
      gammainc_slope_gradient);
}

}  // namespace steppe::graph
