// A value of a body that is being unrolled: a view of elements, or of memory.
#pragma once

#include <memory>
#include <optional>

#include "cpu/unrolled/elements.h"
#include "lowering/place.h"

namespace steppe::cpu::unrolled {

struct SmallValue {
  // A larger value is never taken apart into elements.
  static constexpr std::int64_t kMostElements = 1 << 14;

  DType dtype = DType::Bool;
  graph::Layout layout;
  // The viewed elements, or null if the value is in memory at `pointer`.
  std::shared_ptr<const Elements> base;
  int pointer = -1;
  // Set if the memory is one of the program's buffers, and does not change during the loop.
  std::optional<lowering::Place> place;

  static SmallValue of(const TensorSpec& spec, Elements elements) {
    return {spec.dtype, graph::Layout::c_order(spec.shape),
            std::make_shared<const Elements>(std::move(elements))};
  }
  // New memory in the frame.
  static SmallValue reserved(Lanes& lanes, const TensorSpec& spec) {
    auto [pointer, layout] = lanes.reserve(spec);
    return {spec.dtype, std::move(layout), nullptr, pointer};
  }

  const Shape& shape() const { return layout.shape; }
  TensorSpec spec() const { return {dtype, layout.shape}; }
  SmallValue with(graph::Layout other) const {
    return {dtype, std::move(other), base, pointer, place};
  }

  // In C order.
  Elements elements() const {
    if (!jit::fits_lanes(dtype) || element_count(shape()) > kMostElements) throw Unsuitable{};
    return base ? picked(*base, layout) : Lanes::in_memory(pointer, dtype, layout);
  }
  // Only for a value in memory.
  void store(Lanes& lanes, const Elements& elements) const {
    lanes.store(elements, dtype, pointer, layout);
  }
  SmallValue copied(Lanes& lanes) const {
    SmallValue copy = reserved(lanes, spec());
    copy.store(lanes, elements());
    return copy;
  }
  SmallValue in_memory(Lanes& lanes) const { return base ? copied(lanes) : *this; }
  // A view `part` of this memory, offset by `stride` elements times the value in `word`.
  SmallValue moved(Lanes& lanes, const graph::Layout& part, int word, std::int64_t stride) const {
    const int further = lanes.routine().pointer_from(pointer, word, stride * size_of(dtype));
    return {dtype, part, nullptr, lanes.spanning(further, dtype, part)};
  }
};

using SmallValues = std::vector<SmallValue>;

}  // namespace steppe::cpu::unrolled
