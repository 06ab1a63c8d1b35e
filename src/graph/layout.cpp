#include "graph/layout.h"

#include <algorithm>
#include <cstdlib>

#include "graph/message.h"

namespace steppe::graph {

bool Layout::is_c_order() const {
  Layout dense = c_order(shape);
  dense.offset = offset;
  return *this == dense;
}

std::int64_t Layout::distinct_elements() const {
  std::int64_t count = 1;
  std::int64_t span = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return 0;
    if (strides[axis] != 0) count *= shape[axis];
    span += (shape[axis] - 1) * std::abs(strides[axis]);
  }
  return std::min(count, span);
}

std::string describe(const Layout& layout) {
  return message(layout.offset != 0 ? message("+", layout.offset) : "", layout.shape,
                 layout.is_c_order() ? "" : message("/", layout.strides));
}

bool Layout::operator==(const Layout& other) const {
  if (shape != other.shape) return false;
  if (element_count(shape) == 0) return true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return offset == other.offset;
}

Layout Layout::transposed(const std::vector<int>& order) const {
  Layout out{.offset = offset};
  for (const int axis : order) {
    out.shape.push_back(shape[axis]);
    out.strides.push_back(strides[axis]);
  }
  return out;
}

Layout Layout::window(const Shape& start, const Shape& step, const Shape& window_shape) const {
  Layout out{window_shape, strides, offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    out.offset += start[axis] * strides[axis];
    out.strides[axis] *= window_shape[axis] > 1 ? step[axis] : 1;
  }
  return out;
}

Layout Layout::along(int axis, std::int64_t start, std::int64_t count) const {
  Layout out = *this;
  out.offset += start * strides[axis];
  out.shape[axis] = count;
  return out;
}

Layout Layout::slid(const Sliding& sliding) const {
  Layout out = *this;
  for (int i = 0; i < sliding.rank(); ++i) {
    const int axis = sliding.axis + i;
    const int own_axis = axis + sliding.rank();
    out.shape[axis] = (shape[axis] - sliding.span(i)) / sliding.strides[i] + 1;
    if (out.shape[axis] > 1) out.strides[axis] *= sliding.strides[i];
    const std::int64_t dilation = sliding.lengths[i] > 1 ? sliding.dilations[i] : 1;
    out.shape.insert(out.shape.begin() + own_axis, sliding.lengths[i]);
    out.strides.insert(out.strides.begin() + own_axis, strides[axis] * dilation);
  }
  return out;
}

std::optional<Layout> Layout::reshaped(const Shape& new_shape) const {
  Layout out{new_shape, c_order_strides(new_shape), offset};
  if (element_count(shape) == 0) return out;
  // From the last axis, take new axes out of a run of old ones that are adjacent in memory.
  std::size_t old_axis = shape.size();
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (std::size_t axis = new_shape.size(); axis-- > 0;) {
    while (run % new_shape[axis] != 0) {
      --old_axis;
      if (shape[old_axis] == 1) continue;
      if (run == 1) stride = strides[old_axis];
      if (strides[old_axis] != stride * run) return std::nullopt;
      run *= shape[old_axis];
    }
    out.strides[axis] = stride;
    stride *= new_shape[axis];
    run /= new_shape[axis];
  }
  return out;
}

}  // namespace steppe::graph
