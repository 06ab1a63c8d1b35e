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
  return static_cast<double>(rows.batch * rows.count) *
         (kCyclesPerRow + row_bytes / system::rates().copied_bytes());
}

}  // namespace steppe::cpu
