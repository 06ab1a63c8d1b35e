// Computed values, and plain routines over them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "graph/storage.h"
#include "steppe/tensor.h"

namespace steppe::graph {

// Elements in C order.
struct Array {
  TensorSpec spec;
  std::shared_ptr<Storage> storage;

  static Array uninitialised(const TensorSpec& spec);
  static Array zeros(const TensorSpec& spec);
  static Array copy_of(const TensorSpec& spec, const std::byte* elements);
  // A copy with its elements converted to `dtype`.
  Array converted_to(DType dtype) const;

  std::byte* data() const { return storage->data(); }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }
};

using Arrays = std::vector<Array>;

// The strides count elements.
Shape c_order_strides(const Shape& shape);
std::int64_t product_of(const Shape& shape, std::size_t first, std::size_t last);

// Calls fn(a, b) for each index of `shape` in C order, with its offsets under two sets of strides.
template <class Fn>
void for_each_offset(const Shape& shape, const Shape& a_strides, const Shape& b_strides, Fn&& fn) {
  Shape index(shape.size(), 0);
  std::int64_t a = 0;
  std::int64_t b = 0;
  for (std::int64_t left = element_count(shape); left > 0; --left) {
    fn(a, b);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      a += a_strides[axis];
      b += b_strides[axis];
      if (++index[axis] < shape[axis]) break;
      a -= a_strides[axis] * shape[axis];
      b -= b_strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

// Copies the elements of `shape` from one layout to another. Strides count elements.
void copy_strided(DType dtype, const Shape& shape, const std::byte* from, const Shape& from_strides,
                  std::byte* to, const Shape& to_strides);

// Writes a user's array to `out` in C order, converted to `dtype`.
void import_array(const ArrayView& array, DType dtype, std::byte* out);

}  // namespace steppe::graph
