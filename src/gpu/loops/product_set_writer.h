// Writes the code of one ProductSet in a loop's kernel. The code relies on the variable `member`.
//
// A worker's number varies fastest by lane, then by split, and then by vector. The tiles that a
// worker holds side by side are `lanes` tiles apart.
#pragma once

#include "gpu/loops/arrays.h"

namespace steppe::gpu {

class ProductSetWriter {
 public:
  // Launches a kernel that packs the weights in the order in which the loop's threads read them.
  ProductSetWriter(Builder& builder, const RowBody& body, const Places& operands,
                   const ProductSet& set, const LoopTiling& tiling, int number);

  int phase() const { return set_.phase; }
  // Call it at the kernel's start. Each thread loads its weights into registers and shared memory.
  void hold_weights(Source& source);
  void multiply(Source& source, const LoopArrays& arrays) const;
  // Returns a variable with the panel's result for row `slot` and the member's unit `own`. Empty if
  // the panel belongs to another set.
  Code sum(Source& source, const Panel& panel) const;

 private:
  void write_packing(Builder& builder, Source& source, const RowBody& body, const Places& operands,
                     const Code& index) const;
  Code packed_tile(Source& source, const Code& number) const;
  void multiply_layers(Source& source, int first, int end, const Code& tile,
                       std::int64_t stride) const;
  void multiply_columns(Source& source, std::int64_t stride) const;
  void multiply_squares(Source& source, std::int64_t stride) const;
  void store_sums(Source& source) const;

  const ProductSet& set_;
  const LoopTiling& tiling_;
  const ProductSetTiling& own_;
  // Names in the kernel: the types of four elements of a vector and of a thread's share of a tile,
  // and the array of tiles in registers.
  const Code quad_, tile_, held_;
  // The weights, indexed by member, layer, tile and thread, and padded with zeros.
  const Place packed_;
  Code shared_, sums_;
};

}  // namespace steppe::gpu
