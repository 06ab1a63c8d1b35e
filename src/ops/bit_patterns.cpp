// The part of math.h that works on how numbers are stored. Integer ops do it, as they see the
// denormals and signed zeros that floating-point ones may not.
#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

namespace {

Tensor signed_bits(const Tensor& x) { return prim::bitcast(x, integer_like(x.dtype(), true)); }

// The signed integer that has only the top bit set.
std::int64_t top_bit(DType dtype) {
  return std::numeric_limits<std::int64_t>::min() >> (64 - 8 * size_of(dtype));
}

// Numbers the floats in order, with 0 for both zeros.
Tensor float_ordinal(const Tensor& x) {
  const Tensor bits = signed_bits(x);
  return where(less(bits, 0), -(bits & ~top_bit(x.dtype())), bits);
}

}  // namespace

Tensor view(const Tensor& x, DType dtype) {
  const OpName name("view");
  if (x.dtype() == dtype) return unchanged(x);
  if (x.dtype() == DType::Bool) return view(astype(x, DType::UInt8), dtype);
  if (dtype == DType::Bool) return astype(view(x, DType::UInt8), dtype);
  const std::int64_t from = size_of(x.dtype());
  const std::int64_t to = size_of(dtype);
  if (from == to) return prim::bitcast(x, dtype);
  if (x.rank() == 0 || x.shape().back() * from % to != 0) {
    fail<ShapeError>("the last axis of ", x.spec(), " does not hold a whole number of ", dtype);
  }
  const Shape shape = with_length(x.shape(), x.rank() - 1, x.shape().back() * from / to);
  const Tensor words = prim::bitcast(x, integer_like(x.dtype(), false));
  const DType word = integer_like(dtype, false);
  if (from > to) {
    const Tensor shifts = prim::iota(words.dtype(), from / to) * (8 * to);
    const Tensor pieces = astype(right_shift(expand_dims(words, {-1}), shifts), word);
    return prim::bitcast(prim::reshape(pieces, shape), dtype);
  }
  const Tensor pieces = astype(reshape(words, joined(shape, {to / from})), word);
  const Tensor shifts = prim::iota(word, to / from) * (8 * from);
  return prim::bitcast(sum(left_shift(pieces, shifts), -1, false, word), dtype);
}

Tensor signbit(const Tensor& x) { return less(is_float(x.dtype()) ? signed_bits(x) : x, 0); }

Tensor copysign(const Operand& magnitude, const Operand& sign) {
  const OpName name("copysign");
  const DType dtype = float_result(magnitude, sign);
  const Tensor x = magnitude.as(dtype);
  return where(signbit(x) ^ signbit(sign.as(dtype)), -x, x);
}

Tensor nextafter(const Operand& from, const Operand& towards) {
  const OpName name("nextafter");
  const DType dtype = float_result(from, towards);
  const Tensor start = from.as(dtype);
  const Tensor goal = towards.as(dtype);
  const Tensor here = float_ordinal(start);
  const Tensor there = float_ordinal(goal);
  const Tensor next = where(less(here, there), here + 1, here - 1);
  Tensor bits = where(less(minimum(here, next), 0), -next | top_bit(dtype), next);
  bits = where(equal(here, there) | isnan(goal), signed_bits(goal), bits);
  return prim::bitcast(where(isnan(start), signed_bits(start), bits), dtype);
}

Tensor ldexp(const Tensor& x, const Tensor& exponent) {
  const OpName name("ldexp");
  if (is_float(exponent.dtype())) {
    fail<DTypeError>("the exponent must be an integer, not ", exponent.dtype());
  }
  const Tensor wide = widened(x);
  // Beyond the limit every result is 0 or infinite. Within it, a third is a finite power.
  const int limit = wide.dtype() == DType::Float64 ? 2200 : 300;
  const Tensor total = clip(astype(exponent, wide.dtype()), -limit, limit);
  const Tensor third = trunc(total / 3);
  const Tensor factor = exp2(third);
  return astype(wide * factor * factor * exp2(total - 2 * third), float_dtype(x.dtype()));
}

}  // namespace steppe
