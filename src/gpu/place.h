// The types of src/lowering that kernels use.
#pragma once

#include "lowering/place.h"

namespace steppe::gpu {

using lowering::Move;
using lowering::Place;
using lowering::Places;
using lowering::Sink;
using lowering::Sinks;

// A place whose elements all have the value `bits`.
inline Place constant_place(const TensorSpec& spec, std::uint64_t bits) {
  return {spec.dtype, {spec.shape, Shape(spec.shape.size(), 0)}, Place::Kind::Constant, -1, bits};
}

}  // namespace steppe::gpu
