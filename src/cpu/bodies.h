// What the steps that run other steps share.
#pragma once

#include <utility>
#include <vector>

#include "cpu/lower.h"

namespace steppe::cpu {

using Places = std::vector<Place>;
using Sinks = std::vector<const Sink*>;

// A loop asks whether to go on about this often, since asking reads the clock.
inline constexpr double kCyclesBetweenChecks = 200'000;

inline double rough_cycles(const runtime::Work& work) {
  return static_cast<double>(work.product_flops) / 32 + static_cast<double>(work.elements) + 100;
}

// Slots that a loop moves along its operands and results.
class Cursors {
 public:
  // A place of `layout` that starts where `whole` does and moves on by `stride` elements a
  // position.
  Place add(Builder& builder, const Place& whole, std::int64_t stride, graph::Layout layout) {
    cursors_.push_back({builder.new_slot(), builder.use(whole, 0), stride * size_of(whole.dtype)});
    return builder.at_moving_slot(cursors_.back().slot, whole.dtype, std::move(layout));
  }

  void move_to(const Frame& frame, std::int64_t position) const {
    for (const Cursor& cursor : cursors_) {
      frame.slot(cursor.slot).address = frame[cursor.start] + position * cursor.byte_stride;
    }
  }

 private:
  struct Cursor {
    int slot;
    Operand start;
    std::int64_t byte_stride;
  };
  std::vector<Cursor> cursors_;
};

// The sink's place if a body can write its parts there, or else new memory.
inline Place writable(Builder& builder, const TensorSpec& spec, const Sink* sink) {
  const bool fits =
      sink != nullptr && sink->mode == Sink::Mode::Write &&
      (spec.shape.empty() || spec.shape.back() == 1 || sink->place.layout.strides.back() == 1);
  return fits ? sink->place : builder.allocate(spec);
}

inline Block lower_body(Builder& builder, const graph::Graph& body, const Places& parameters,
                        const std::vector<Sink>& sinks) {
  lower(builder, body, parameters, sinks);
  return builder.take_block();
}

Places emit_row_blocks(Builder& builder, const graph::Node& node, const Places& inputs,
                       const Sinks& sinks);

}  // namespace steppe::cpu
