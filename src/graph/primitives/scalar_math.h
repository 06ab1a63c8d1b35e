// Scalar arithmetic with NumPy's results where C++ has none or others.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace steppe::graph::scalar {

// Integers compute modulo 2^64, where overflow is defined, and wrap when they are stored.
template <class T>
auto ring(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(x);
  } else {
    return x;
  }
}

template <class T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <class T>
T abs(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::fabs(x);
  return is_negative(x) ? static_cast<T>(-ring(x)) : x;
}

template <class T>
T sign(T x) {
  if (is_negative(x)) return static_cast<T>(-1);
  return x > 0 ? T{1} : x;
}

template <class T>
T max(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

template <class T>
T min(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

template <class T>
T mod(T a, T b) {
  T remainder = 0;
  if constexpr (std::is_floating_point_v<T>) {
    remainder = std::fmod(a, b);
    if (remainder == 0) return std::copysign(T{0}, b);
  } else if (b != 0 && abs(b) != 1) {
    remainder = static_cast<T>(a % b);
  }
  const bool crosses_zero = remainder != 0 && is_negative(remainder) != is_negative(b);
  return crosses_zero ? static_cast<T>(remainder + b) : remainder;
}

template <class T>
T floor_div(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b == 0) return a / b;
    const T remainder = std::fmod(a, b);
    const T quotient = std::nearbyint((a - remainder) / b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? quotient - 1 : quotient;
  } else {
    if (b == 0 || abs(b) == 1) return static_cast<T>(ring(a) * ring(b));
    return static_cast<T>(a / b - (a % b != 0 && is_negative(a) != is_negative(b) ? 1 : 0));
  }
}

// An integer to a negative power is rounded towards zero.
template <class T>
T pow(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    if (is_negative(exponent) && abs(base) != 1) return 0;
    std::uint64_t result = 1;
    std::uint64_t square = ring(base);
    for (std::uint64_t bits = ring(exponent); bits != 0; bits >>= 1, square *= square) {
      if ((bits & 1) != 0) result *= square;
    }
    return static_cast<T>(result);
  }
}

template <class T>
T sigmoid(T x) {
  const T small = std::exp(-std::fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class T>
T shift_left(T x, T count) {
  return ring(count) < 8 * sizeof(T) ? static_cast<T>(ring(x) << count) : T{0};
}

template <class T>
T shift_right(T x, T count) {
  if (ring(count) < 8 * sizeof(T)) return static_cast<T>(x >> count);
  return static_cast<T>(is_negative(x) ? -1 : 0);
}

template <class T>
T invert(T x) {
  if constexpr (std::is_same_v<T, bool>) {
    return !x;
  } else {
    return static_cast<T>(~x);
  }
}

}  // namespace steppe::graph::scalar
