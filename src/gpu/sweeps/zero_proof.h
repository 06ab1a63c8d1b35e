// Proves that all terms of a hidden tile are 0, given run-time checks that need only the tile's
// rows and columns, and not its scores.
#pragma once

#include <optional>

#include "gpu/sweeps/sweep.h"

namespace steppe::gpu {

// An additive mask hides a score if it is below this value.
inline constexpr double kHidingAddend = -6e8;

struct Proof {
  struct Limit {
    Tensor operand;
    Sides side;
    // The operand's magnitudes must stay under this, which is a power of two or infinity.
    float magnitude;
  };

  // Values that must be 0 at run time. Each varies along at most one side.
  Tensors witnesses;
  std::vector<Limit> limits;
};

// Tries to prove that `terms`, one for each of the sweep's sums, add nothing. `lowered` is empty,
// or an Add or Sub within them whose operand number `addend` is known to hide the other.
std::optional<Proof> prove_zero(const Sweep& sweep, const Tensors& terms,
                                const Tensor& lowered = {}, int addend = 0);

}  // namespace steppe::gpu
