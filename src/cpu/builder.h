// Collects a program's steps for the CPU, and the slots and scratch that its threads need.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "compile/teams.h"
#include "cpu/step.h"
#include "lowering/builder.h"

namespace steppe::cpu {

using compile::Teams;
using lowering::Block;
using lowering::Place;
using lowering::Places;
using lowering::ScopeKind;
using lowering::Sink;
using lowering::Sinks;

// Such as " on 2 threads", and nothing for one.
std::string threads_note(int parts);
// Like `threads_note`, or such as " on 4 teams of 2 threads".
std::string teams_note(Teams teams);

// Everything that a built program consists of.
struct Plan : lowering::Outline {
  Steps steps;
  // Each entry undoes a write to a variable. It runs if the step with that number, or a later one,
  // fails.
  std::vector<std::pair<int, Steps>> undos;
  // Only for a FencedWorkspace: each buffer's size, and for a buffer that is a team's memory, the
  // slot of the buffers inside it.
  std::vector<std::int64_t> buffer_bytes;
  std::map<int, int> inner_slots;
  std::vector<std::uint64_t> constants;
  int slot_count = kFirstArgumentSlot;
  int threads = 1;
  std::int64_t shared_bytes = 0;
  std::int64_t scratch_bytes = 0;
};

// Where the teams or strands of row blocks keep their values.
struct TeamMemory {
  int slot = kSharedSlot;
  // The start of each team's memory. Empty for a single team, which uses the memory of the
  // enclosing scope.
  std::vector<Operand> starts;

  // Points the slot at the team's memory. `frame` is that of the team's first thread.
  void enter(const Frame& frame, int team) const {
    if (!starts.empty()) frame.slot(slot).address = frame[starts[team]];
  }
};

struct BlockMemory {
  TeamMemory teams;
  // The values that last from one block of a strand to the next.
  TeamMemory strands;
};

class Builder final : public lowering::Builder {
 public:
  Builder(int threads, bool unrolls_loops);
  // Whether small loops may become machine code. See unrolled/unrolled_loop.h.
  bool unrolls_loops() const { return unrolls_loops_; }

  void lower(const graph::Graph& graph, const Places& parameters, const Sinks& sinks) override;
  void emit_delivery(const Place& from, const Sink& to) override;
  void emit_deliveries(const std::vector<std::pair<Place, Sink>>& deliveries) override;

  // For a RowBlocks in the innermost scope.
  Teams teams_for(const graph::Node& row_blocks) const;
  // Use these in place of `enter` and `leave` for row blocks. A strand (see runtime/pool/strands.h)
  // has at most `rounds` blocks.
  void enter_blocks(Teams teams, int strands, std::int64_t rounds);
  BlockMemory leave_blocks();

  // Inside row blocks, each team gets its own copy.
  Place allocate_at(int depth, const TensorSpec& spec) override;
  // A buffer that keeps its contents through all iterations of the innermost loop. In row blocks,
  // each strand gets its own copy.
  Place allocate_for_loop(const TensorSpec& spec);
  Place constant(DType dtype, std::uint64_t bits) override;
  int slot_count() const { return plan_.slot_count; }
  int new_slot() { return plan_.slot_count++; }
  // Allocates a Scope's counter, which is two slots: the current iteration, and the number of
  // iterations.
  int new_counter() { return (plan_.slot_count += 2) - 2; }
  // Memory that starts at whatever address a slot holds.
  Place at_slot(int slot, DType dtype, graph::Layout layout);
  // Like `at_slot`, for an address that the innermost loop advances in each iteration.
  Place at_moving_slot(int slot, DType dtype, graph::Layout layout);

  // Call it for each place that a step touches, just before emitting that step.
  Operand use(const Place& place);
  // Use this form if the step reads or writes only `bytes` of the place.
  Operand use(const Place& place, std::int64_t bytes);
  // These describe the step that is emitted next.
  void count_elements(std::int64_t count) { next_.work.elements += count; }
  void count_product(std::int64_t flops, DType dtype);
  void mark_plain(std::string_view kernel);
  void need_scratch(std::int64_t bytes);
  // Chooses how many threads share a step that takes `cycles` on one. It chooses more if the
  // operands lie in several threads' caches, and gathering them would cost more than a barrier. The
  // choice is noted, so that `end_entry` knows which caches hold the results.
  int parts_for(double cycles);
  // The choice from `cycles` alone, for the scope at `depth`. It is not noted.
  int parts_at(int depth, double cycles) const;

  // These enclose the steps of one node or fused group, and give the places that it reads and
  // writes.
  void begin_entry(const Places& operands);
  void end_entry(const Places& results);
  // Notes that the results' rows are spread over the caches of this many threads.
  void note_holders(const Places& results, int threads);

  // The text starts with the kernel's name.
  void emit(std::unique_ptr<Step> step, const std::string& text) {
    emit_at(depth(), std::move(step), text);
  }
  // If `depth` is that of an outer scope, the step runs before the loop that is being built there.
  void emit_at(int depth, std::unique_ptr<Step> step, const std::string& text);
  int step_count() const { return static_cast<int>(steps_.size()); }
  void add_undo(int first_step, const Block& block);
  Steps take_steps(const Block& block) { return lowering::take_from(steps_, block); }

  Plan finish();

 private:
  // The threads that run the scopes from `depth` inwards, and the slots of their memory. Each level
  // of row blocks has a Crew.
  struct Crew {
    int depth;
    Teams teams;
    int slot;
    // How many copies of each buffer exist, counting those of the enclosing teams.
    int copies;
    int strands = 1;
    int strand_slot = kSharedSlot;
  };

  const Crew& crew_at(int depth) const;
  TeamMemory lay_out(int slot, int count);
  bool stays_cached(int buffer, std::int64_t bytes) const;

  bool unrolls_loops_;
  Plan plan_;
  Steps steps_;
  std::vector<Crew> crews_;
  std::unordered_set<int> moving_buffers_;
  // How many threads wrote each buffer, where that is known.
  std::unordered_map<int, int> holders_;
  // For the current entry: the operand bytes that are in one thread's cache, those that are spread
  // over several, the most threads that hold an operand, and the most threads that any of its steps
  // was given.
  struct Entry {
    double gathered_bytes = 0, spread_bytes = 0;
    int holders = 1;
    int threads = 1;
  };
  Entry entry_;
};

}  // namespace steppe::cpu
