// The totals of a sweep, as its threads keep them in registers.
#pragma once

#include "gpu/sweeps/tile_products.h"

namespace steppe::gpu {

class Totals {
 public:
  Totals(TileCode& code, const OperandTiles& operands, TileProducts& products);

  // The array of a running sweep's maxima so far.
  const Code& maxima() const { return arrays_[0]; }
  // Raises those to a tile's scores, scales the other totals, and shifts the scores.
  void shift(const Code& scores);
  // Takes an array of terms for each total. The maximum of a running sweep has had its own.
  void take(const Codes& terms, const Code& turn);
  // For the tile that starts at that row, and if the sweep folds its batch, at that column. With a
  // `part`, they are stored as they stand, after those of so many other parts.
  void store(const Places& places, const Code& batch, const Code& first_row,
             const Code& first_column, const Code& part);

 private:
  using Tile = OperandTiles::Tile;
  using Fold = std::function<Code(std::size_t array, const Code& a, const Code& b)>;

  // How many elements of a total a thread has in each row.
  int width_of(std::size_t total) const;
  // Leaves each lane of a row with the fold of all their elements of each array.
  void fold_lanes(const Codes& arrays, const Fold& fold);
  // The same by shuffles, where there are any.
  void fold_lanes_quickly(const Code& array, const Fold& fold);
  void mark_undefined_rows(bool is_whole);

  TileCode& c_;
  Source& s_;
  const OperandTiles& operands_;
  TileProducts& products_;
  Codes arrays_;
};

}  // namespace steppe::gpu
