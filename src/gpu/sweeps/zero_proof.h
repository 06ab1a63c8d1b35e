// Reduces the claim that a tile's terms are all 0 to checks along its two edges.
#pragma once

#include <optional>

#include "gpu/sweeps/sweep.h"

namespace steppe::gpu {

// What a score has had added to it counts as hiding it from here down.
inline constexpr double kHidingAddend = -6e8;

struct Proof {
  struct Limit {
    Tensor operand;
    Sides side;
    // A power of two or infinity, which the operand's magnitudes must stay under.
    float magnitude;
  };

  // Each must be 0, and varies along one side at most.
  Tensors witnesses;
  std::vector<Limit> limits;
};

// That `terms`, one for each of the sweep's sums, add nothing to them. `lowered` may be an Add or
// Sub in them whose operand number `addend` is known to hide the other.
std::optional<Proof> prove_zero(const Sweep& sweep, const Tensors& terms,
                                const Tensor& lowered = {}, int addend = 0);

}  // namespace steppe::gpu
