// The loops of integers and bools. Division, powers and shifts have loops only from 32 bits up.
#include "cpu/simd/elementwise.h"
#include "cpu/simd/families.h"
#include "cpu/simd/random_bits.h"
#include "cpu/simd/visit.h"
#include "cpu/simd/windows.h"

namespace steppe::cpu {
namespace {

template <class V>
using Unsigned = Vec<std::make_unsigned_t<Element<V>>>;

// Arithmetic on this wraps.
template <class V>
STEPPE_INLINE Unsigned<V> wrapping(V x) {
  return bits_as<Unsigned<V>>(x);
}

template <class V>
STEPPE_INLINE Mask<V> is_negative(V x) {
  return std::is_signed_v<Element<V>> ? bits_as<Mask<V>>(x) < 0 : Mask<V>{};
}

// Rounded towards zero. No processor divides vectors of integers, but float64 does it exactly.
template <class V, class T = Element<V>>
STEPPE_INLINE V quotient_of(V a, V b) {
  if constexpr (sizeof(T) == 4) {
    // The compiler vectorises this, and GCC 12 crashes on the same with vectors.
    T above[kLanes<T>], below[kLanes<T>];
    store(above, a);
    store(below, b);
#pragma GCC unroll 1
    for (int i = 0; i < kLanes<T>; ++i)
      above[i] = static_cast<T>(static_cast<double>(above[i]) / below[i]);
    return load(above);
  } else {
    if (any_lane((wrapping(a | b) >> 51) != 0)) return a / b;
    const V marker = bits_as<V>(splat(kRounder<double>));
    const auto real = [&](V x) { return bits_as<Vec<double>>(x + marker) - kRounder<double>; };
    return bits_as<V>(round_down(real(a) / real(b)) + kRounder<double>) - marker;
  }
}

// The quotient and the remainder are both 0 where b is 0.
template <bool kRemainder, class V>
STEPPE_INLINE V floor_divide(V a, V b) {
  const Mask<V> is_trivial = (b == 0) | (is_negative(b) & (~b == 0));
  const V divisor = is_trivial ? V{} + 1 : b, quotient = quotient_of(a, divisor);
  const V rest = a - quotient * divisor;
  const V crosses = bits_as<V>((rest != 0) & is_negative(rest ^ divisor));
  if constexpr (kRemainder) return rest + (crosses & divisor);
  return is_trivial ? bits_as<V>(-wrapping(a)) & b : quotient + crosses;
}

// A negative power is rounded towards zero.
template <class V>
STEPPE_INLINE V power(V base, V exponent) {
  Unsigned<V> result = Unsigned<V>{} + 1, square = wrapping(base);
  for (auto bits = wrapping(is_negative(exponent) ? exponent & 1 : exponent); any_lane(bits != 0);
       bits >>= 1, square *= square) {
    result = (bits & 1) != 0 ? result * square : result;
  }
  return (is_negative(exponent) & (base != 1) & (~base != 0)) ? V{} : bits_as<V>(result);
}

template <class T>
TileLoop bitwise_loop(Op op) {
  using V = Vec<T>;
  switch (op) {
    case Op::Not: return loop_of<T, 1>([](V x) { return ~x; });
    case Op::And: return loop_of<T, 2>([](V a, V b) { return a & b; });
    case Op::Or: return loop_of<T, 2>([](V a, V b) { return a | b; });
    case Op::Xor: return loop_of<T, 2>([](V a, V b) { return a ^ b; });
    default: return nullptr;
  }
}

template <class T>
TileLoop wide_integer_loop(Op op) {
  using V = Vec<T>;
  constexpr int kLast = 8 * sizeof(T) - 1;
  switch (op) {
    case Op::FloorDiv:
      return compact_loop_of<T, 2>([](V a, V b) { return floor_divide<false>(a, b); });
    case Op::Mod: return compact_loop_of<T, 2>([](V a, V b) { return floor_divide<true>(a, b); });
    case Op::Pow: return compact_loop_of<T, 2>([](V x, V n) { return power(x, n); });
    case Op::ShiftLeft:
      return loop_of<T, 2>([](V x, V n) {
        return wrapping(n) <= kLast ? bits_as<V>(wrapping(x) << wrapping(n & kLast)) : V{};
      });
    case Op::ShiftRight:
      return loop_of<T, 2>([](V x, V n) {
        return wrapping(n) <= kLast ? x >> (n & kLast) : bits_as<V>(is_negative(x));
      });
    default: return nullptr;
  }
}

template <class T>
TileLoop loop_for(Op op) {
  using V = Vec<T>;
  using Bits = std::make_unsigned_t<T>;
  // A signed dtype shares the loops that do not look at signs.
  if (op == Op::Equal || op == Op::NotEqual || op == Op::Select) return choice_loop<Bits>(op);
  if (op == Op::Abs)
    return loop_of<T, 1>([](V x) { return is_negative(x) ? bits_as<V>(-wrapping(x)) : x; });
  if (op == Op::Sign)
    return loop_of<T, 1>([](V x) { return bits_as<V>(is_negative(x) | ((x != 0) & 1)); });
  if (const TileLoop loop = ring_loop<Bits>(op)) return loop;
  if (const TileLoop loop = bitwise_loop<Bits>(op)) return loop;
  if constexpr (sizeof(T) >= 4) {
    if (const TileLoop loop = wide_integer_loop<T>(op)) return loop;
  }
  return order_loop<T>(op);
}

TileLoop bool_loop(Op op) {
  using T = std::uint8_t;
  if (op == Op::Not) return loop_of<T, 1>([](Vec<T> x) { return x ^ 1; });
  return loop_for<T>(op == Op::Add ? Op::Or : op == Op::Mul ? Op::And : op);
}

// Only `a` may have a column stride of 0.
template <class T>
void sum_integer_products(const ProductSum& p) {
  p.a.column_stride == 0 ? sum_rows<T, true, false>(p) : sum_rows<T, false, false>(p);
}

}  // namespace

TileLoop STEPPE_SET::integer_loop(Op op, DType dtype) {
  if (op == Op::RandomBits) return random_bits;
  return dtype == DType::Bool ? bool_loop(op)
                              : visit_integer(dtype, [op]<class T>(T) { return loop_for<T>(op); });
}

ProductSumKernel STEPPE_SET::integer_product_sum(int64_t element_bytes) {
  return element_bytes == 4 ? sum_integer_products<std::uint32_t>
                            : sum_integer_products<std::uint64_t>;
}

}  // namespace steppe::cpu
