// CUDA's mathematical functions, by the host's. Its fast approximations are exact here.
#pragma once

#include "intrinsics.h"

#define UNARY(name)                                                \
  INLINE float name##f(float x) { return __builtin_##name##f(x); } \
  INLINE float name(float x) { return __builtin_##name##f(x); }    \
  INLINE double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                           \
  INLINE float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
  INLINE float name(float x, float y) { return __builtin_##name##f(x, y); }    \
  INLINE double name(double x, double y) { return __builtin_##name(x, y); }
// clang-format off
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(sqrt)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(tanh) UNARY(erf) UNARY(erfc) UNARY(lgamma)
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(round) UNARY(trunc)
BINARY(pow) BINARY(atan2) BINARY(fmod) BINARY(copysign) BINARY(fmax) BINARY(fmin)
#undef UNARY
#undef BINARY

INLINE float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
// clang-format on
INLINE float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
INLINE double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
INLINE float rsqrtf(float x) { return 1 / sqrt(x); }
INLINE float rsqrt(float x) { return 1 / sqrt(x); }
INLINE double rsqrt(double x) { return 1 / sqrt(x); }
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define isfinite(x) __builtin_isfinite(x)

template <class A, class B>
INLINE auto min(A a, B b) {
  return b < a || a != a ? b : a;
}
template <class A, class B>
INLINE auto max(A a, B b) {
  return b > a || a != a ? b : a;
}
template <class T>
INLINE T abs(T x) {
  return x <= 0 ? 0 - x : x;
}

#define __expf(x) expf(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __fmaf_rn(x, y, z) fmaf(x, y, z)
#define __fdividef(x, y) ((float)(x) / (float)(y))
#define __frcp_rn(x) (1 / (float)(x))

#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))

#define __popc(x) __builtin_popcount(x)
#define __ffs(x) __builtin_ffs(x)
INLINE int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
INLINE unsigned __umulhi(unsigned x, unsigned y) { return 1ULL * x * y >> 32; }
INLINE unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return static_cast<unsigned __int128>(x) * y >> 64;
}
INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return (1ULL * high << 32 | low) << by % 32 >> 32;
}
