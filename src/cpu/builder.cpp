#include "cpu/builder.h"

#include <algorithm>

#include "compile/tiling.h"
#include "cpu/fenced_workspace.h"
#include "graph/message.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace {

using graph::message;

// A buffer up to this size counts as cached. It is the same on every machine, so that the counts of
// bytes are too.
constexpr std::int64_t kCachedBytes = std::int64_t{1} << 20;

}  // namespace

std::string threads_note(int parts) { return parts > 1 ? message(" on ", parts, " threads") : ""; }

std::string teams_note(Teams teams) {
  if (teams.size == 1) return threads_note(teams.count);
  return message(" on ", teams.count, teams.count == 1 ? " team of " : " teams of ", teams.size,
                 " threads");
}

Builder::Builder(int threads, bool unrolls_loops)
    : unrolls_loops_(unrolls_loops), crews_{{0, {1, threads}, kSharedSlot, 1}} {
  plan_.threads = threads;
}

const Builder::Crew& Builder::crew_at(int depth) const {
  return *std::find_if(crews_.rbegin(), crews_.rend(),
                       [&](const Crew& crew) { return crew.depth <= depth; });
}

Teams Builder::teams_for(const graph::Node& row_blocks) const {
  return compile::teams_of(row_blocks.attributes, crews_.back().teams.size);
}

void Builder::enter_blocks(Teams teams, int strands, std::int64_t rounds) {
  enter({ScopeKind::RowBlocks, rounds});
  const Crew outer = crews_.back();
  const auto slot_for = [&](int count) { return count > 1 ? new_slot() : outer.slot; };
  crews_.push_back({depth(), teams, slot_for(teams.count), outer.copies * teams.count, strands,
                    slot_for(strands)});
}

BlockMemory Builder::leave_blocks() {
  const Crew crew = crews_.back();
  crews_.pop_back();
  leave();
  return {lay_out(crew.slot, crew.teams.count), lay_out(crew.strand_slot, crew.strands)};
}

TeamMemory Builder::lay_out(int slot, int count) {
  TeamMemory memory{slot};
  if (count == 1) return memory;
  // Processors fetch cache lines in pairs, so a gap keeps two teams from sharing a pair.
  constexpr std::int64_t kGap = 64;
  const TensorSpec all{DType::UInt8, {assign_offsets(slot)[0] + kGap}};
  for (int team = 0; team < count; ++team) {
    // With no copies, profiles list the tensors inside this buffer, and not the buffer itself.
    const Place own = allocate_in(crews_.back().slot, depth(), all, /*copies=*/0);
    memory.starts.push_back(use(own, 0));
    if (kFencesBuffers) plan_.inner_slots[own.buffer] = slot;
  }
  return memory;
}

Place Builder::allocate_at(int depth, const TensorSpec& spec) {
  return allocate_in(crew_at(depth).slot, depth, spec, crew_at(depth).copies);
}

Place Builder::allocate_for_loop(const TensorSpec& spec) {
  const Crew& crew = crews_.back();
  if (crew.depth < depth()) return allocate_in(crew.slot, depth() - 1, spec, crew.copies);
  return allocate_in(crew.strand_slot, depth() - 1, spec,
                     crew.copies / crew.teams.count * crew.strands);
}

Place Builder::constant(DType dtype, std::uint64_t bits) {
  const auto offset = static_cast<std::int64_t>(plan_.constants.size() * sizeof bits);
  plan_.constants.push_back(bits);
  return refer_to({kConstantSlot, offset}, 0, dtype, {});
}

Place Builder::at_slot(int slot, DType dtype, graph::Layout layout) {
  layout.offset = 0;
  return refer_to({slot}, depth(), dtype, std::move(layout));
}

Place Builder::at_moving_slot(int slot, DType dtype, graph::Layout layout) {
  Place place = at_slot(slot, dtype, std::move(layout));
  moving_buffers_.insert(place.buffer);
  return place;
}

bool Builder::stays_cached(int buffer, std::int64_t bytes) const {
  int loop = depth();
  while (scope(loop).kind == ScopeKind::Branch) --loop;
  return loop > 0 && (buffers()[buffer].depth < loop || !moving_buffers_.contains(buffer)) &&
         std::max(bytes, buffers()[buffer].life.bytes) <= kCachedBytes;
}

void Builder::count_product(std::int64_t flops, DType dtype) {
  next_.work.product_flops = flops;
  next_.dtype = dtype;
}

void Builder::mark_plain(std::string_view kernel) {
  next_.kernel = graph::intern(std::string(kernel));
  next_.is_plain = true;
}

Operand Builder::use(const Place& place) {
  return use(place, place.layout.distinct_elements() * size_of(place.dtype));
}

Operand Builder::use(const Place& place, std::int64_t bytes) {
  touch(place, bytes);
  if (!stays_cached(place.buffer, bytes)) next_.work.memory_bytes += bytes;
  return {place.buffer, place.layout.offset * size_of(place.dtype)};
}

void Builder::need_scratch(std::int64_t bytes) {
  plan_.scratch_bytes = std::max(plan_.scratch_bytes, bytes);
}

void Builder::begin_entry(const Places& operands) {
  entry_ = {};
  for (const Place& place : operands) {
    const auto found = holders_.find(place.buffer);
    if (found == holders_.end()) continue;
    const auto bytes = static_cast<double>(place.layout.distinct_elements() * size_of(place.dtype));
    (found->second > 1 ? entry_.spread_bytes : entry_.gathered_bytes) += bytes;
    entry_.holders = std::max(entry_.holders, found->second);
  }
}

void Builder::end_entry(const Places& results) {
  note_holders(results, std::exchange(entry_, {}).threads);
}

void Builder::note_holders(const Places& results, int threads) {
  for (const Place& place : results) holders_[place.buffer] = threads;
}

int Builder::parts_for(double cycles) {
  int threads = parts_at(depth(), cycles);
  if (threads == 1 && entry_.holders > 1) {
    // A single thread would have to fetch at least half of the bytes that are spread over several
    // caches.
    const double passing =
        (entry_.spread_bytes - entry_.gathered_bytes) / 2 / system::rates().passed_bytes;
    threads = std::min(entry_.holders, parts_at(depth(), cycles + passing));
  }
  entry_.threads = std::max(entry_.threads, threads);
  return threads;
}

int Builder::parts_at(int depth, double cycles) const {
  return compile::threads_for(cycles, crew_at(depth).teams.size);
}

void Builder::emit_at(int depth, std::unique_ptr<Step> step, const std::string& text) {
  if (depth == 0) next_.work.memory_bytes = next_.work.bytes;
  step->number = record(depth, text);
  steps_.push_back(std::move(step));
}

void Builder::add_undo(int first_step, const Block& block) {
  add_body("if a step fails:", block, 0);
  plan_.undos.emplace_back(first_step, take_steps(block));
}

Plan Builder::finish() {
  plan_.shared_bytes = assign_offsets(kSharedSlot)[0];
  plan_.steps = take_steps(lowering::Builder::finish(plan_));
  for (const Buffer& buffer : buffers()) {
    if (kFencesBuffers) plan_.buffer_bytes.push_back(buffer.is_used() ? buffer.life.bytes : 0);
  }
  return std::move(plan_);
}

}  // namespace steppe::cpu
