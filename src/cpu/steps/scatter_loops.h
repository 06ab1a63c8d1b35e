// The loops that fold rows of updates into a table, in order.
#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/steps/index_walk.h"

namespace steppe::cpu {

// The rows of a table that one of several threads looks after.
struct RowOwner {
  int part = 0;
  int parts = 1;
  // These spread the rows over the values of 32 bits, which the parts share evenly.
  int shift = 0;
  std::uint32_t factor = 0;

  bool owns(std::int64_t row) const {
    const std::uint64_t spread = static_cast<std::uint32_t>(row >> shift) * factor;
    return static_cast<int>(spread * parts >> 32) == part;
  }
};

// One thread's work. Strides count bytes, and both pointers are to its first column.
struct Scattering {
  const std::byte* updates;
  std::int64_t update_stride;
  std::byte* table;
  std::int64_t row_stride;
  std::int64_t columns;
  RowOwner owner;
  // So many positions in a row have one update. 1 for a narrow loop.
  std::int64_t repeats = 1;
};

class ScatterLoop {
 public:
  ScatterLoop(graph::Op fold, DType dtype, std::int64_t width);

  // Whether it takes a row element by element. It then looks after all rows.
  bool is_narrow() const { return narrow_ != nullptr; }
  // Takes the updates at those positions.
  void operator()(const IndexWalk& walk, runtime::Range some, const Scattering& work) const;

  using Narrow = void (*)(const IndexWalk&, runtime::Range, const Scattering&);

 private:
  void fold_rows(const RowPair* pairs, std::int64_t count, std::int64_t columns) const;

  graph::Op fold_;
  Narrow narrow_;
  // Null unless they have this fold and dtype.
  const FoldKernels* kernels_;
  graph::TileLoop row_loop_;
};

}  // namespace steppe::cpu
