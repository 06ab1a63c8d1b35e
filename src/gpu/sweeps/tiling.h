// How a sweep's threads share a tile of its scores.
#pragma once

#include <optional>

#include "gpu/driver.h"
#include "gpu/sweeps/sweep.h"

namespace steppe::gpu {

// Rows lie along the own side. Each warp has its own rows, and a few lanes share each row.
struct Tiling {
  bool on_tensor_cores = false;
  int warps = 1;
  int thread_rows = 0;
  // The columns of the whole tile.
  int columns = 0;

  int threads() const { return warps * kWarpThreads; }
  int lanes() const { return on_tensor_cores ? 4 : 8; }
  int rows() const { return threads() / lanes() * thread_rows; }
  int thread_columns() const { return columns / lanes(); }

  // An operand's tile is row-major in shared memory, padded with zeros. The pitches avoid bank
  // conflicts between the rows that are read together.
  int element_bytes() const { return on_tensor_cores ? 2 : 4; }
  int padded(const Tensor& operand) const;
  int pitch(const Tensor& operand) const { return padded(operand) + 16 / element_bytes(); }
  int pitch_of_terms() const { return columns + 8; }
};

// Returns nothing if no tiling fits both a thread's registers and a group's shared memory.
std::optional<Tiling> tiling_for(const Sweep& sweep, const Traits& traits);

}  // namespace steppe::gpu
