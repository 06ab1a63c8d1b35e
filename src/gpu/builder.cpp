#include "gpu/builder.h"

#include <algorithm>
#include <sstream>

#include "gpu/bad_indices.h"

namespace steppe::gpu {

using graph::message;

std::string to_string(const Place& place) {
  if (place.kind != Place::Kind::Memory)
    return message(place.kind == Place::Kind::Iota ? "iota" : "number", place.shape());
  return message("b", place.buffer, describe(place.layout));
}

Builder::Builder(const Traits& traits) : traits_(traits), levels_(1) {
  status_ = argument({DType::Int32, {kStatusWords}}, /*is_variable=*/false);
}

Place Builder::add_buffer(Buffer buffer) {
  const TensorSpec& spec = buffers_.emplace_back(std::move(buffer)).use.spec;
  return {spec.dtype, graph::Layout::c_order(spec.shape), Place::Kind::Memory,
          static_cast<int>(buffers_.size()) - 1};
}

Place Builder::allocate_at(int depth, const TensorSpec& spec) {
  return add_buffer({{spec.bytes(), -1}, depth, kWorkspaceSlot, {spec, label_}});
}

Place Builder::allocate_zeros(const TensorSpec& spec) {
  const auto outermost_loop = std::ranges::find_if(levels_, &Level::is_loop);
  Place place = allocate_at(static_cast<int>(outermost_loop - levels_.begin()) - 1, spec);
  buffers_.back().awaits_zeros = true;
  return place;
}

Place Builder::argument(const TensorSpec& spec, bool is_variable) {
  return add_buffer({.slot = next_slot_++, .use = {spec}, .is_variable = is_variable});
}

const Place& Builder::status() {
  plan_.checks_indices = true;
  return status_;
}

bool Builder::is_in_loop() const { return std::ranges::any_of(levels_, &Level::is_loop); }

void Builder::fill_with_zeros_if_due(int buffer) {
  if (!std::exchange(buffers_[buffer].awaits_zeros, false)) return;
  const TensorSpec spec = buffers_[buffer].use.spec;
  const Place all{spec.dtype, graph::Layout::c_order(spec.shape), Place::Kind::Memory, buffer};
  Source source;
  source.for_each(element_count(spec.shape),
                  [&](const Code& i) { source.store(all, i, source.constant(spec.dtype, 0)); });
  const runtime::Work pending = std::exchange(next_work_, {});
  emit_kernel(buffers_[buffer].depth, source, nullptr, {"zeros " + to_string(all)});
  next_work_ = pending;
}

Operand Builder::operand_for(const Place& place) {
  const std::int64_t size = size_of(place.dtype);
  Operand operand{place.buffer, place.layout.offset * size, place.moves};
  for (Move& move : operand.moves) move.stride *= size;
  return operand;
}

Operand Builder::use(const Place& place, bool writes) {
  fill_with_zeros_if_due(place.buffer);
  Buffer& buffer = buffers_.at(place.buffer);
  next_work_.bytes += place.layout.distinct_elements() * size_of(place.dtype);
  if (writes) next_work_.elements += element_count(place.shape());
  if (buffer.life.first < 0) buffer.life.first = now_;
  buffer.life.last = now_;
  if (buffer.depth < depth()) levels_[buffer.depth + 1].outer_buffers.push_back(place.buffer);
  if (writes && buffer.is_variable && !first_write_) first_write_ = levels_[0].block.steps.size();
  return operand_for(place);
}

void Builder::launch(const About& about, const std::function<void(Source&)>& write) {
  if (loop_kernel_ != nullptr) {
    levels_.back().block.text += about.text + "\n";
    return write(*loop_kernel_);
  }
  Source source;
  write(source);
  const auto is_variable = [&](const Place& place) { return buffers_[place.buffer].is_variable; };
  const bool writes_variable = std::ranges::any_of(source.written(), is_variable);
  const Place* const skip = guard_ ? &*guard_ : writes_variable ? status_if_checked() : nullptr;
  emit_kernel(depth(), source, skip, about);
}

void Builder::emit_kernel(int depth, Source& source, const Place* skip, const About& about) {
  Kernel kernel = source.finish(skip);
  if (kernel.grid.groups == 0) return;
  for (const Place& place : source.touched()) fill_with_zeros_if_due(place.buffer);
  for (const Place& place : source.touched())
    use(place, std::ranges::count(source.written(), place) > 0);
  const auto [entry, is_new] = source_numbers_.try_emplace(kernel.text, plan_.sources.size());
  if (is_new) plan_.sources.push_back(std::move(kernel.text));
  Launch launch{entry->second, kernel.grid, {}, std::move(kernel.words), kernel.is_wide};
  for (const Place& place : kernel.pointers) launch.pointers.push_back(operand_for(place));
  emit_at(depth, {std::move(launch)}, about);
}

bool Builder::launch_loop(const graph::ScanLayout& layout, const std::function<void()>& lower) {
  Source source(depth() + 1);
  const Code length = source.word(layout.length);
  const Code count = source.open_loop("0", length);
  source.line("const I turn = ", layout.reverse ? length + " - 1 - " : "", count, ";");
  enter(/*is_loop=*/true);
  loop_kernel_ = &source;
  lower();
  loop_kernel_ = nullptr;
  const Block body = leave();
  source.close();
  if (source.pointer_count() >= kMostPointers) return false;
  if (source.written().empty()) return true;
  emit_kernel(depth(), source, guard_ ? &*guard_ : nullptr,
              {message("loop of ", layout.length, " steps in one kernel")});
  add_body("", body, 0);
  return true;
}

void Builder::emit(Step step, const About& about) { emit_at(depth(), std::move(step), about); }

void Builder::emit_at(int depth, Step step, const About& about) {
  runtime::Work work = std::exchange(next_work_, {});
  work.memory_bytes = work.bytes;
  work.product_flops = about.product_flops;
  if (about.product_flops > 0) work.elements = 0;
  work.launches =
      std::holds_alternative<Launch>(step.action) || std::holds_alternative<Multiply>(step.action);
  step.number = static_cast<int>(plan_.infos.size());
  plan_.infos.push_back({.kernel = graph::intern(about.text.substr(0, about.text.find(' '))),
                         .label = label_,
                         .work = work,
                         .dtype = about.dtype,
                         .is_on_host = std::holds_alternative<OnHost>(step.action)});
  const auto adopt = [&](const Steps& body) {
    for (const Step& inner : body) plan_.infos[inner.number].parent = step.number;
  };
  if (const auto* loop = std::get_if<Loop>(&step.action)) adopt(loop->body);
  if (const auto* branch = std::get_if<Branch>(&step.action)) {
    adopt(branch->if_true);
    adopt(branch->if_false);
  }
  Block& block = levels_[depth].block;
  block.work.add(work);
  block.steps.push_back(std::move(step));
  block.text += (label_ != nullptr ? message(about.text, "  # ", *label_) : about.text) + "\n";
  ++now_;
}

void Builder::add_body(const std::string& title, const Block& body, std::int64_t times) {
  Block& block = levels_.back().block;
  block.work.add(body.work, times);
  if (!title.empty()) block.text += "  " + title + "\n";
  std::istringstream lines(body.text);
  for (std::string line; std::getline(lines, line);) block.text += "  | " + line + "\n";
}

void Builder::enter(bool is_loop) { levels_.push_back({is_loop, {}, now_}); }

Builder::Block Builder::leave() {
  Level level = std::move(levels_.back());
  levels_.pop_back();
  for (const int index : level.outer_buffers) {
    compile::Lifetime& life = buffers_[index].life;
    life.first = std::min(life.first, level.start);
    life.last = now_;
  }
  return std::move(level.block);
}

Plan Builder::finish() {
  std::vector<compile::Lifetime> lifetimes;
  std::vector<std::size_t> planned;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    plan_.locations.push_back({buffers_[i].slot});
    if (buffers_[i].slot != kWorkspaceSlot || buffers_[i].life.first < 0) continue;
    planned.push_back(i);
    lifetimes.push_back(buffers_[i].life);
  }
  const compile::MemoryPlan memory = compile::plan_memory(lifetimes);
  for (std::size_t i = 0; i < planned.size(); ++i)
    plan_.locations[planned[i]].offset = memory.offsets[i];
  for (const std::size_t i : compile::alive_when_fullest(lifetimes))
    plan_.fullest.push_back(buffers_[planned[i]].use);
  plan_.workspace_bytes = memory.bytes;
  Block& block = levels_[0].block;
  plan_.first_write = first_write_.value_or(block.steps.size());
  plan_.steps = std::move(block.steps);
  plan_.work = block.work;
  plan_.text = std::move(block.text);
  return std::move(plan_);
}

}  // namespace steppe::gpu
