#include "steppe/special.h"

#include "ops/common.h"
#include "steppe/math.h"

namespace steppe {

using namespace ops;

namespace {

// Half of the exponent at a time keeps the product finite wherever the result is.
Tensor unscaled_bessel(Op op, const Tensor& x) {
  const Tensor wide = widened(x);
  const Tensor growth = exp(abs(wide) * 0.5);
  return astype(prim::apply(op, {wide}) * growth * growth, float_dtype(x.dtype()));
}

}  // namespace

Tensor erfc(const Tensor& x) { return prim::apply(Op::Erfc, {as_float(x)}); }
Tensor erfinv(const Tensor& x) { return prim::apply(Op::Erfinv, {as_float(x)}); }
Tensor lgamma(const Tensor& x) { return prim::apply(Op::Lgamma, {as_float(x)}); }
Tensor digamma(const Tensor& x) { return polygamma(0, x); }

Tensor polygamma(const Operand& order, const Tensor& x) {
  const OpName name("polygamma");
  return binary(Op::Polygamma, order, x, float_dtype(x.dtype()));
}

Tensor gammainc(const Operand& a, const Operand& x) {
  const OpName name("gammainc");
  return binary(Op::Gammainc, a, x, float_dtype(common_dtype(a, x)));
}

Tensor i0(const Tensor& x) { return unscaled_bessel(Op::I0e, x); }
Tensor i1(const Tensor& x) { return unscaled_bessel(Op::I1e, x); }
Tensor i0e(const Tensor& x) { return prim::apply(Op::I0e, {as_float(x)}); }
Tensor i1e(const Tensor& x) { return prim::apply(Op::I1e, {as_float(x)}); }

}  // namespace steppe
