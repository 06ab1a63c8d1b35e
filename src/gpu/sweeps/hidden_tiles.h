// A sweep passes over the tiles that a mask hides, where that changes nothing.
//
// Whether it does is seen at run time: a row that is hidden altogether has equal weights, and a
// weight of 0 still passes on an operand's NaN.
#pragma once

#include "gpu/sweeps/tiling.h"

namespace steppe::gpu {

enum TileKind : std::uint8_t { kHidden, kMixed, kVisible };

struct Mask {
  // That of Selects. It is not made of scores.
  Tensor condition;
  bool shows_if = true;
  // Each varies along one side at most. Where all are 0, so are the terms of hidden scores.
  Tensors witnesses;
};

std::optional<Mask> mask_of(const Sweep& sweep, const Tiling& tiling);

// The TileKinds, as uint8 of shape (batch..., own tiles, other tiles), with length 1 where they do
// not vary. `stored` has the value of each of the sweep's parameters.
Tensor kinds_of_tiles(const Mask& mask, const SweepAxes& axes, const Tiling& tiling,
                      const graph::NodeMap<Tensor>& stored);

}  // namespace steppe::gpu
