// Loops of two arithmetic ops: outer(inner(a, b), c), or outer(c, inner(a, b)).
#pragma once

#include "cpu/simd/arithmetic.h"

namespace steppe::cpu {
namespace {

template <class T, class Inner>
TileLoop pair_around(Inner, Op outer, bool inner_is_right) {
  using V = Vec<T>;
  switch (outer) {
    case Op::Add: return loop_of<T, 3>([](V a, V b, V c) { return Inner{}(a, b) + c; });
    case Op::Mul: return loop_of<T, 3>([](V a, V b, V c) { return Inner{}(a, b) * c; });
    case Op::Sub:
      return inner_is_right ? loop_of<T, 3>([](V a, V b, V c) { return c - Inner{}(a, b); })
                            : loop_of<T, 3>([](V a, V b, V c) { return Inner{}(a, b) - c; });
    case Op::Div:
      return inner_is_right ? loop_of<T, 3>([](V a, V b, V c) { return c / Inner{}(a, b); })
                            : loop_of<T, 3>([](V a, V b, V c) { return Inner{}(a, b) / c; });
    case Op::MulOrZero:
      return inner_is_right
                 ? loop_of<T, 3>([](V a, V b, V c) { return mul_or_zero(c, Inner{}(a, b)); })
                 : loop_of<T, 3>([](V a, V b, V c) { return mul_or_zero(Inner{}(a, b), c); });
    case Op::DivOrZero:
      return inner_is_right
                 ? loop_of<T, 3>([](V a, V b, V c) { return div_or_zero(c, Inner{}(a, b)); })
                 : loop_of<T, 3>([](V a, V b, V c) { return div_or_zero(Inner{}(a, b), c); });
    default: return nullptr;
  }
}

template <class T>
TileLoop pair_of(Op inner, Op outer, bool inner_is_right) {
  using V = Vec<T>;
  switch (inner) {
    case Op::Add: return pair_around<T>([](V a, V b) { return a + b; }, outer, inner_is_right);
    case Op::Sub: return pair_around<T>([](V a, V b) { return a - b; }, outer, inner_is_right);
    // The product is rounded. As a fused multiply-add, x * x - x * x would depend on how a program
    // was compiled.
    case Op::Mul:
      return pair_around<T>([](V a, V b) { return rounded(a * b); }, outer, inner_is_right);
    case Op::MulOrZero:
      return pair_around<T>([](V a, V b) { return rounded(mul_or_zero(a, b)); }, outer,
                            inner_is_right);
    default: return nullptr;
  }
}

inline TileLoop pair_loop(Op inner, Op outer, bool inner_is_right, DType dtype) {
  if (dtype == DType::Float32) return pair_of<float>(inner, outer, inner_is_right);
  return dtype == DType::Float64 ? pair_of<double>(inner, outer, inner_is_right) : nullptr;
}

}  // namespace
}  // namespace steppe::cpu
