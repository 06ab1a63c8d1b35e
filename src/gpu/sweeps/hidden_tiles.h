// A sweep passes over the tiles that a mask hides, where that changes nothing.
//
// Whether it does is seen at run time: a row that is hidden altogether has equal weights, and a
// weight of 0 still passes on an operand's NaN.
#pragma once

#include "gpu/sweeps/tiling.h"
#include "gpu/sweeps/zero_proof.h"

namespace steppe::gpu {

enum TileKind : std::uint8_t { kHidden, kMixed, kVisible };

struct Mask {
  // The condition of Selects, or what is added to the scores. It needs no scores itself.
  Tensor value;
  // What that is in a visible tile.
  int if_visible = 1;
  // A bool.
  Tensor is_hidden;
  Proof proof;
};

std::optional<Mask> mask_of(const Sweep& sweep, const Tiling& tiling);

// The TileKinds, as uint8 of shape (batch..., own tiles, other tiles), with length 1 where they do
// not vary. `stored` has the value of each of the sweep's parameters.
Tensor kinds_of_tiles(const Mask& mask, const SweepAxes& axes, const Tiling& tiling,
                      const graph::NodeMap<Tensor>& stored);

}  // namespace steppe::gpu
