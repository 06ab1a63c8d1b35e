// Machine code for a run of cheap element-wise ops, whose values then stay in registers. It gives
// the same bits as the ops' separate loops, which are its oracle and its fallback.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "cpu/jit/code.h"
#include "graph/op.h"
#include "graph/tile.h"
#include "steppe/dtype.h"

namespace steppe::cpu::jit {

// The most values in memory, and the most in registers at once, of one Formula.
inline constexpr int kMostOperands = 32;
inline constexpr int kMostLive = 12;

// A sequence of ops on numbered values. Apart from bools, bytes and 16-bit floats, all values have
// elements of the same size.
struct Formula {
  struct Value {
    DType dtype;
    // Its index among the loop's operands, or -1 if it is neither read from memory nor stored.
    int operand = -1;
    // Whether one element is broadcast along a whole row.
    bool repeats = false;
  };
  struct Operation {
    // Identity is a copy.
    graph::Op op;
    int out;
    // Unused inputs are -1.
    std::array<int, graph::kMaxTileInputs> in;
  };

  std::vector<Value> values;
  std::vector<Operation> operations;
};

struct Operand {
  std::byte* data;
  std::int64_t row_bytes;
};

class FusedLoop {
 public:
  explicit FusedLoop(const std::vector<std::uint8_t>& bytes) : code_(bytes) {}

  bool is_ready() const { return code_.is_ready(); }
  // `rows` must be at least 1. The code may overwrite `operands`.
  void run(Operand* operands, std::int64_t rows, std::int64_t columns) const {
    code_.call(operands, rows, columns);
  }

 private:
  Code code_;
};

// Identifies the op that a vector loop computes, if a Formula can hold it. `from` is the dtype of
// its last input.
std::optional<graph::Op> op_of(graph::TileLoop loop, DType from, DType to);
// Equal formulas share their code. Returns null if there is no executable memory.
std::shared_ptr<const FusedLoop> fused_loop(const Formula& formula);

}  // namespace steppe::cpu::jit
