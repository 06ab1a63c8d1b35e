#include "graph/array.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "graph/message.h"
#include "graph/primitives/elementwise.h"

namespace steppe::graph {
namespace {

// Drops axes of length 1 and joins those that are adjacent in memory.
void merge_axes(Shape& shape, Shape& strides) {
  Shape merged_shape;
  Shape merged_strides;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!merged_shape.empty() && merged_strides.back() == strides[axis] * shape[axis]) {
      merged_shape.back() *= shape[axis];
      merged_strides.back() = strides[axis];
    } else {
      merged_shape.push_back(shape[axis]);
      merged_strides.push_back(strides[axis]);
    }
  }
  shape = std::move(merged_shape);
  strides = std::move(merged_strides);
}

// Whether all elements are aligned, and the first axis runs through memory faster than the last.
bool is_stored_by_columns(const ArrayView& array) {
  const Shape& strides = array.byte_strides;
  const std::int64_t size = size_of(array.dtype);
  return strides.size() > 1 && strides[0] != 0 && std::abs(strides[0]) < std::abs(strides.back()) &&
         reinterpret_cast<std::uintptr_t>(array.data) % size == 0 &&
         std::ranges::all_of(strides, [&](std::int64_t stride) { return stride % size == 0; });
}

// Copies tile by tile, so that each cache line that is read or written is used whole. The sizes are
// estimates: 16 floats fill a line, and a tile fits in L1.
void import_by_tiles(const ArrayView& array, DType dtype, std::byte* out) {
  constexpr std::int64_t kRows = 128;
  constexpr std::int64_t kColumns = 16;
  const auto middle = [](const Shape& all) { return Shape(all.begin() + 1, all.end() - 1); };
  const Shape& strides = array.byte_strides;
  const Shape out_strides = c_order_strides(array.shape);
  const std::int64_t size = size_of(array.dtype);
  const TileLoop cast = plain_cast(array.dtype, dtype);
  for (std::int64_t row = 0; row < array.shape[0]; row += kRows) {
    const auto copy_columns = [&](std::int64_t source, std::int64_t target) {
      for (std::int64_t column = 0; column < array.shape.back(); column += kColumns) {
        const std::byte* from = static_cast<const std::byte*>(array.data) + source +
                                row * strides[0] + column * strides.back();
        cast({.rows = std::min(kRows, array.shape[0] - row),
              .columns = std::min(kColumns, array.shape.back() - column),
              .out = out + (target + row * out_strides[0] + column) * size_of(dtype),
              .out_row_stride = out_strides[0],
              .in = {{from, strides[0] / size, strides.back() / size}}});
      }
    };
    for_each_offset(middle(array.shape), middle(strides), middle(out_strides), copy_columns);
  }
}

}  // namespace

Array Array::uninitialised(const TensorSpec& spec) {
  return {spec, std::make_shared<Storage>(spec.bytes())};
}

Array Array::zeros(const TensorSpec& spec) {
  Array array = uninitialised(spec);
  std::memset(array.data(), 0, spec.bytes());
  return array;
}

Array Array::copy_of(const TensorSpec& spec, const std::byte* elements) {
  Array array = uninitialised(spec);
  std::copy_n(elements, spec.bytes(), array.data());
  return array;
}

Array Array::converted_to(DType dtype) const {
  Array array = uninitialised({dtype, spec.shape});
  import_array({data(), spec.dtype, spec.shape}, dtype, array.data());
  return array;
}

Shape c_order_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

std::int64_t product_of(const Shape& shape, std::size_t first, std::size_t last) {
  std::int64_t product = 1;
  for (std::size_t axis = first; axis < last; ++axis) product *= shape[axis];
  return product;
}

void copy_strided(DType dtype, const Shape& shape, const std::byte* from, const Shape& from_strides,
                  std::byte* to, const Shape& to_strides) {
  const std::int64_t size = size_of(dtype);
  for_each_offset(shape, from_strides, to_strides, [&](std::int64_t source, std::int64_t target) {
    std::memcpy(to + target * size, from + source * size, size);
  });
}

void import_array(const ArrayView& array, DType dtype, std::byte* out) {
  const std::int64_t size = size_of(array.dtype);
  Shape shape = array.shape;
  Shape strides = array.byte_strides;
  if (strides.empty()) {
    strides = c_order_strides(shape);
    for (std::int64_t& stride : strides) stride *= size;
  }
  if (strides.size() != shape.size()) {
    throw ShapeError(message("array: strides ", strides, " do not fit shape ", shape));
  }
  if (element_count(shape) == 0) return;
  merge_axes(shape, strides);
  if (shape.size() > 1) {
    const ArrayView merged{array.data, array.dtype, shape, strides};
    if (is_stored_by_columns(merged)) return import_by_tiles(merged, dtype, out);
  }
  if (shape.empty()) {
    shape = {1};
    strides = {size};
  }
  const std::int64_t columns = shape.back();
  const std::int64_t column_stride = strides.back();
  shape.pop_back();
  strides.pop_back();

  const TileLoop cast = plain_cast(array.dtype, dtype);
  const std::int64_t out_size = size_of(dtype);
  for_each_offset(shape, strides, strides, [&](std::int64_t offset, std::int64_t) {
    const std::byte* row = static_cast<const std::byte*>(array.data) + offset;
    const bool aligned =
        reinterpret_cast<std::uintptr_t>(row) % size == 0 && column_stride % size == 0;
    if (array.dtype == dtype && column_stride == size) {
      std::memcpy(out, row, columns * size);
    } else if (aligned) {
      cast({.columns = columns, .out = out, .in = {{row, 0, column_stride / size}}});
    } else {
      for (std::int64_t column = 0; column < columns; ++column) {
        alignas(8) std::byte element[8];
        std::memcpy(element, row + column * column_stride, size);
        cast({.out = out + column * out_size, .in = {{element}}});
      }
    }
    out += columns * out_size;
  });
}

}  // namespace steppe::graph
