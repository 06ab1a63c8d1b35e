// The part of math.h on common divisors and multiples.
#include "ops/common.h"
#include "steppe/control.h"
#include "steppe/math.h"

namespace steppe {

using namespace ops;

namespace {

ScanResult euclid_step(const Tensors& pair, const Tensors& /*unused*/) {
  // A remainder by 0 is 0, so a finished pair stays as it is.
  return {{where(equal(pair[1], 0), pair[0], pair[1]), pair[0] % pair[1]}, {}};
}

}  // namespace

Tensor gcd(const Operand& a, const Operand& b) {
  const OpName name("gcd");
  const DType dtype = common_dtype(a, b);
  if (!is_integer(dtype)) {
    fail<DTypeError>("needs integers with a common dtype, not ", a.dtype(), " and ", b.dtype());
  }
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  // Only an unsigned dtype holds the magnitude of the lowest integer.
  const auto magnitude = [&](const Operand& x) {
    return prim::broadcast(astype(abs(x.as(dtype)), integer_like(dtype, false)), shape);
  };
  // Fibonacci numbers take the most steps: 1.44 for each bit.
  const ScanOptions steps{.length = 12 * size_of(dtype) + 2};
  return astype(scan(euclid_step, {magnitude(a), magnitude(b)}, {}, steps).carry[0], dtype);
}

Tensor lcm(const Operand& a, const Operand& b) {
  const OpName name("lcm");
  const Tensor divisor = gcd(a, b);
  return floor_divide(abs(a.as(divisor.dtype())), divisor) * abs(b.as(divisor.dtype()));
}

}  // namespace steppe
