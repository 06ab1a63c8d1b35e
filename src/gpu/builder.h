// Collects the kernel launches and other steps of a GPU program into a Plan.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "gpu/kernels/source.h"
#include "gpu/plan.h"

namespace steppe::gpu {

using lowering::Block;
using lowering::ScopeKind;

class Builder final : public lowering::Builder {
 public:
  // What dumps and profiles say about a step. The text starts with the kernel's name.
  struct About {
    std::string text;
    std::int64_t product_flops = 0;
    DType dtype = DType::Bool;
  };

  explicit Builder(const Traits& traits);
  const Traits& traits() const { return traits_; }

  // Sinks that accumulate are not supported.
  void lower(const graph::Graph& graph, const Places& parameters, const Sinks& sinks) override;
  void emit_delivery(const Place& from, const Sink& to) override;
  Place constant(DType dtype, std::uint64_t bits) override {
    return constant_place({dtype, {}}, bits);
  }

  // Like `allocate`, but the buffer is filled with zeros once, before the outermost enclosing loop.
  Place allocate_zeros(const TensorSpec& spec);
  // A parameter or result of the program, which takes the next slot of the run's address table.
  Place argument(const TensorSpec& spec, bool is_variable);
  // The status buffer of bad_indices.h. Calling this marks the program as one that can fail.
  const Place& status();

  // Adds a launch of the kernel whose source `write` generates.
  void launch(const About& about, const std::function<void(Source&)>& write);
  // To add a step that is not a launch, call `use` for each of its places, and then `emit`.
  Operand use(const Place& place, bool writes = false);
  void emit(Step step, const About& about);
  Steps take_steps(const Block& block) { return lowering::take_from(steps_, block); }

  // A guard is an int32 on the GPU. Kernels that are launched while a guard is set return at once
  // unless it holds 0.
  const std::optional<Place>& guard() const { return guard_; }
  void set_guard(std::optional<Place> skip) { guard_ = std::move(skip); }
  // The status buffer if the program has checked an index so far, and else null.
  const Place* status_if_checked() const { return plan_.checks_indices ? &status_ : nullptr; }

  // `finish` and `argument` throw MemoryError for a tensor that exceeds the GPU's largest buffer.
  Plan finish();

 private:
  void emit_at(int depth, Step step, const About& about);
  void emit_kernel(int depth, Source& source, const Place* skip, const About& about);
  void fill_with_zeros_if_due(int buffer);
  Operand operand_for(const Place& place);

  const Traits& traits_;
  Plan plan_;
  Steps steps_;
  std::unordered_set<int> variables_, awaiting_zeros_;
  std::unordered_map<std::string, int> source_numbers_;
  int next_slot_ = kStatusSlot;
  Place status_;
  std::optional<Place> guard_;
};

}  // namespace steppe::gpu
