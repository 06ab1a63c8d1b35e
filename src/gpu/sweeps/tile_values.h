// A sweep's element-wise values. As in a chain on the CPU, 16-bit floats are computed in float32,
// and rounded only where they are compared or explicitly cast.
#pragma once

#include "gpu/sweeps/tile_code.h"

namespace steppe::gpu {

class TileValues {
 public:
  using Known = graph::NodeMap<Code>;

  // `given` is empty, or a value that callers always supply in `known`.
  TileValues(TileCode& code, const Tensor& given);

  // Loads the values that stay the same for a whole walk along the other side. `rows` is the array
  // of the thread's row positions.
  void set_rows(const Code& batch, const Code& rows);
  // Stored values that vary only along the other side pass through shared memory, double-buffered
  // like the operands. `fetch` loads them for a tile well before `put` writes them there.
  Known fetch(const Code& first);
  void put(Known fetched, const Code& turn);

  // Adds the values that `set_rows` and `put` have prepared to `known`, for the thread's row `i`
  // and one column of the tile.
  void add_prepared(Known& known, const Code& i, const Code& column, const Code& turn) const;
  // Computes a node at the thread's row `i` and a position along the other side. It adds the values
  // that it computes to `known`.
  Code value_of(const Tensor& node, Known& known, const Code& i, const Code& position);

 private:
  Code computed(const Tensor& node, Codes operands);
  void note_linear(const Tensor& node);

  TileCode& c_;
  Tensors stored_;
  // The nodes that feed a product linearly. Their casts to 16 bits can be skipped, as the product
  // rounds anyway.
  graph::NodeSet linear_;
  // Arrays indexed by the thread's row, except that `of_columns_` has arrays in shared memory.
  Known offsets_;
  std::vector<std::pair<Tensor, Code>> of_rows_, of_columns_;
};

}  // namespace steppe::gpu
