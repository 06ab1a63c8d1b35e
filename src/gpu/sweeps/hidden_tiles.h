// A sweep skips the tiles that a mask hides, if that cannot change its result.
//
// This is checked at run time, because hidden tiles can matter: a row that is hidden entirely has
// equal weights, and a weight of 0 still passes on an operand's NaN.
#pragma once

#include "gpu/sweeps/tiling.h"
#include "gpu/sweeps/zero_proof.h"

namespace steppe::gpu {

enum TileKind : std::uint8_t { kHidden, kMixed, kVisible };

struct Mask {
  // The condition of the masking Selects, or the value that is added to the scores. It does not
  // depend on the scores.
  Tensor value;
  // What `value` holds throughout a visible tile.
  int if_visible = 1;
  // A bool that is true where a score is hidden.
  Tensor is_hidden;
  Proof proof;
};

std::optional<Mask> mask_of(const Sweep& sweep, const Tiling& tiling);

// Computes each tile's TileKind, as uint8 of shape (batch..., own tiles, other tiles), with length
// 1 along the axes where it does not vary. `stored` gives the value of each of the sweep's
// parameters.
Tensor kinds_of_tiles(const Mask& mask, const SweepAxes& axes, const Tiling& tiling,
                      const graph::NodeMap<Tensor>& stored);

}  // namespace steppe::gpu
