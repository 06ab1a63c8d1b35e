// The code of a bank of products in a loop's kernel. It counts on the variable `member`.
//
// Workers count lanes first, then splits, and then vectors. The tiles that a worker has side by
// side are `lanes` tiles apart.
#pragma once

#include "gpu/loops/arrays.h"

namespace steppe::gpu {

class BankWriter {
 public:
  // Launches a kernel that packs the weights in the order in which the loop's threads read them.
  BankWriter(Builder& builder, const RowBody& body, const Places& operands, const Bank& bank,
             const LoopTiling& tiling, int number);

  int phase() const { return bank_.phase; }
  // At the kernel's start: each thread fetches its own weights.
  void hold_weights(Source& source);
  void multiply(Source& source, const LoopArrays& arrays) const;
  // A variable with the panel's element for row `slot` and the member's unit `own`. Empty if the
  // panel is another bank's.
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

  const Bank& bank_;
  const LoopTiling& tiling_;
  const BankTiling& own_;
  // The types of a vector's quad and of a thread's share of a tile, and the tiles in registers.
  const Code quad_, tile_, held_;
  // By member, layer, tile and thread. What lies beyond the weights is zero.
  const Place packed_;
  Code shared_, sums_;
};

}  // namespace steppe::gpu
