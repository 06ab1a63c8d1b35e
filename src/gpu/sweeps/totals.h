// The totals of a sweep, as its threads keep them in registers.
#pragma once

#include "gpu/sweeps/tile_products.h"

namespace steppe::gpu {

class Totals {
 public:
  Totals(TileCode& code, const OperandTiles& operands, TileProducts& products);

  // The array of an online sweep's running maxima.
  const Code& maxima() const { return arrays_[0]; }
  // Raises the maxima to cover a tile's scores, rescales the other totals, and subtracts the maxima
  // from the scores.
  void shift(const Code& scores);
  // Accumulates one array of terms into each total. An online sweep's maximum is skipped, since
  // `shift` has updated it.
  void take(const Codes& terms, const Code& turn);
  // Stores the totals of the tile at `first_row`, and if the sweep folds its batch, at
  // `first_column`. Unless `part` is empty, they are stored unnormalised, at that index along the
  // parts.
  void store(const Places& places, const Code& batch, const Code& first_row,
             const Code& first_column, const Code& part);

 private:
  using Tile = OperandTiles::Tile;
  using Fold = std::function<Code(std::size_t array, const Code& a, const Code& b)>;

  // How many elements of a total a thread has in each row.
  int width_of(std::size_t total) const;
  // Reduces each array across the lanes of a row, and leaves the result in every lane.
  void fold_lanes(const Codes& arrays, const Fold& fold);
  // The same for one array, by warp shuffles on CUDA.
  void fold_lanes_quickly(const Code& array, const Fold& fold);
  void mark_undefined_rows(bool is_whole);

  TileCode& c_;
  Source& s_;
  const OperandTiles& operands_;
  TileProducts& products_;
  Codes arrays_;
};

}  // namespace steppe::gpu
