// The products of one tile of a sweep. They decide which scores and sums each thread holds.
#pragma once

#include <memory>

#include "gpu/sweeps/operand_tiles.h"

namespace steppe::gpu {

// An array of scores is indexed [thread's row][thread's column], and an array of sums [thread's
// row][thread's element].
class TileProducts {
 public:
  using Tile = OperandTiles::Tile;
  struct Addition {
    Code sums, terms;
    Tile operand;
  };

  virtual ~TileProducts() = default;

  // Where a thread's row, column and element of a sum lie in the tile.
  virtual Code row(const Code& i) const = 0;
  virtual Code column(const Code& j) const = 0;
  virtual Code element(const Tile& operand, const Code& e) const = 0;
  // A mask of the bits in which the lane numbers of one row differ.
  virtual unsigned lane_bits() const = 0;

  // Computes the scores, `own` times the transpose of `other`, and returns their array.
  virtual Code scores(const Tile& own, const Tile& other) = 0;
  // Adds terms times operand to the sums of each Addition. There must be a barrier between two
  // calls.
  virtual void add(const std::vector<Addition>& additions) = 0;
};

std::unique_ptr<TileProducts> products_on_tensor_cores(TileCode& code);
std::unique_ptr<TileProducts> products_in_registers(TileCode& code);

}  // namespace steppe::gpu
