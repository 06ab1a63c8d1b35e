// The loops of the commonest ops on floats.
#pragma once

#include "cpu/simd/elementwise.h"

namespace steppe::cpu {
namespace {

// With AVX-512, a comparison and one masked instruction.
template <class V>
STEPPE_INLINE V mul_or_zero(V a, V b) {
  return a != 0 ? a * b : V{};
}

template <class V>
STEPPE_INLINE V div_or_zero(V a, V b) {
  return a != 0 ? a / b : V{};
}

template <class T>
TileLoop float_loop(Op op) {
  using V = Vec<T>;
  switch (op) {
    case Op::Abs: return loop_of<T, 1>([](V x) { return magnitude(x); });
    case Op::Sign:
      return loop_of<T, 1>([](V x) { return magnitude(x) > 0 ? with_sign_of(V{} + 1, x) : x; });
    case Op::Exp: return long_loop_of<T>([](V x) { return exp(x); });
    case Op::Expm1: return long_loop_of<T>([](V x) { return expm1(x); });
    case Op::Log: return long_loop_of<T>([](V x) { return log(x); });
    case Op::Log1p: return long_loop_of<T>([](V x) { return log1p(x); });
    case Op::Tanh: return long_loop_of<T>([](V x) { return tanh(x); });
    case Op::Sigmoid: return long_loop_of<T>([](V x) { return sigmoid(x); });
    case Op::Erf: return long_loop_of<T>([](V x) { return erf(x); });
    case Op::Sqrt: return loop_of<T, 1>([](V x) { return square_root(x); });
    case Op::Floor: return loop_of<T, 1>([](V x) { return round_down(x); });
    case Op::Round: return loop_of<T, 1>([](V x) { return round_to_even(x); });
    case Op::Div: return loop_of<T, 2>([](V a, V b) { return a / b; });
    case Op::MulOrZero: return loop_of<T, 2>([](V a, V b) { return mul_or_zero(a, b); });
    case Op::DivOrZero: return loop_of<T, 2>([](V a, V b) { return div_or_zero(a, b); });
    case Op::MulAbsorbing:
      return loop_of<T, 2>([](V a, V b) { return b != 0 ? mul_or_zero(a, b) : V{}; });
    default: break;
  }
  if (const TileLoop loop = ring_loop<T>(op)) return loop;
  return choice_loop<T>(op);
}

}  // namespace
}  // namespace steppe::cpu
