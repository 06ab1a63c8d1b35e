#include "train/row_source.h"

#include <algorithm>
#include <cstring>

#include "cpu/loops.h"
#include "graph/message.h"
#include "graph/primitives/elementwise.h"
#include "graph/primitives/views.h"
#include "graph/traverse.h"
#include "system/machine.h"

namespace steppe::train {
namespace {

using graph::joined;
using graph::message;
using graph::part_of;

// Shuffled rows each miss the cache, so the first bytes of later rows are prefetched. The limits
// are estimates: enough lines to cover the latency of memory, and enough of a row to start the
// hardware's own prefetcher.
constexpr std::int64_t kLinesAhead = 128;
constexpr std::int64_t kBytesOfARowAhead = 1024;

}  // namespace

RowSource::RowSource(const ArrayView& array, const TensorSpec& batch) : dtype_(batch.dtype) {
  if (array.shape.empty() || batch.shape.empty() ||
      !std::equal(array.shape.begin() + 1, array.shape.end(), batch.shape.begin() + 1,
                  batch.shape.end()) ||
      (!array.byte_strides.empty() && array.byte_strides.size() != array.shape.size())) {
    throw ShapeError(message("run_batches: an array of shape ", array.shape,
                             " has no batches of shape ", batch.shape));
  }
  const std::int64_t size = size_of(array.dtype);
  Shape in_order;
  if (array.byte_strides.empty()) in_order = graph::c_order_strides(array.shape);
  for (std::int64_t& stride : in_order) stride *= size;
  const Shape& strides = array.byte_strides.empty() ? in_order : array.byte_strides;
  row_ = {array.data, array.dtype, part_of(array.shape, 1), part_of(strides, 1)};
  rows_ = array.shape[0];
  row_stride_ = strides[0];
  row_elements_ = element_count(row_.shape);
  row_bytes_ = row_elements_ * size_of(dtype_);

  // Finds whether a row's elements are evenly spaced. Only rows of several axes need
  // Layout::reshaped, which takes longer than copying a small row, and a model may have dozens of
  // targets.
  bool is_even = true;
  std::int64_t spacing = row_elements_ > 1 ? strides.back() : size;
  if (row_elements_ > 1 && row_.shape.size() > 1) {
    const auto flat = graph::Layout{row_.shape, row_.byte_strides}.reshaped({row_elements_});
    is_even = flat.has_value();
    if (flat) spacing = flat->strides[0];
  }
  if (is_even && spacing % size == 0 && row_stride_ % size == 0 &&
      reinterpret_cast<std::uintptr_t>(array.data) % size == 0) {
    element_stride_ = spacing / size;
    convert_ = element_stride_ == 1 ? cpu::cast_loop(array.dtype, dtype_)
                                    : graph::plain_cast(array.dtype, dtype_);
  }
}

void RowSource::copy_row(const std::byte* row, std::byte* out) const {
  if (row_bytes_ == 4 && row_.dtype == dtype_ && row_elements_ == 1) {
    std::memcpy(out, row, 4);  // As most targets are. A kernel takes longer to start.
  } else if (convert_ != nullptr) {
    convert_({.columns = row_elements_, .out = out, .in = {{row, 0, element_stride_}}});
  } else {
    graph::import_array({row, row_.dtype, row_.shape, row_.byte_strides}, dtype_, out);
  }
}

void RowSource::gather(std::span<const std::int64_t> order, std::int64_t first, std::int64_t count,
                       std::byte* out) const {
  const auto* const base = static_cast<const std::byte*>(row_.data);
  // Where a row's elements are not adjacent, all rows are copied at once, because the array may be
  // stored by columns.
  if (order.empty() && (convert_ == nullptr || element_stride_ != 1)) {
    graph::import_array({base + first * row_stride_, row_.dtype, joined(Shape{count}, row_.shape),
                         joined(Shape{row_stride_}, row_.byte_strides)},
                        dtype_, out);
    return;
  }
  // Rows in order are one tile, or one run if they are adjacent.
  if (order.empty() && first >= 0 && first + count <= rows_) {
    const std::int64_t stride = row_stride_ / size_of(row_.dtype);
    const bool is_run = stride == row_elements_;
    return convert_({.rows = is_run ? 1 : count,
                     .columns = is_run ? count * row_elements_ : row_elements_,
                     .out = out,
                     .out_row_stride = row_elements_,
                     .in = {{base + first * row_stride_, stride, 1}}});
  }
  const std::int64_t ahead_bytes = std::min(kBytesOfARowAhead, row_elements_ * size_of(row_.dtype));
  const std::int64_t rows_ahead = kLinesAhead / (ahead_bytes / system::kCacheLine + 2);
  const auto exists = [&](std::int64_t row) { return row >= 0 && row < rows_; };
  for (std::int64_t i = first; i < first + count; ++i, out += row_bytes_) {
    if (i + rows_ahead < order.size() && exists(order[i + rows_ahead])) {
      const std::byte* later = base + order[i + rows_ahead] * row_stride_;
      for (std::int64_t offset = 0; offset < ahead_bytes; offset += system::kCacheLine)
        __builtin_prefetch(later + offset, 0, 2);
      // A row need not start with a line, so it may end in one more.
      __builtin_prefetch(later + std::max<std::int64_t>(ahead_bytes - 1, 0), 0, 2);
    }
    const std::int64_t row = order.empty() ? i : order[i];
    if (!exists(row)) {
      throw IndexError(message("run_batches: row ", row, " is out of range for ", rows_, " rows"));
    }
    copy_row(base + row * row_stride_, out);
  }
}

}  // namespace steppe::train
