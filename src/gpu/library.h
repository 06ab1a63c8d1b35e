// The work that a GPU's libraries may take over from steppe's own kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "steppe/dtype.h"

namespace steppe::gpu {

struct Address;

// Stored by rows, or by columns if it is transposed. Strides count elements.
struct MatrixLayout {
  bool is_transposed = false;
  std::int64_t leading = 0;
  std::int64_t batch_stride = 0;
  // A power of two that divides the address of its first element.
  std::int64_t alignment = 0;
};

// cuBLAS cannot be told a bias's alignment, and may choose a kernel that reads so many bytes at
// once.
inline constexpr std::int64_t kBiasAlignment = 16;

// c = a b + addend, for `batch` matrices of (m, k) and (k, n). c and the addend are by rows, and
// may be the same. An addend with no strides is a bias: one row, which is added to all. The call's
// operands are a, b, c and the addend.
struct LibraryProduct {
  // 16-bit floats are summed in float32, and give either that or their own dtype.
  DType dtype = DType::Float32, result_dtype = DType::Float32;
  std::int64_t batch = 1, m = 0, n = 0, k = 0;
  MatrixLayout a, b, c;
  std::optional<MatrixLayout> addend;
};

// Work for which a library has chosen its kernels. Equal operands give equal bits.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;
  // As a call of the driver's, on Queue::Compute.
  virtual void queue(std::span<const Address> operands) const = 0;
};

// Null where the library refuses the work.
using PlannedCall = std::shared_ptr<const LibraryCall>;

}  // namespace steppe::gpu
