// How far rounding can move a program's results, found by trying.
//
// The compiler may reorder sums, flush denormals, change the sign of a zero and keep 16-bit values
// in float32. So this interprets the program again, and moves the result of each inexact op at
// random by a little more than those could. The spread of such runs follows cancellation, loops and
// comparisons as no fixed tolerance can, and is zero for whatever is exact.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "graph/traverse.h"

namespace steppe::testing {

class NoisyInterpreter {
 public:
  // Each `sample` gives other noise.
  graph::Arrays run(const graph::Graph& graph, const graph::Arrays& arguments, int sample);

 private:
  struct Instruction {
    const graph::Node* node;
    std::vector<std::size_t> inputs;
    // For a sum, the same op in float64. On magnitudes it gives the size of the sum's terms.
    Tensor wide_twin;
    // How many terms a sum has, or the sum that an Add may be fused into.
    double terms = 0;
    // How many rows were scattered into zeros to make the value, or to make its element-wise
    // operands.
    double indices = 0;
    // Whether those rows are a gradient's, and which operand with such rows the op scales, or -1.
    bool is_gradient = false;
    int scaled_rows = -1;
    // Whether the value is made from an Iota, and whether from a comparison with such a value, as a
    // one-hot matrix is. For a Dot, which operand is one-hot, or -1.
    bool counts = false, is_one_hot = false;
    int one_hot_operand = -1;
  };
  // A value's number is that of its parameter, or follows those in the order of the instructions.
  struct Listing {
    std::deque<Instruction> instructions;
    std::vector<std::size_t> results;
    std::size_t parameters = 0;
    // For a branch, what makes each operand. Null for a parameter of the whole program.
    std::vector<const Instruction*> operands;

    const Instruction* maker_of(std::size_t value) const {
      if (value >= parameters) return &instructions[value - parameters];
      return operands.empty() ? nullptr : operands[value];
    }
    double terms_of(std::size_t value) const {
      return value < parameters ? 0 : instructions[value - parameters].terms;
    }
  };

  const Listing& listing_of(const graph::Graph& graph,
                            std::vector<const Instruction*> operands = {});
  static void follow_rows(const Listing& listing, Instruction& instruction);
  static void follow_one_hot(const Listing& listing, Instruction& instruction);
  graph::Arrays interpret(const graph::Graph& graph, const graph::Arrays& arguments);
  graph::Arrays run_control(const graph::Node& node, const graph::Arrays& inputs);
  graph::Arrays run_loop(const graph::Node& node, const graph::Arrays& inputs);
  graph::Array compute(const Instruction& instruction, graph::Arrays& inputs);
  // Moves each element by up to `ulps` of its own size, and by a few of its `terms` if given.
  void disturb(const graph::Array& values, double ulps, const double* terms, double terms_epsilon);
  // From -1 to 1.
  double noise();

  std::unordered_map<const graph::Graph*, Listing> listings_;
  std::uint64_t state_ = 0;
  double amplitude_ = 1;
  // Whether this run acts as if 16-bit values might stay in float32 between ops.
  bool keeps_halves_wide_ = false;
  // Whether it acts as if a table's untouched rows stayed zero, whatever number scales them.
  bool keeps_rows_zero_ = false;
  // Whether it acts as if the zeros of a one-hot matrix were absent from a product.
  bool looks_up_ = false;
  // Whether a sum that lies within its rounding of zero is zero, as in another order it may be.
  bool cancels_ = false;
};

}  // namespace steppe::testing
