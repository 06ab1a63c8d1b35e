#include "cpu/builder.h"

#include <algorithm>

#include "cpu/fenced_workspace.h"
#include "graph/message.h"
#include "runtime/rehearsal.h"

namespace steppe::cpu {
namespace {

using graph::message;

// With less than this each, threads lose more to waking and to moving data than they gain.
constexpr double kCyclesPerPart = 4000;
// The same on every machine, so that counts of bytes are too.
constexpr std::int64_t kCachedBytes = std::int64_t{1} << 20;

}  // namespace

std::string threads_note(int parts) { return parts > 1 ? message(" on ", parts, " threads") : ""; }

bool Builder::is_per_thread(int depth) const {
  while (depth > 0 && scope(depth).kind != ScopeKind::RowBlocks) --depth;
  return depth > 0;
}

Place Builder::allocate_for(int depth, bool per_thread, const TensorSpec& spec) {
  return per_thread ? allocate_in(kLocalSlot, depth, spec, plan_.threads)
                    : allocate_in(kSharedSlot, depth, spec);
}

Place Builder::allocate_at(int depth, const TensorSpec& spec) {
  return allocate_for(depth, is_per_thread(depth), spec);
}

Place Builder::allocate_for_loop(const TensorSpec& spec) {
  return allocate_for(depth() - 1, is_per_thread(depth()), spec);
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

int Builder::parts_at(int depth, double cycles) const {
  if (is_per_thread(depth)) return 1;
  const double rehearsed = runtime::rehearsal() ? runtime::rehearsal()->cycles_per_part : 0;
  const double parts = cycles / (rehearsed > 0 ? rehearsed : kCyclesPerPart);
  return static_cast<int>(std::clamp<double>(parts, 1, plan_.threads));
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
  plan_.local_bytes = assign_offsets(kLocalSlot)[0];
  plan_.steps = take_steps(lowering::Builder::finish(plan_));
  for (const Buffer& buffer : buffers()) {
    if (kFencesBuffers) plan_.buffer_bytes.push_back(buffer.is_used() ? buffer.life.bytes : 0);
  }
  return std::move(plan_);
}

}  // namespace steppe::cpu
