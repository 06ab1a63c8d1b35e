// Collects a program's launches and its other steps for a GPU.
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
  // What the dump and profiles say of a step. The text starts with the kernel's name.
  struct About {
    std::string text;
    std::int64_t product_flops = 0;
    DType dtype = DType::Bool;
  };

  explicit Builder(const Traits& traits);
  const Traits& traits() const { return traits_; }

  // No sink may accumulate.
  void lower(const graph::Graph& graph, const Places& parameters, const Sinks& sinks) override;
  void emit_delivery(const Place& from, const Sink& to) override;
  Place constant(DType dtype, std::uint64_t bits) override {
    return constant_place({dtype, {}}, bits);
  }

  // As `allocate`, but filled with zeros: once, before all the loops around it.
  Place allocate_zeros(const TensorSpec& spec);
  // In the run's next slot.
  Place argument(const TensorSpec& spec, bool is_variable);
  // See bad_indices.h. Asking for it makes the program one that can fail.
  const Place& status();

  // Adds the kernel that `write` writes.
  void launch(const About& about, const std::function<void(Source&)>& write);
  // For other steps: call `use` for each of their places, and then `emit`.
  Operand use(const Place& place, bool writes = false);
  void emit(Step step, const About& about);
  Steps take_steps(const Block& block) { return lowering::take_from(steps_, block); }

  // While there is one, kernels do nothing unless this int32 is 0.
  const std::optional<Place>& guard() const { return guard_; }
  void set_guard(std::optional<Place> skip) { guard_ = std::move(skip); }
  // The status, if an index has been checked.
  const Place* status_if_checked() const { return plan_.checks_indices ? &status_ : nullptr; }

  // This and `argument` throw MemoryError for a tensor that exceeds the card's largest buffer.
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
