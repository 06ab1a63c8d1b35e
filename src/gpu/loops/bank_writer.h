// The code of a bank of products in a loop's kernel. It counts on the variable `member`.
#pragma once

#include "gpu/loops/arrays.h"

namespace steppe::gpu {

class BankWriter {
 public:
  // Launches a kernel that packs the weights in the order in which the loop's threads read them.
  BankWriter(Builder& builder, const RowBody& body, const Places& operands, const Bank& bank,
             const Tiling& tiling, int number);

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
  void multiply_quads(Source& source, int first, int end, const Code& weights,
                      std::int64_t stride) const;
  Code packed_quad(Source& source, const Code& number) const;

  const Bank& bank_;
  const Tiling& tiling_;
  const BankTiling& own_;
  // The type of a quad, and the array of those in registers.
  const Code quad_, held_;
  // By member, quad of depth, column and thread.
  const Place packed_;
  Code shared_, sums_;
};

}  // namespace steppe::gpu
