#include "cpu/steps/stored/stored_rows.h"

#include "cpu/loops.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/matrix_place.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {
namespace {

Place with_adjacent_columns(Builder& builder, const Place& matrix) {
  const bool fits = matrix.kind == Place::Kind::Memory && strides_of(matrix).column == 1;
  return fits ? matrix : copy_of(builder, matrix);
}

}  // namespace

StoredRows::StoredRows(Builder& builder, const Place& a) : kernels_(cpu::kernels().stored) {
  if (a.dtype != DType::Int8) {
    lanes_ = with_adjacent_columns(builder, as_dtype(builder, a, DType::Float32));
    return;
  }
  integers_ = cpu::kernels().bytes_by_dot_product;
  if (integers_ == nullptr) integers_ = cpu::kernels().bytes;
  kernels_ = &integers_->stored;
  bytes_ = with_adjacent_columns(builder, a);
  // A row stride of an odd number of cache lines avoids conflict misses.
  const std::int64_t grains = (columns_of(a) + Patch::kDepthGrain - 1) / Patch::kDepthGrain | 1;
  lanes_ = builder.allocate(
      {DType::Int32, {rows_of(a), grains * Patch::kDepthGrain / integers_->depth_per_lane}});
  starts_ = builder.allocate({DType::Int32, {rows_of(a)}});
  threads_ =
      builder.parts_for(static_cast<double>(a.spec().bytes()) / system::rates().copied_bytes());
}

void StoredRows::use(Builder& builder) {
  lanes_at_ = builder.use(lanes_);
  if (integers_ == nullptr) return;
  bytes_at_ = builder.use(bytes_);
  starts_at_ = builder.use(starts_);
}

void StoredRows::prepare(const Frame& frame, Codes codes) const {
  if (integers_ == nullptr) return;
  const auto* const from = reinterpret_cast<const std::int8_t*>(frame[bytes_at_]);
  auto* const to = reinterpret_cast<std::int32_t*>(frame[lanes_at_]);
  auto* const starts = reinterpret_cast<std::int32_t*>(frame[starts_at_]);
  runtime::parallel(threads_, [&](int part) {
    const runtime::Range rows = runtime::share_of(rows_of(bytes_), part, threads_);
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      starts[row] = integers_->prepare_row(from + row * strides_of(bytes_).row, columns_of(bytes_),
                                           codes, to + row * stride());
    }
  });
}

}  // namespace steppe::cpu
