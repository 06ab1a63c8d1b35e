#include "lowering/builder.h"

#include <algorithm>
#include <sstream>

#include "graph/message.h"
#include "runtime/plan_overrides.h"

namespace steppe::lowering {
namespace {

using graph::message;

bool lists_uses() { return runtime::plan_overrides() && runtime::plan_overrides()->lists_uses; }

bool has_gaps(const Place& place) {
  return !place.shape().empty() && place.shape().back() > 1 && std::abs(place.strides().back()) > 1;
}

}  // namespace

std::string to_string(const Place& place) {
  if (place.kind != Place::Kind::Memory)
    return message(place.kind == Place::Kind::Iota ? "iota" : "number", place.shape());
  return message("b", place.buffer, describe(place.layout));
}

Place Builder::refer_to(Location location, int depth, DType dtype, graph::Layout layout) {
  buffers_.push_back({.depth = depth, .location = location});
  return {.dtype = dtype,
          .layout = std::move(layout),
          .buffer = static_cast<int>(buffers_.size()) - 1,
          .varies_at = depth};
}

Place Builder::allocate_in(int slot, int depth, const TensorSpec& spec, int copies) {
  Place place = refer_to({slot}, depth, spec.dtype, graph::Layout::c_order(spec.shape));
  buffers_.back().life.bytes = spec.bytes();
  buffers_.back().use = {spec, label_, copies};
  return place;
}

Place Builder::allocate_at(int depth, const TensorSpec& spec) {
  return allocate_in(kWorkspaceSlot, depth, spec);
}

void Builder::touch(const Place& place, std::int64_t bytes) {
  Buffer& buffer = buffers_.at(place.buffer);
  next_.work.bytes += bytes;
  if (bytes > 0 && lists_uses())
    uses_ += message(" ", place.buffer, ":", bytes, has_gaps(place) ? "s" : "");
  if (!buffer.is_used()) buffer.life.first = now_;
  buffer.life.last = now_;
  if (buffer.depth < depth()) levels_[buffer.depth + 1].outer_buffers.push_back(place.buffer);
}

void Builder::note_window(const Place& part, const Place& whole) {
  if (lists_uses())
    uses_ += message(" ", part.buffer, "<", whole.buffer, "/", depth(), part.is_dense() ? "" : "s");
}

int Builder::record(int depth, const std::string& text) {
  Block& block = levels_[depth].block;
  next_.label = label_;
  if (next_.kernel == nullptr) next_.kernel = graph::intern(text.substr(0, text.find(' ')));
  block.work.add(next_.work);
  block.text += text;
  if (!uses_.empty()) block.text += "  @" + std::exchange(uses_, {});
  block.text += label_ != nullptr ? message("  # ", *label_, "\n") : "\n";
  infos_.push_back(std::exchange(next_, {}));
  return block.steps.emplace_back(static_cast<int>(now_++));
}

Block Builder::leave() {
  Level level = std::move(levels_.back());
  levels_.pop_back();
  for (const int index : level.outer_buffers) {
    compile::Lifetime& life = buffers_[index].life;
    life.first = std::min(life.first, level.start);
    life.last = now_;
  }
  return std::move(level.block);
}

std::optional<int> Builder::loop_inside(int outer) const {
  for (int level = outer + 1; level <= depth(); ++level) {
    if (levels_[level].scope.is_loop()) return level;
  }
  return std::nullopt;
}

void Builder::add_body(const std::string& title, const Block& body, std::int64_t times) {
  Block& block = levels_.back().block;
  for (const int number : body.steps) infos_[number].parent = block.steps.back();
  block.work.add(body.work, times);
  if (!title.empty()) block.text += "  " + title + "\n";
  std::istringstream lines(body.text);
  for (std::string line; std::getline(lines, line);) block.text += "  | " + line + "\n";
}

void Builder::add_branches(const std::array<Block, 2>& branches) {
  using runtime::Work;
  add_body("if true:", branches[0], 0);
  add_body("if false:", branches[1], 0);
  for (const auto part :
       {&Work::product_flops, &Work::elements, &Work::bytes, &Work::memory_bytes, &Work::launches})
    levels_.back().block.work.*part += std::max(branches[0].work.*part, branches[1].work.*part);
}

void Builder::begin_writes() {
  if (depth() == 0 && !first_write_) first_write_ = levels_[0].block.steps.size();
}

std::vector<std::int64_t> Builder::assign_offsets(int slot, std::int64_t piece_bytes,
                                                  int further_slots) {
  std::vector<Buffer*> chosen;
  std::vector<compile::Lifetime> lifetimes;
  for (Buffer& buffer : buffers_) {
    if (buffer.location.slot != slot || !buffer.is_used()) continue;
    chosen.push_back(&buffer);
    lifetimes.push_back(buffer.life);
  }
  const compile::MemoryPlan memory = compile::plan_memory(lifetimes, piece_bytes);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const auto piece = static_cast<int>(memory.offsets[i] / piece_bytes);
    chosen[i]->location = {piece == 0 ? slot : further_slots + piece - 1,
                           memory.offsets[i] % piece_bytes};
  }
  return memory.pieces;
}

std::vector<runtime::TensorUse> Builder::tensors_when_fullest() const {
  std::vector<const Buffer*> planned;
  std::vector<compile::Lifetime> lifetimes;
  for (const Buffer& buffer : buffers_) {
    if (buffer.life.bytes == 0 || buffer.use.copies == 0 || !buffer.is_used()) continue;
    planned.push_back(&buffer);
    lifetimes.push_back(
        {buffer.life.bytes * buffer.use.copies, buffer.life.first, buffer.life.last});
  }
  std::vector<runtime::TensorUse> tensors;
  for (const std::size_t i : compile::alive_when_fullest(lifetimes))
    tensors.push_back(planned[i]->use);
  return tensors;
}

Block Builder::finish(Outline& outline) {
  Block block = take_block();
  outline = {first_write_.value_or(block.steps.size()),
             {},
             block.work,
             std::move(infos_),
             tensors_when_fullest(),
             std::exchange(block.text, {})};
  outline.locations.reserve(buffers_.size());
  for (const Buffer& buffer : buffers_) outline.locations.push_back(buffer.location);
  // A model with many shapes keeps a plan for each.
  outline.infos.shrink_to_fit();
  outline.fullest.shrink_to_fit();
  outline.text.shrink_to_fit();
  return block;
}

Place zeros_like(Builder& builder, const Place& place) {
  return builder.constant(place.dtype, 0).with({place.shape(), Shape(place.shape().size(), 0)});
}

void emit_zeros(Builder& builder, const Place& to) {
  builder.emit_delivery(zeros_like(builder, to), {to});
}

Place copy_of(Builder& builder, const Place& place) {
  Place copy = builder.allocate(place.spec());
  builder.emit_delivery(place, {copy});
  return copy;
}

}  // namespace steppe::lowering
