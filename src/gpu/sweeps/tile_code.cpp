#include "gpu/sweeps/tile_code.h"

namespace steppe::gpu {

using graph::message;

Code TileCode::array(const char* type, const Shape& shape, const Code& start) {
  Code name = message("a", arrays_++), extents;
  for (const std::int64_t length : shape) extents += message("[", length, "]");
  s.line(type, " ", name, extents, ";");
  const std::function<void(const Code&, std::size_t)> fill = [&](const Code& part,
                                                                 std::size_t axis) {
    if (axis == shape.size()) return s.line(part, " = ", start, ";");
    unrolled(shape[axis], [&](const Code& i) { fill(at(part, i), axis + 1); });
  };
  if (!start.empty()) fill(name, 0);
  return name;
}

void TileCode::unrolled(std::int64_t count, const Body& body, int times) {
  if (is_cuda()) s.line("#pragma unroll", times > 0 ? message(" ", times) : "");
  body(s.open_loop("0", message(count)));
  s.close();
}

void TileCode::for_scores(const std::function<void(const Code&, const Code&)>& body) {
  for_columns([&](const Code& j) { for_rows([&](const Code& i) { body(i, j); }); });
}

Code TileCode::offset(const Place& place, int first, const Shape& shape, const Code& position) {
  Shape strides(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    strides[axis] = place.shape()[first + axis] == 1 ? 0 : place.strides()[first + axis];
  return s.offsets(position, shape, {strides})[0];
}

Code TileCode::batch_offset(const Place& place, const Code& position) {
  return offset(place, 0, sweep.axes.batch(sweep.axes.shape), position);
}

Code TileCode::side_offset(const Place& place, Sides side, const Code& position) {
  const SweepAxes& axes = sweep.axes;
  return side == kOwn ? offset(place, axes.first_own, axes.own(axes.shape), position)
                      : offset(place, axes.first_other, axes.other(axes.shape), position);
}

Code TileCode::length(Sides side) {
  return s.word(side == kOwn ? sweep.axes.own_length() : sweep.axes.other_length());
}

Code TileCode::clamped(Sides side, const Code& position) {
  return s.index("min((I)(", position, "), ", length(side), " - 1)");
}

}  // namespace steppe::gpu
