// The blocked matrix product, over the kernel for one panel of columns. Strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/simd/kernels.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {

// The right operand is cut into panels, each a few vectors wide. Packed, a panel's rows are
// adjacent, and it starts `first_column * depth` elements into the copy.
struct Panel {
  std::int64_t first_column;
  std::int64_t columns;
  // The columns, up to a whole number of vectors.
  std::int64_t width;
};

// Near-equal panels, whose number is a multiple of `groups` if there are enough vectors.
std::vector<Panel> cut_panels(const FloatKernels& kernels, std::int64_t columns, int groups);

struct Strides {
  std::int64_t row = 0;
  std::int64_t column = 1;
};

// out = addend + a * b. The columns of `addend` and `out` are adjacent.
struct MatrixProduct {
  const FloatKernels* kernels = nullptr;
  std::int64_t element_bytes = 0;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::vector<Panel> panels;
  Strides a, b, addend, out;
  // Whether b has been packed already.
  bool b_is_packed = false;

  struct Addresses {
    const std::byte* a;
    const std::byte* b;
    const std::byte* addend;
    std::byte* out;
  };

  // Computes some rows and some panels, over the first `used_depth` of the depth.
  void run(const Addresses& at, runtime::Range some_rows, runtime::Range some_panels,
           std::int64_t used_depth, std::byte* scratch) const;
  std::int64_t scratch_bytes() const;
};

}  // namespace steppe::cpu
