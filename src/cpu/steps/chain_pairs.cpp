#include "cpu/steps/chain_pairs.h"

#include <algorithm>

#include "cpu/loops.h"

namespace steppe::cpu {
namespace {

std::optional<graph::Op> arithmetic_of(const Chain::Instruction& instruction, DType dtype) {
  using graph::Op;
  for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::MulOrZero, Op::DivOrZero}) {
    if (instruction.loop != nullptr && instruction.loop == kernels().elementwise(op, dtype))
      return op;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Chain::Instruction> pair_up(const std::vector<Chain::Value>& values,
                                        std::vector<Chain::Instruction> instructions) {
  constexpr int kNone = -1;
  std::vector<int> uses(values.size());
  for (const Chain::Instruction& instruction : instructions) {
    for (const int input : instruction.inputs) ++uses[input];
  }
  const auto is_in_memory = [&](int value) { return values[value].place.has_value(); };
  std::vector<int> made_by(values.size(), kNone);
  int last_write = kNone;
  for (int i = 0; i < std::ssize(instructions); ++i) {
    Chain::Instruction& outer = instructions[i];
    const DType dtype = values[outer.out].dtype;
    const std::optional<graph::Op> outer_op = arithmetic_of(outer, dtype);
    for (int side = 0; outer_op && side < 2; ++side) {
      const int between = outer.inputs[side];
      if (made_by[between] == kNone || uses[between] > 1 || is_in_memory(between)) continue;
      Chain::Instruction& inner = instructions[made_by[between]];
      // A write between the two ops may have updated the inner op's input in place.
      if (last_write > made_by[between] &&
          std::any_of(inner.inputs.begin(), inner.inputs.end(), is_in_memory))
        continue;
      const std::optional<graph::Op> inner_op = arithmetic_of(inner, dtype);
      const graph::TileLoop loop =
          inner_op ? kernels().pair(*inner_op, *outer_op, side == 1, dtype) : nullptr;
      if (loop == nullptr) continue;
      outer = {
          outer.name, loop, {inner.inputs[0], inner.inputs[1], outer.inputs[1 - side]}, outer.out};
      inner.out = kNone;
      break;
    }
    made_by[outer.out] = i;
    if (is_in_memory(outer.out)) last_write = i;
  }
  std::erase_if(instructions, [](const Chain::Instruction& each) { return each.out == kNone; });
  return instructions;
}

}  // namespace steppe::cpu
