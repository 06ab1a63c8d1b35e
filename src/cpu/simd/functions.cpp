// The loops of the longer functions of floats.
#include "cpu/simd/circular.h"
#include "cpu/simd/elementwise.h"
#include "cpu/simd/families.h"
#include "cpu/simd/special.h"

namespace steppe::cpu {
namespace {

template <class T>
TileLoop either_float_loop(Op op) {
  using V = Vec<T>;
  switch (op) {
    case Op::Sin: return long_loop_of<T>([](V x) { return shifted_sine<0>(x); });
    case Op::Cos: return long_loop_of<T>([](V x) { return shifted_sine<1>(x); });
    case Op::Erfc: return compact_loop_of<T, 1>([](V x) { return erfc(x); });
    case Op::Erfinv: return long_loop_of<T>([](V x) { return erfinv(x); });
    case Op::Atan2: return compact_loop_of<T, 2>([](V y, V x) { return atan2(y, x); });
    case Op::Pow: return compact_loop_of<T, 2>([](V x, V y) { return pow(x, y); });
    case Op::Mod: return compact_loop_of<T, 2>([](V a, V b) { return mod(a, b); });
    case Op::FloorDiv: return compact_loop_of<T, 2>([](V a, V b) { return floor_div(a, b); });
    default: return nullptr;
  }
}

TileLoop double_loop(Op op) {
  using T = double;
  using V = Doubles;
  switch (op) {
    case Op::Lgamma: return compact_loop_of<T, 1>([](V x) { return lgamma(x); });
    case Op::I0e: return compact_loop_of<T, 1>([](V x) { return scaled_bessel<0>(x); });
    case Op::I1e: return compact_loop_of<T, 1>([](V x) { return scaled_bessel<1>(x); });
    case Op::Polygamma: return compact_loop_of<T, 2>([](V n, V x) { return polygamma(n, x); });
    case Op::Gammainc: return compact_loop_of<T, 2>([](V a, V x) { return gammainc<false>(a, x); });
    case Op::GammaincSlope:
      return compact_loop_of<T, 2>([](V a, V x) { return gammainc<true>(a, x); });
    default: return either_float_loop<T>(op);
  }
}

}  // namespace

TileLoop STEPPE_SET::function_loop(Op op, DType dtype) {
  return dtype == DType::Float32 ? either_float_loop<float>(op) : double_loop(op);
}

}  // namespace steppe::cpu
