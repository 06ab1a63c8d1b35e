// A sweep's element-wise values. As in a chain on the CPU, 16-bit floats are computed in float32,
// and rounded only where they are compared or explicitly cast.
#pragma once

#include "gpu/sweeps/tile_code.h"

namespace steppe::gpu {

class TileValues {
 public:
  using Known = graph::NodeMap<Code>;

  // `given` may be a value that is always known already.
  TileValues(TileCode& code, const Tensor& given);

  // Reads what stays the same for a whole walk. `rows` is the array of the thread's positions.
  void set_rows(const Code& batch, const Code& rows);
  // Stored values that vary along the other side alone pass through shared memory, twice over like
  // the operands. They are fetched for a tile long before they are put there.
  Known fetch(const Code& first);
  void put(Known fetched, const Code& turn);

  // Adds those two kinds of values, for the thread's row `i` and a column of the tile.
  void add_prepared(Known& known, const Code& i, const Code& column, const Code& turn) const;
  // At the thread's row `i` and a position along the other side. It adds to `known` what it makes.
  Code value_of(const Tensor& node, Known& known, const Code& i, const Code& position);

 private:
  Code computed(const Tensor& node, Codes operands);
  void note_linear(const Tensor& node);

  TileCode& c_;
  Tensors stored_;
  // Casts after which a product rounds anyway.
  graph::NodeSet linear_;
  // Arrays over the thread's rows, and those in shared memory.
  Known offsets_;
  std::vector<std::pair<Tensor, Code>> of_rows_, of_columns_;
};

}  // namespace steppe::gpu
