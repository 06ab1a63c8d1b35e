// The passes of the fast Fourier transform, with vectors along the width.
#include "cpu/simd/families.h"
#include "cpu/simd/vector.h"

namespace steppe::cpu {
namespace {

template <class T>
struct Complex {
  Vec<T> real, imaginary;

  static STEPPE_INLINE Complex at(const Planes& planes, int64_t i) {
    return {load(reinterpret_cast<const T*>(planes.real) + i),
            load(reinterpret_cast<const T*>(planes.imaginary) + i)};
  }
  STEPPE_INLINE void put(const Planes& planes, int64_t i) const {
    store(reinterpret_cast<T*>(planes.real) + i, real);
    store(reinterpret_cast<T*>(planes.imaginary) + i, imaginary);
  }

  STEPPE_INLINE Complex operator+(Complex z) const {
    return {real + z.real, imaginary + z.imaginary};
  }
  STEPPE_INLINE Complex operator-(Complex z) const {
    return {real - z.real, imaginary - z.imaginary};
  }
  STEPPE_INLINE Complex operator*(T x) const { return {real * x, imaginary * x}; }
  STEPPE_INLINE Complex times(const T* z) const {
    return {real * z[0] - imaginary * z[1], real * z[1] + imaginary * z[0]};
  }
  // Times -i.
  STEPPE_INLINE Complex turned() const { return {imaginary, -real}; }
};

// Calls fn with the start of each vector of a row. One that is shorter than a vector spills into
// the rows after it, so rows must be written in order.
template <class T, class Fn>
STEPPE_INLINE void across(int64_t width, Fn fn) {
  const int64_t last = width > kLanes<T> ? width - kLanes<T> : 0;
  for (int64_t i = 0; i < width; i += kLanes<T>) fn(smaller(i, last));
}

// The transform of x[0], x[kStep], ..., for a power of two up to 8.
template <int kRadix, int kStep, class T>
STEPPE_INLINE void even_butterfly(const Complex<T>* x, Complex<T>* y) {
  if constexpr (kRadix == 1) {
    *y = *x;
  } else {
    constexpr int kHalf = kRadix / 2;
    even_butterfly<kHalf, 2 * kStep>(x, y);
    even_butterfly<kHalf, 2 * kStep>(x + kStep, y + kHalf);
#pragma GCC unroll 4
    for (int k = 0; k < kHalf; ++k) {
      const int eighths = 8 * k / kRadix;
      Complex<T> odd = eighths >= 2 ? y[k + kHalf].turned() : y[k + kHalf];
      if (eighths % 2 != 0) odd = (odd + odd.turned()) * static_cast<T>(0.7071067811865476);
      y[k + kHalf] = y[k] - odd;
      y[k] = y[k] + odd;
    }
  }
}

// Elements j and radix - j are multiplied by conjugate roots, and so are results k and radix - k.
// Using both symmetries leaves a quarter of the multiplications.
template <class T>
STEPPE_INLINE void odd_butterfly(int radix, const T* roots, Complex<T>* x, Complex<T>* y) {
  y[0] = x[0];
#pragma GCC unroll 2
  for (int j = 1; 2 * j < radix; ++j) {
    const Complex<T> sum = x[j] + x[radix - j];
    x[radix - j] = x[j] - x[radix - j];
    x[j] = sum;
    y[0] = y[0] + sum;
  }
#pragma GCC unroll 2
  for (int k = 1; 2 * k < radix; ++k) {
    Complex<T> even = x[0], odd{};
    int turn = 0;
#pragma GCC unroll 2
    for (int j = 1; 2 * j < radix; ++j) {
      turn += turn + k < radix ? k : k - radix;
      even = even + x[j] * roots[2 * turn];
      odd = odd + x[radix - j] * roots[2 * turn + 1];
    }
    y[k] = even - odd.turned();
    y[radix - k] = even + odd.turned();
  }
}

// A kRadix of 0 stands for any odd one.
template <class T, int kRadix>
__attribute__((flatten)) void pass_of_radix(const FourierPass& given) {
  const FourierPass p = given;
  const int radix = kRadix != 0 ? kRadix : p.radix;
  const T* const roots = static_cast<const T*>(p.factors);
  for (int64_t i = 0; i < p.length; ++i) {
    const T* const twiddles = roots + 2 * (radix + i * (radix - 1));
    across<T>(p.width, [&](int64_t column) {
      constexpr int kRoom = kRadix != 0 ? kRadix : kLargestRadix;
      Complex<T> x[kRoom], y[kRoom];
      x[0] = Complex<T>::at(p.in, i * p.width + column);
#pragma GCC unroll 8
      for (int j = 1; j < radix; ++j)
        x[j] = Complex<T>::at(p.in, (i + j * p.length) * p.width + column);
      if constexpr (kRoom % 2 == 0) {
        even_butterfly<kRadix, 1>(x, y);
      } else {
        odd_butterfly(radix, roots, x, y);
      }
      y[0].put(p.out, i * radix * p.width + column);
#pragma GCC unroll 8
      for (int k = 1; k < radix; ++k)
        (i == 0 ? y[k] : y[k].times(twiddles + 2 * (k - 1)))
            .put(p.out, (i * radix + k) * p.width + column);
    });
  }
}

template <class T>
void pass(const FourierPass& p) {
  switch (p.radix) {
    case 2: return pass_of_radix<T, 2>(p);
    case 3: return pass_of_radix<T, 3>(p);
    case 4: return pass_of_radix<T, 4>(p);
    case 5: return pass_of_radix<T, 5>(p);
    case 8: return pass_of_radix<T, 8>(p);
    default: return pass_of_radix<T, 0>(p);
  }
}

template <class T, class Fn>
STEPPE_INLINE void sweep(const FourierSweep& s, Fn fn) {
  for (int64_t k = 0; k < s.length; ++k) {
    across<T>(s.width, [&](int64_t column) {
      const int64_t at = k * s.width + column;
      fn(Complex<T>::at(s.in, at), static_cast<const T*>(s.factors) + 2 * k, k, column)
          .put(s.out, at);
    });
  }
}

template <class T>
__attribute__((flatten)) void multiply(const FourierSweep& given) {
  const FourierSweep s = given;
  sweep<T>(s, [](Complex<T> z, const T* factor, int64_t, int64_t) { return z.times(factor); });
}

template <class T>
__attribute__((flatten)) void untangle(const FourierSweep& given, int64_t middle) {
  const FourierSweep s = given;
  sweep<T>(s, [&](Complex<T> a, const T* factor, int64_t k, int64_t column) {
    Complex<T> b = Complex<T>::at(s.in, (middle - k) * s.width + column);
    b.imaginary = -b.imaginary;
    return ((a + b) + (a - b).times(factor)) * T{0.5};
  });
}

template <class T>
constexpr FourierKernels kFourier = {kLanes<T>, pass<T>, multiply<T>, untangle<T>};

}  // namespace

const FourierKernels* STEPPE_SET::fourier_kernels(DType dtype) {
  return dtype == DType::Float32 ? &kFourier<float> : &kFourier<double>;
}

}  // namespace steppe::cpu
