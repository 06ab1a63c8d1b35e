// The tiles of a sweep's operands, in shared memory.
#pragma once

#include "gpu/sweeps/tile_code.h"

namespace steppe::gpu {

// An operand along the other side is double-buffered, so that one tile is filled while the other is
// read.
class OperandTiles {
 public:
  // `start` is the offset of the tile's first element in `memory`. It depends on `turn`, which
  // selects buffer 0 or 1.
  struct Tile {
    Code memory, start;
    int depth, padded, pitch;
  };

  explicit OperandTiles(TileCode& code);

  void set_batch(const Code& batch);
  // Starts to copy the rows from `first` on. The tile is filled with zeros beyond an edge.
  void fill(Sides side, const Code& first, const Code& turn);
  // Waits for this thread's copies.
  void await();
  Tile tile_of(const Tensor& operand, Sides side, const Code& turn) const;
  // Sets the u32 `flag` unless all elements in this thread's share of the rows from `first` on are
  // under `magnitude`, which is a power of two or infinity.
  void check(const Tensor& operand, Sides side, const Code& first, float magnitude,
             const Code& flag);

 private:
  struct Operand {
    Tensor parameter;
    Sides side;
    // Its axes are aligned with those of the scores, except for the depth, which comes last.
    Place place;
    std::int64_t depth_stride;
    // How many elements one asynchronous copy takes, or 0 if they must pass through registers.
    int run;
    Code memory, batch_offset;
  };
  using Visit = std::function<void(const Code& row, const Code& column, const Code& is_inside,
                                   const Code& offset)>;

  void add(const Tensor& parameter, Sides side);
  const Operand& find(const Tensor& parameter, Sides side) const;
  int rows_of(Sides side) const { return side == kOwn ? c_.tiling.rows() : c_.tiling.columns; }
  void for_runs(const Operand& operand, int run, const Code& first, const Visit& visit);

  TileCode& c_;
  std::vector<Operand> operands_;
};

}  // namespace steppe::gpu
