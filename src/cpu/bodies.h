// What the steps that run other steps share.
#pragma once

#include <utility>
#include <vector>

#include "cpu/cursors.h"
#include "cpu/lower.h"

namespace steppe::cpu {

using Places = std::vector<Place>;
using Sinks = std::vector<const Sink*>;

// A loop asks whether to go on about this often, since asking reads the clock.
inline constexpr double kCyclesBetweenChecks = 200'000;

inline double rough_cycles(const runtime::Work& work) {
  return static_cast<double>(work.product_flops) / 32 + static_cast<double>(work.elements) + 100;
}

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
