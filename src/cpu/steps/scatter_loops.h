// The loops that fold rows of updates into a table, in order.
#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/steps/index_walk.h"

namespace steppe::cpu {

// Says which rows of a table belong to one of several threads.
struct RowOwner {
  int part = 0;
  int parts = 1;
  // These map a row to a 32-bit value. The parts divide that range evenly.
  int shift = 0;
  std::uint32_t factor = 0;

  bool owns(std::int64_t row) const {
    const std::uint64_t spread = static_cast<std::uint32_t>(row >> shift) * factor;
    return static_cast<int>(spread * parts >> 32) == part;
  }
};

// One thread's work. Strides count bytes, and both pointers are to the thread's first column.
struct Scattering {
  const std::byte* updates;
  std::int64_t update_stride;
  std::byte* table;
  std::int64_t row_stride;
  std::int64_t columns;
  RowOwner owner;
  // How many consecutive positions share one row of updates. It must be 1 for a narrow loop.
  std::int64_t repeats = 1;
};

class ScatterLoop {
 public:
  ScatterLoop(graph::Op fold, DType dtype, std::int64_t width);

  // Whether it handles rows element by element. A narrow loop ignores the RowOwner.
  bool is_narrow() const { return narrow_ != nullptr; }
  // Applies the updates at those positions.
  void operator()(const IndexWalk& walk, runtime::Range some, const Scattering& work) const;

  using Narrow = void (*)(const IndexWalk&, runtime::Range, const Scattering&);

 private:
  void fold_rows(const RowPair* pairs, std::int64_t count, std::int64_t columns) const;

  graph::Op fold_;
  Narrow narrow_;
  // Null unless there are vector kernels for this fold and dtype.
  const FoldKernels* kernels_;
  graph::TileLoop row_loop_;
};

}  // namespace steppe::cpu
