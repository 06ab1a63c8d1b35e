#include "cpu/steps/chain_passes.h"

#include <algorithm>
#include <map>
#include <set>

#include "cpu/steps/chain_pairs.h"

namespace steppe::cpu {
namespace {

TilePass pass_of(const Chain::Instruction& instruction) {
  return {instruction.loop, nullptr, instruction.inputs, {instruction.out}};
}

// Collects cheap instructions into a run, which becomes one generated loop. Any other instruction
// goes before the run if its dependencies allow, and otherwise waits until after it.
class TilePassPlanner {
 public:
  TilePassPlanner(const std::vector<Chain::Value>& values, const std::vector<InTile>& in_tile,
                  const std::vector<Chain::Instruction>& instructions)
      : values_(values),
        in_tile_(in_tile),
        uses_left_(values.size()),
        made_in_(values.size(), nullptr) {
    for (const Chain::Instruction& instruction : instructions) {
      for (const int input : instruction.inputs) ++uses_left_[input];
    }
    for (const Chain::Instruction& instruction : instructions) take(instruction);
    close();
  }

  std::vector<TilePass> passes;

 private:
  struct Group {
    std::vector<const Chain::Instruction*> members;
    bool reads_memory = false, writes_memory = false;
  };
  // What instructions must agree on to share a loop.
  struct Kind {
    // 0 while there are only bools.
    std::int64_t lane_bytes = 0;
    bool has_short_rows = false;
  };

  void take(const Chain::Instruction& instruction) {
    if (op_of(instruction)) {
      const Kind kind = kind_of(instruction);
      if (must_follow(instruction, waiting_) || !has_room(kind)) close();
      kind_ = {std::max(kind.lane_bytes, kind_.lane_bytes), kind.has_short_rows};
      for (const int input : instruction.inputs) {
        --uses_left_[input];
        if (made_in_[input] != &run_) operands_.insert(input);
      }
      if (values_[instruction.out].place) operands_.insert(instruction.out);
      join(instruction, run_);
    } else if (must_follow(instruction, run_) || must_follow(instruction, waiting_)) {
      join(instruction, waiting_);
    } else {
      passes.push_back(pass_of(instruction));
    }
  }

  std::optional<graph::Op> op_of(const Chain::Instruction& instruction) const {
    for (const int input : instruction.inputs) {
      const std::int64_t stride = in_tile_[input].column_stride;
      if (stride != 0 && stride != 1) return std::nullopt;
    }
    return jit::op_of(instruction.loop, values_[instruction.inputs.back()].dtype,
                      values_[instruction.out].dtype);
  }

  Kind kind_of(const Chain::Instruction& instruction) const {
    Kind kind;
    const auto meet = [&](int value) {
      const std::int64_t bytes = size_of(values_[value].dtype);
      if (bytes > 1) kind.lane_bytes = std::max<std::int64_t>(bytes, 4);
      kind.has_short_rows = kind.has_short_rows || in_tile_[value].has_short_rows;
    };
    std::ranges::for_each(instruction.inputs, meet);
    meet(instruction.out);
    return kind;
  }

  // Whether the run can take another instruction. A value with uses left needs a register, and may
  // also become an output operand.
  bool has_room(const Kind& kind) const {
    const auto live = std::ranges::count_if(
        run_.members, [&](const Chain::Instruction* each) { return uses_left_[each->out] > 0; });
    const bool lanes_agree =
        kind.lane_bytes == kind_.lane_bytes || kind.lane_bytes == 0 || kind_.lane_bytes == 0;
    return lanes_agree && kind.has_short_rows == kind_.has_short_rows && live < jit::kMostLive &&
           std::ssize(operands_) + live + graph::kMaxTileInputs < jit::kMostOperands &&
           run_.members.size() < kLongestRun;
  }

  bool reads_memory(const Chain::Instruction& instruction) const {
    return std::ranges::any_of(
        instruction.inputs, [&](int input) { return values_[input].role == Chain::Role::Input; });
  }

  // Whether the instruction depends on the group. Any write may update an input, or an earlier
  // write's place, in place.
  bool must_follow(const Chain::Instruction& instruction, const Group& group) const {
    return (values_[instruction.out].is_output() && (group.reads_memory || group.writes_memory)) ||
           (group.writes_memory && reads_memory(instruction)) ||
           std::ranges::any_of(instruction.inputs,
                               [&](int input) { return made_in_[input] == &group; });
  }

  void join(const Chain::Instruction& instruction, Group& group) {
    group.members.push_back(&instruction);
    group.reads_memory = group.reads_memory || reads_memory(instruction);
    group.writes_memory = group.writes_memory || values_[instruction.out].is_output();
    made_in_[instruction.out] = &group;
  }

  void close() {
    // A run of only bools is faster in their own loops, which have four times the lanes.
    const bool is_fused = run_.members.size() > 1 && kind_.lane_bytes > 0 && fuse();
    for (Group* group : {&run_, &waiting_}) {
      for (const Chain::Instruction* instruction : std::exchange(*group, {}).members) {
        if (group == &waiting_ || !is_fused) passes.push_back(pass_of(*instruction));
        made_in_[instruction->out] = nullptr;
      }
    }
    kind_ = {};
    operands_.clear();
  }

  bool fuse() {
    TilePass pass;
    jit::Formula formula;
    std::map<int, int> numbers;
    const auto number_of = [&](int value) {
      const auto [found, is_new] = numbers.try_emplace(value, formula.values.size());
      if (!is_new) return found->second;
      formula.values.push_back({values_[value].dtype, -1, in_tile_[value].column_stride == 0});
      if (made_in_[value] != &run_) {
        pass.inputs.push_back(value);
      } else if (values_[value].place || uses_left_[value] > 0) {
        pass.outputs.push_back(value);
      }
      return found->second;
    };
    for (const Chain::Instruction* instruction : run_.members) {
      jit::Formula::Operation operation{op_of(*instruction).value(), -1, {-1, -1, -1}};
      std::ranges::transform(instruction->inputs, operation.in.begin(), number_of);
      operation.out = number_of(instruction->out);
      formula.operations.push_back(operation);
    }
    int operand = 0;
    for (const std::vector<int>* part : {&pass.inputs, &pass.outputs}) {
      for (const int value : *part) formula.values[numbers.at(value)].operand = operand++;
    }
    pass.fused = jit::fused_loop(formula);
    if (pass.fused == nullptr) return false;
    passes.push_back(std::move(pass));
    return true;
  }

  // An estimate that keeps planning linear, and a loop within the cache of decoded instructions.
  static constexpr std::size_t kLongestRun = 96;

  const std::vector<Chain::Value>& values_;
  const std::vector<InTile>& in_tile_;
  // For each value, its uses by instructions that have not joined a run.
  std::vector<int> uses_left_;
  std::vector<const Group*> made_in_;
  Group run_, waiting_;
  Kind kind_;
  // The values that the run reads from outside, and those that it writes to a place.
  std::set<int> operands_;
};

}  // namespace

std::vector<TilePass> tile_passes_of(const std::vector<Chain::Value>& values,
                                     const std::vector<InTile>& in_tile,
                                     const std::vector<Chain::Instruction>& instructions) {
  if (jit::vector_bytes() > 0) return TilePassPlanner(values, in_tile, instructions).passes;
  std::vector<TilePass> passes;
  for (const Chain::Instruction& each : pair_up(values, instructions))
    passes.push_back(pass_of(each));
  return passes;
}

}  // namespace steppe::cpu
