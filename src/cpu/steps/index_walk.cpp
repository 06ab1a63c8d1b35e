#include "cpu/steps/index_walk.h"

#include "system/machine.h"

namespace steppe::cpu {

IndexOperands::IndexOperands(Builder& builder, const graph::Node& node, const Place& indices,
                             const Place* mask)
    : walk_{graph::CheckedIndices(node)} {
  const graph::IndexedRows rows(node);
  indices_ = as_rows(builder, indices, {rows.batch, rows.count});
  if (mask != nullptr) mask_ = in_c_order(builder, *mask);
  walk_.length = rows.length;
  walk_.count = rows.count;
  walk_.is_wide = indices.dtype == DType::Int64;
  walk_.batch_stride = indices_.strides()[0];
}

std::string IndexOperands::describe() const {
  return " at " + to_string(indices_) + (mask_ ? " unless " + to_string(*mask_) : "");
}

Place as_rows(Builder& builder, const Place& place, const Shape& shape) {
  const auto layout = place.layout.reshaped(shape);
  if (layout && (shape.back() == 1 || layout->strides.back() == 1)) return place.with(*layout);
  const Place dense = in_c_order(builder, place);
  return dense.with({shape, graph::c_order_strides(shape), dense.layout.offset});
}

double cycles_to_move(const graph::IndexedRows& rows, DType dtype) {
  constexpr double kCyclesPerRow = 3;
  const auto row_bytes = static_cast<double>(rows.width * size_of(dtype));
  const auto count = static_cast<double>(rows.batch * rows.count);
  const double cycles = count * (kCyclesPerRow + row_bytes / system::rates().copied_bytes());
  // If the rows fit one core's cache, two threads would pass half of them to each other. For that
  // reason, a graph net of 2,655 edges took twice as long on two cores of different dies as on one
  // core.
  constexpr double kWorthOfCachedRows = 1.0 / 8;
  const bool is_cached = count * row_bytes <= static_cast<double>(system::machine().cache_bytes);
  return rows.batch == 1 && is_cached ? kWorthOfCachedRows * cycles : cycles;
}

}  // namespace steppe::cpu
