// The blocked matrix product, over the kernel for one panel of columns. Strides count elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "cpu/simd/kernels.h"
#include "runtime/thread_pool.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace jit {
class PanelKernel;
}

// The right operand is cut into panels, each a few vectors wide. In a packed copy the panels follow
// each other, each with its rows adjacent, so one starts at `first_column` times the depth.
struct Panel {
  std::int64_t first_column;
  std::int64_t columns;
  // The columns, up to a whole number of vectors.
  std::int64_t width;
  // If not null, it takes the place of multiply_panel.
  const jit::PanelKernel* generated = nullptr;
};

// Near-equal panels, whose number is a multiple of `groups` if there are enough vectors.
std::vector<Panel> cut_panels(const ProductKernels& kernels, std::int64_t columns, int groups);

struct Strides {
  std::int64_t row = 0;
  std::int64_t column = 1;
};

// With this much depth, a block of b and a block of a stay in L2 together.
inline constexpr std::int64_t kDepthBlock = 512;
// With a longer stride along its depth, a would cause conflict misses, and is worth copying.
inline constexpr std::int64_t kFarBytes = 1024;

// Position i lies at starts[i / length] + i % length * stride.
struct Runs {
  std::int64_t length, stride;
  std::vector<std::int64_t> starts;
};
// A left operand whose rows and depth are not evenly spaced, such as a convolution's windows.
struct OperandInRuns {
  Runs rows, depth;
};

// out = addend + a * b. The columns of `addend` and `out` are adjacent.
struct MatrixProduct {
  static constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

  const ProductKernels* kernels = nullptr;

  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::vector<Panel> panels;
  Strides a, b, addend, out;
  // Whether an operand has been packed already. Then a's strides count lanes.
  bool a_is_packed = false;
  bool b_is_packed = false;
  // If not null, the one column is computed by this.
  void (*multiply_column)(const PanelProduct&) = nullptr;
  // Likewise for one row, unless b is packed.
  void (*multiply_row)(const PanelProduct&) = nullptr;
  // Replaces a's strides. The whole depth is then used, and a is neither packed nor streamed.
  std::optional<OperandInRuns> a_runs;
  std::int64_t cache_bytes = system::machine().cache_bytes;

  // The most that one call of `run` takes, which bounds its scratch.
  struct Extent {
    std::int64_t rows, width, depth;
  } largest{kUnbounded, kUnbounded, kUnbounded};

  struct Addresses {
    const std::byte* a;
    const std::byte* b;
    const std::byte* addend;
    std::byte* out;
    Lookahead* lookahead = nullptr;
  };

  // Computes some rows and some panels, over the first `used_depth` of the depth.
  void run(const Addresses& at, runtime::Range some_rows, runtime::Range some_panels,
           std::int64_t used_depth, std::byte* scratch) const;
  std::int64_t scratch_bytes() const;

  // How many lanes hold this much depth.
  std::int64_t in_lanes(std::int64_t some_depth) const {
    return kernels->depth_per_lane == 1 ? some_depth : (some_depth + 1) / 2;
  }

 private:
  struct Block;

  bool streams_a_row() const { return multiply_row != nullptr && !b_is_packed; }
  std::int64_t depth_of_a_piece() const;
  std::int64_t bytes_to_pack() const;
  void run_in_pieces(const Addresses& at, runtime::Range some_rows, runtime::Range some_panels,
                     std::int64_t used_depth, std::byte* scratch) const;
  void run_tiles(const Addresses& at, const runtime::Range& some_rows,
                 const runtime::Range& some_panels, const runtime::Range& piece,
                 std::byte* scratch) const;
  // Inline, as a small product is little more than its call.
  __attribute__((always_inline)) inline void run_piece(const Addresses& at,
                                                       const runtime::Range& some_rows,
                                                       const runtime::Range& some_panels,
                                                       const runtime::Range& piece,
                                                       std::byte* scratch) const;
  __attribute__((always_inline)) inline void run_block(const Addresses& at, const Block& block,
                                                       std::byte* scratch, PanelProduct& p) const;
  bool has_generated_code() const { return !panels.empty() && panels[0].generated != nullptr; }
  bool is_worth_copying_a() const;
  bool reads_b_in_place(std::int64_t some_rows) const;
  std::int64_t column_block_bytes() const;
  std::int64_t widest_call() const;
  std::int64_t lanes_in_depth_block() const;
  std::int64_t bytes_to_pack_b() const;
  std::int64_t rows_in_block(std::int64_t row, std::int64_t end) const;
  void supply_a(const std::byte* a_start, std::int64_t row, std::int64_t k, std::int64_t some_depth,
                bool is_reused, std::byte* copy, PanelProduct& p) const;
  const std::byte* packed_panel(const std::byte* b_start, std::int64_t panel, std::int64_t k) const;
};

}  // namespace steppe::cpu
