#include "cpu/builder.h"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "graph/message.h"

namespace steppe::cpu {
namespace {

using graph::message;

// With less than this each, threads lose more to waking and to moving data than they gain.
constexpr double kCyclesPerPart = 4000;

}  // namespace

std::string to_string(const Place& place) {
  const graph::Layout& layout = place.layout;
  return message("b", place.buffer, layout.offset != 0 ? message("+", layout.offset) : "",
                 layout.shape, layout.is_c_order() ? "" : message("/", layout.strides));
}

std::string threads_note(int parts) { return parts > 1 ? message(" on ", parts, " threads") : ""; }

Builder::Builder(int threads) : threads_(threads), levels_(1) {
  plan_.slot_count = kFirstArgumentSlot;
}

bool Builder::is_per_thread(int depth) const {
  return std::any_of(levels_.begin(), levels_.begin() + depth + 1,
                     [](const Level& level) { return level.scope.kind == ScopeKind::RowBlocks; });
}

Place Builder::add_buffer(Buffer buffer, DType dtype, graph::Layout layout) {
  buffers_.push_back(std::move(buffer));
  return {static_cast<int>(buffers_.size()) - 1, dtype, std::move(layout), buffers_.back().depth};
}

Place Builder::allocate_at(int depth, const TensorSpec& spec) {
  const Location location{is_per_thread(depth) ? kLocalSlot : kSharedSlot};
  return add_buffer(
      {{spec.bytes(), -1}, depth, location, {spec, label_, is_per_thread(depth) ? threads_ : 1}},
      spec.dtype, graph::Layout::c_order(spec.shape));
}

Place Builder::constant(DType dtype, std::uint64_t bits) {
  const auto offset = static_cast<std::int64_t>(plan_.constants.size() * sizeof bits);
  plan_.constants.push_back(bits);
  return add_buffer({.location = {kConstantSlot, offset}}, dtype, {});
}

Place Builder::at_slot(int slot, DType dtype, graph::Layout layout) {
  layout.offset = 0;
  return add_buffer({.depth = depth(), .location = {slot}}, dtype, std::move(layout));
}

Operand Builder::use(const Place& place) {
  Buffer& buffer = buffers_.at(place.buffer);
  if (buffer.life.first < 0) buffer.life.first = now_;
  buffer.life.last = now_;
  if (buffer.depth < depth()) levels_[buffer.depth + 1].outer_buffers.push_back(place.buffer);
  return {place.buffer, place.layout.offset * size_of(place.dtype)};
}

void Builder::need_scratch(std::int64_t bytes) {
  plan_.scratch_bytes = std::max(plan_.scratch_bytes, bytes);
}

int Builder::parts_at(int depth, double cycles) const {
  if (is_per_thread(depth)) return 1;
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerPart, 1, threads_));
}

void Builder::emit_at(int depth, std::unique_ptr<const Step> step, const std::string& text) {
  Block& block = levels_[depth].block;
  block.steps.push_back(std::move(step));
  block.text += (label_ != nullptr ? message(text, "  # ", *label_) : text) + "\n";
  ++now_;
}

void Builder::list_body(const std::string& title, Block& body) {
  std::string& text = levels_.back().block.text;
  if (!title.empty()) text += "  " + title + "\n";
  std::istringstream lines(std::exchange(body.text, {}));
  for (std::string line; std::getline(lines, line);) text += "  | " + line + "\n";
}

void Builder::begin_writes() {
  if (depth() == 0 && !first_write_) first_write_ = levels_[0].block.steps.size();
}

void Builder::enter(Scope scope) { levels_.push_back({std::move(scope), {}, now_}); }

Block Builder::take_block() { return std::exchange(levels_.back().block, {}); }

void Builder::leave() {
  const Level& level = levels_.back();
  for (const int index : level.outer_buffers) {
    compile::Lifetime& life = buffers_[index].life;
    life.first = std::min(life.first, level.start);
    life.last = now_;
  }
  levels_.pop_back();
}

std::optional<int> Builder::steady_loop(const Place& place) const {
  for (int level = place.varies_at + 1; level <= depth(); ++level) {
    if (levels_[level].scope.kind != ScopeKind::Branch) return level;
  }
  return std::nullopt;
}

std::int64_t Builder::assign_offsets(int slot) {
  std::vector<Buffer*> chosen;
  std::vector<compile::Lifetime> lifetimes;
  for (Buffer& buffer : buffers_) {
    if (buffer.location.slot != slot || buffer.life.first < 0) continue;
    chosen.push_back(&buffer);
    lifetimes.push_back(buffer.life);
  }
  const compile::MemoryPlan memory = compile::plan_memory(lifetimes);
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i]->location.offset = memory.offsets[i];
  return memory.bytes;
}

std::vector<runtime::TensorUse> Builder::tensors_when_fullest() const {
  const auto is_planned = [](const Buffer& buffer) {
    return buffer.life.bytes > 0 && buffer.life.first >= 0;
  };
  std::vector<std::int64_t> in_use(now_ + 2);
  for (const Buffer& buffer : buffers_) {
    if (!is_planned(buffer)) continue;
    in_use[buffer.life.first] += buffer.life.bytes * buffer.use.copies;
    in_use[buffer.life.last + 1] -= buffer.life.bytes * buffer.use.copies;
  }
  std::partial_sum(in_use.begin(), in_use.end(), in_use.begin());
  const std::int64_t fullest = std::max_element(in_use.begin(), in_use.end()) - in_use.begin();
  std::vector<runtime::TensorUse> tensors;
  for (const Buffer& buffer : buffers_) {
    if (is_planned(buffer) && buffer.life.first <= fullest && fullest <= buffer.life.last)
      tensors.push_back(buffer.use);
  }
  return tensors;
}

Plan Builder::finish() {
  plan_.block = take_block();
  plan_.first_write = first_write_.value_or(plan_.block.steps.size());
  plan_.threads = threads_;
  plan_.fullest = tensors_when_fullest();
  plan_.shared_bytes = assign_offsets(kSharedSlot);
  plan_.local_bytes = assign_offsets(kLocalSlot);
  plan_.locations.reserve(buffers_.size());
  for (const Buffer& buffer : buffers_) plan_.locations.push_back(buffer.location);
  // A model with many shapes keeps a plan for each.
  plan_.fullest.shrink_to_fit();
  plan_.block.text.shrink_to_fit();
  return std::move(plan_);
}

}  // namespace steppe::cpu
