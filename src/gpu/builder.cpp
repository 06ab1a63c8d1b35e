#include "gpu/builder.h"

#include <algorithm>
#include <numeric>

#include "gpu/bad_indices.h"
#include "runtime/memory_limit.h"

namespace steppe::gpu {

using graph::message;

namespace {

// The size limit of one buffer. CUDA has none but the GPU's memory, which the runtime checks.
std::int64_t buffer_limit(const Traits& traits) {
  return traits.largest_buffer < traits.memory_bytes ? traits.largest_buffer / 256 * 256
                                                     : compile::kOnePiece;
}

void check_size(const runtime::TensorUse& tensor, const Traits& traits) {
  if (tensor.spec.bytes() <= buffer_limit(traits)) return;
  throw MemoryError(message("this step has a tensor that is larger than the largest buffer of ",
                            traits.name, ", which is ", runtime::megabytes(buffer_limit(traits)),
                            ":", runtime::list_largest({tensor})));
}

}  // namespace

Builder::Builder(const Traits& traits) : traits_(traits) {
  status_ = argument({DType::Int32, {kStatusWords}}, /*is_variable=*/false);
}

Place Builder::allocate_zeros(const TensorSpec& spec) {
  Place place = allocate_at(loop_inside(0).value_or(depth() + 1) - 1, spec);
  awaiting_zeros_.insert(place.buffer);
  return place;
}

Place Builder::argument(const TensorSpec& spec, bool is_variable) {
  Place place = refer_to({next_slot_++}, 0, spec.dtype, graph::Layout::c_order(spec.shape));
  check_size({spec}, traits_);
  if (is_variable) variables_.insert(place.buffer);
  return place;
}

const Place& Builder::status() {
  plan_.checks_indices = true;
  return status_;
}

void Builder::fill_with_zeros_if_due(int buffer) {
  if (awaiting_zeros_.erase(buffer) == 0) return;
  const TensorSpec spec = buffers()[buffer].use.spec;
  const Place all{spec.dtype, graph::Layout::c_order(spec.shape), Place::Kind::Memory, buffer};
  Source source;
  source.for_each(element_count(spec.shape),
                  [&](const Code& i) { source.store(all, i, source.constant(spec.dtype, 0)); });
  const runtime::StepInfo pending = std::exchange(next_, {});
  emit_kernel(buffers()[buffer].depth, source, nullptr, {"zeros " + to_string(all)});
  next_ = pending;
}

Operand Builder::operand_for(const Place& place) {
  const std::int64_t size = size_of(place.dtype);
  Operand operand{place.buffer, place.layout.offset * size, place.moves};
  for (Move& move : operand.moves) move.stride *= size;
  return operand;
}

Operand Builder::use(const Place& place, bool writes) {
  fill_with_zeros_if_due(place.buffer);
  touch(place, place.layout.distinct_elements() * size_of(place.dtype));
  if (writes) next_.work.elements += element_count(place.shape());
  return operand_for(place);
}

void Builder::launch(const About& about, const std::function<void(Source&)>& write) {
  Source source;
  write(source);
  const auto is_variable = [&](const Place& place) { return variables_.contains(place.buffer); };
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

void Builder::emit(Step step, const About& about) { emit_at(depth(), std::move(step), about); }

void Builder::emit_at(int depth, Step step, const About& about) {
  runtime::Work& work = next_.work;
  work.memory_bytes = work.bytes;
  work.product_flops = about.product_flops;
  if (about.product_flops > 0) work.elements = 0;
  work.launches = std::holds_alternative<Launch>(step.action) ||
                  std::holds_alternative<CallOfLibrary>(step.action);
  next_.dtype = about.dtype;
  next_.is_on_host = std::holds_alternative<OnHost>(step.action);
  step.reads_back = next_.is_on_host || std::holds_alternative<Branch>(step.action);
  if (const auto* loop = std::get_if<Loop>(&step.action))
    step.reads_back = loop->first || std::ranges::any_of(loop->body, &Step::reads_back);
  step.number = record(depth, about.text);
  steps_.push_back(std::move(step));
}

Plan Builder::finish() {
  for (const Buffer& buffer : buffers()) {
    if (buffer.is_used()) check_size(buffer.use, traits_);
  }
  plan_.pieces = assign_offsets(lowering::kWorkspaceSlot, buffer_limit(traits_), next_slot_);
  plan_.workspace_bytes = std::reduce(plan_.pieces.begin(), plan_.pieces.end());
  plan_.steps = take_steps(lowering::Builder::finish(plan_));
  return std::move(plan_);
}

}  // namespace steppe::gpu
