// The kernels that take the items of a batch side by side, one in each lane: element e of item i is
// at e * width + i.
#pragma once

#include <cstddef>
#include <cstdint>

namespace steppe::cpu {

// Complex numbers. A kernel may read and write up to a vector beyond each plane.
struct Planes {
  std::byte* real;
  std::byte* imaginary;
};

// One pass of Stockham's FFT. It splits each transform of radix * length elements into `radix`
// transforms of `length` elements, so the next pass has `radix` times the width.
struct FourierPass {
  int radix;
  std::int64_t length, width;
  // Real and imaginary parts in turn: the `radix` roots of unity, and then for each element radix -
  // 1 twiddles.
  const void* factors;
  Planes in, out;
};

// out[k] from in[k] and one complex factor, for each k below `length`.
struct FourierSweep {
  std::int64_t length, width;
  const void* factors;
  Planes in, out;
};

inline constexpr int kLargestRadix = 31;

struct FourierKernels {
  int lanes;
  // The radix is 2, 4, 8 or odd.
  void (*pass)(const FourierPass&);
  void (*multiply)(const FourierSweep&);
  // A real signal is transformed as a complex one of half its length. This converts between the two
  // transforms:
  // (a + b) / 2 + factor * (a - b) / 2, with a = in[k] and b the conjugate of in[middle - k].
  void (*untangle)(const FourierSweep&, std::int64_t middle);
};

// In float64, aligned, and as graph/primitives/matrices.h lays them out. `width` is a multiple of
// the lanes. `a` has these rows and columns, and a solver's `b` has `sides` columns.
struct SmallMatrices {
  std::int64_t rows, columns, sides, width;
  double* a;
  double* b;
  double* out;
};

// It overwrites `a` and `b`. Svd gives NaN for a matrix that is not of full rank.
using SmallMatrixKernel = void (*)(const SmallMatrices&);

}  // namespace steppe::cpu
