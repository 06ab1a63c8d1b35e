// Drawing a random number takes five times as many instructions as the rest of a 16-bit score. So
// if several sweeps use the same draws, as with dropout, they are drawn once and stored as bits.
#pragma once

#include "gpu/sweeps/tile_code.h"

namespace steppe::gpu {

// Finds a random bool that varies along both sides and does not depend on the scores. Returns an
// empty Tensor if there is none, or if its bits would take more memory than a few operands.
Tensor draws_in(const Sweep& sweep);

// Packs the draws as uint16 of shape (batch..., own / 16, other), with the first row in the lowest
// bit.
Tensor packed(const Tensor& draws, const SweepAxes& axes, const graph::NodeMap<Tensor>& stored);

// One tile of packed draws in shared memory. It is double-buffered, like an operand's tile.
class DrawTiles {
 public:
  // `side` is the side that the bits were packed along.
  DrawTiles(TileCode& code, Place bits, Sides side);

  // Reads a tile into registers.
  Code fetch(const Code& batch, const Code& first_row, const Code& first_column);
  void put(const Code& fetched, const Code& turn);
  Code draw(const Code& row, const Code& column, const Code& turn) const;

 private:
  TileCode& c_;
  Place bits_;
  Sides side_;
  // The words in one row of a tile, and in the whole tile.
  int across_, count_;
  Code memory_;
};

}  // namespace steppe::gpu
