// The matrix products that a vendor's BLAS may take over from steppe's own kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "steppe/dtype.h"

namespace steppe::gpu {

struct Address;

// A batch of matrices, each row-major, or column-major if transposed. `leading` is the leading
// dimension. Strides count elements.
struct MatrixLayout {
  bool is_transposed = false;
  std::int64_t leading = 0;
  std::int64_t batch_stride = 0;
  // A power of two that divides the address of its first element.
  std::int64_t alignment = 0;
};

// cuBLAS cannot be told a bias's alignment, and may choose a kernel that reads this many bytes at
// once.
inline constexpr std::int64_t kBiasAlignment = 16;

// c = a b + addend, for `batch` matrices of shapes (m, k) and (k, n). c and the addend are
// row-major, and may be the same memory. An addend whose strides are 0 is a bias: one row that is
// added to every row. The call's operands are a, b, c and the addend.
struct LibraryProduct {
  // 16-bit floats are accumulated in float32. Their result is float32 or their own dtype.
  DType dtype = DType::Float32, result_dtype = DType::Float32;
  std::int64_t batch = 1, m = 0, n = 0, k = 0;
  MatrixLayout a, b, c;
  std::optional<MatrixLayout> addend;
};

// A product for which the library has chosen its kernels. Equal operands give equal bits.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;
  // Queues the product on Queue::Compute.
  virtual void queue(std::span<const Address> operands) const = 0;
};

// Null if the library refuses the product.
using PlannedCall = std::shared_ptr<const LibraryCall>;

}  // namespace steppe::gpu
