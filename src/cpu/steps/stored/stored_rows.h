// The left operand of a stored product, as the kernels read it.
#pragma once

#include "cpu/builder.h"
#include "cpu/simd/stored_kernels.h"

namespace steppe::cpu {

// Rows of float32, or of int8 in the lanes of the integer kernels.
class StoredRows {
 public:
  // It may emit a copy, so make it before using any other place of the step.
  StoredRows(Builder& builder, const Place& a);
  // Call it just before emitting the step.
  void use(Builder& builder);

  // Null for floats.
  const ByteKernels* integers() const { return integers_; }
  const StoredKernels& kernels() const { return *kernels_; }
  // In lanes of four bytes.
  const Shape& strides() const { return lanes_.strides(); }
  std::int64_t stride() const { return lanes_.strides().end()[-2]; }

  // The step calls this first, on its own thread.
  void prepare(const Frame& frame, Codes codes) const;
  const std::byte* lanes(const Frame& frame) const { return frame[lanes_at_]; }
  // For integers, what each row's sums start from.
  const std::int32_t* starts(const Frame& frame) const {
    return reinterpret_cast<const std::int32_t*>(frame[starts_at_]);
  }

 private:
  const ByteKernels* integers_ = nullptr;
  const StoredKernels* kernels_;
  Place bytes_, lanes_, starts_;
  Operand bytes_at_, lanes_at_, starts_at_;
  int threads_ = 1;
};

}  // namespace steppe::cpu
