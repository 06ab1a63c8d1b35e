// Drawing a random number takes five times the instructions that the rest of a 16-bit score does.
// So where several sweeps have the same draws, as with dropout, they are made once and kept as
// bits.
#pragma once

#include "gpu/sweeps/tile_code.h"

namespace steppe::gpu {

// A random bool that varies along both sides and needs no scores, or an empty Tensor. Also empty if
// the sides are so long that its bits would take more memory than a few operands.
Tensor draws_in(const Sweep& sweep);

// As uint16 of shape (batch..., own / 16, other), with the first row in the lowest bit.
Tensor packed(const Tensor& draws, const SweepAxes& axes, const graph::NodeMap<Tensor>& stored);

// A tile of them in shared memory. Like an operand's, it is there twice.
class DrawTiles {
 public:
  // `side` is the one that they were packed along.
  DrawTiles(TileCode& code, Place bits, Sides side);

  // Reads a tile into registers.
  Code fetch(const Code& batch, const Code& first_row, const Code& first_column);
  void put(const Code& fetched, const Code& turn);
  Code draw(const Code& row, const Code& column, const Code& turn) const;

 private:
  TileCode& c_;
  Place bits_;
  Sides side_;
  // The words of a tile that lie side by side, and all of them.
  int across_, count_;
  Code memory_;
};

}  // namespace steppe::gpu
