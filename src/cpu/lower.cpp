// The CPU's part of lowering: element-wise groups become chains, and other nodes their own steps.
#include <algorithm>

#include "compile/in_place.h"
#include "compile/schedule.h"
#include "cpu/control.h"
#include "cpu/group_chain.h"
#include "cpu/guarded_dot.h"
#include "cpu/long_sum.h"
#include "cpu/loops.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/slices.h"
#include "graph/primitive.h"

namespace steppe::cpu {
namespace {

using graph::key;
using graph::NodeMap;
using graph::Op;

bool has_adjacent_columns(const graph::Layout& layout) {
  for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
    if (layout.shape[axis] > 1) return layout.strides[axis] == 1;
  }
  return true;
}

// Each thread of a chain keeps its own totals, which pays only for a sum of many terms. The bound
// is an estimate.
bool is_summed_in_chain(const Tensor& node) {
  constexpr std::int64_t kLeastTerms = 32;
  return node->op == Op::Reduce && node->attributes.fold == Op::Add &&
         graph::is_elementwise(node->inputs[0]->op) && fold_kernels(node.dtype()) != nullptr &&
         node.size() > 0 && node->inputs[0].size() >= kLeastTerms * node.size();
}

// The Scatters that give a variable its next value.
Tensors table_updates(const graph::Graph& graph, const Sinks& sinks) {
  Tensors scatters;
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    if (!sinks[i].overwrites()) continue;
    for (Tensor value = graph.results[i]; value->op == Op::Scatter || value->op == Op::Reshape;
         value = value->inputs[0]) {
      if (value->op == Op::Scatter) scatters.push_back(value);
    }
  }
  return scatters;
}

class CpuWalk final : public lowering::Walk {
 public:
  CpuWalk(Builder& builder, const graph::Graph& graph, const std::vector<Tensors>& schedule,
          const Sinks& sinks)
      : Walk(builder, graph, schedule, sinks,
             {.takes_donations = true,
              .checked_scatters = builder.depth() == 0 ? table_updates(graph, sinks) : Tensors()}),
        builder_(builder) {
    for (const Tensor& scatter : abilities().checked_scatters)
      checked_at_[key(scatter->inputs[1])].push_back(scatter);
    for (const Tensors& entry : schedule) {
      if (is_summed_in_chain(entry[0])) sums_of_[key(entry[0]->inputs[0])].push_back(entry[0]);
    }
  }

  // The undo steps are emitted last, so that the old blocks that they restore stay allocated to the
  // end.
  void emit_undos() {
    for (const auto& [update, inputs, first_step] : overwritten_) {
      builder_.enter({ScopeKind::Branch});
      emit_block_move(builder_, *key(update), inputs, inputs[0], inputs[1], BlockMode::Write);
      builder_.add_undo(first_step, builder_.leave());
    }
  }

 private:
  // What undoes an UpdateSlice: its operands, with a copy of the old block in place of the new one.
  // The copy exists from step `first_step` on.
  struct Overwritten {
    Tensor update;
    Places inputs;
    int first_step;
  };

  void emit_entry(const Tensors& entry) override {
    const Tensor& node = entry[0];
    if (graph::is_elementwise(node->op)) return emit_group(entry);
    if (is_summed_in_chain(node)) return settle(node, totals_.at(key(node)));
    Places inputs;
    const bool drops_addend = wishes_of(node).drops_addend;
    const int addend = node->op == Op::Dot ? 2 : 0;
    std::optional<Sink> sink = sink_or_donation_of(node);
    for (int i = 0; i < node->inputs.size(); ++i) {
      if (!drops_addend || i != addend) {
        inputs.push_back(place_of(node->inputs[i]));
      } else if (node->op != Op::Dot) {
        inputs.push_back(sink->place);
      }
    }
    const bool is_guarded = node->op == Op::Dot && node->attributes.fold != Op::Identity;
    if (!sink && node->op == Op::Dot && inputs.size() == 3 &&
        owns_its_memory(node->inputs[addend])) {
      // A product accumulates into its addend's memory, if nothing else uses the addend.
      sink = {inputs[addend]};
    }
    builder_.begin_entry(inputs);
    Place out = is_guarded
                    ? emit_guarded_dot(builder_, *key(node), inputs)
                    : emitter_of(node->op)(builder_, *key(node), inputs, sink ? &*sink : nullptr);
    builder_.end_entry({out});
    settle(node, std::move(out));
  }

  bool owns_its_memory(const Tensor& value) const {
    return uses_of(value) == 1 && (value->op == Op::Dot || graph::is_elementwise(value->op));
  }

  void emit_group(const Tensors& group) {
    const NodeMap<int> inner_uses = graph::count_uses(group, {});
    Places inputs, outputs;
    GroupChain chain(group,
                     [&](const Tensor& input) { return inputs.emplace_back(place_of(input)); });
    std::vector<std::pair<Tensor, Place>> stored;
    for (const Tensor& node : group) {
      chain.compute(node);
      if (runs_plain(node)) builder_.mark_plain(graph::primitive(node->op).name);
      const auto found = sums_of_.find(key(node));
      const Tensors sums = found != sums_of_.end() ? found->second : Tensors{};
      if (uses_of(node) > inner_uses.at(key(node)) + std::ssize(sums))
        stored.emplace_back(node, outputs.emplace_back(store(chain, node)));
      for (const Tensor& sum : sums) add_sum(chain, sum);
    }
    builder_.begin_entry(inputs);
    chain.emit(builder_);
    builder_.end_entry(outputs);
    for (auto& [node, place] : stored) settle(node, std::move(place));
  }

  Place store(GroupChain& chain, const Tensor& node) {
    const Sink* sink = sink_of(node);
    const bool delivers = sink != nullptr && has_adjacent_columns(sink->place.layout);
    const Sink target = delivers ? *sink : Sink{builder_.allocate(node.spec())};
    chain.store(node, target);
    return target.place;
  }

  // The sum is settled later, when the walk reaches its entry.
  void add_sum(GroupChain& chain, const Tensor& sum) {
    const Sink* sink = sink_of(sum);
    const bool delivers = sink != nullptr && sink->place.layout.is_c_order();
    const Sink total = delivers ? *sink : Sink{builder_.allocate(sum.spec())};
    chain.sum(sum, total);
    totals_[key(sum)] = total.place;
  }

  void emit_control(lowering::Control& control) override {
    const Op op = control.node.op;
    (op == Op::RowBlocks ? emit_row_blocks
     : op == Op::Cond    ? emit_cond
                         : emit_scan)(builder_, control);
  }

  bool can_build_in(const Sink& sink, const graph::Node& node, int index) const override {
    const graph::Attributes& a = node.attributes;
    if (node.op == Op::RowBlocks && a.blocks.split.results[index] < 0) {
      return sink.place.layout.is_c_order() &&
             !(sink.accumulates() &&
               LongSum::is_needed(node, index, blocks_of_a_strand(builder_, node)));
    }
    const bool is_sum =
        (node.op == Op::Scan || node.op == Op::While) && index >= a.scan.first_sum();
    if (is_sum && LongSum::is_needed(node, index, a.scan.length)) return false;
    if (sink.accumulates()) return is_sum;
    const Shape& shape = sink.place.shape();
    return shape.empty() || shape.back() == 1 || sink.place.strides().back() == 1;
  }

  // Windows read each element several times, so a strided operand is worth copying first.
  bool should_gather(const Tensor& view, const Place& operand) const override {
    return view->op == Op::Windows && !has_adjacent_columns(operand.layout);
  }

  void emit_copy_unless_same(const Place& from, const Place& to) override {
    cpu::emit_copy_unless_same(builder_, from, to);
  }

  void prepare_undo(const Tensor& update) override {
    Places inputs;
    for (const Tensor& input : update->inputs) inputs.push_back(place_of(input));
    inputs[1] = builder_.allocate(update->inputs[1].spec());
    emit_block_move(builder_, *key(update), inputs, inputs[0], inputs[1], BlockMode::Read);
    overwritten_.push_back({update, std::move(inputs), builder_.step_count()});
  }

  void after_entry(const Tensors& entry) override {
    for (const Tensor& node : entry) {
      const auto found = checked_at_.find(key(node));
      if (found == checked_at_.end()) continue;
      for (const Tensor& scatter : found->second)
        emit_index_check(builder_, *key(scatter), place_of(node));
    }
  }

  Builder& builder_;
  NodeMap<Tensors> sums_of_;
  // The Scatters whose indices are checked ahead, keyed by the node of those indices.
  NodeMap<Tensors> checked_at_;
  NodeMap<Place> totals_;
  std::vector<Overwritten> overwritten_;
};

}  // namespace

void Builder::lower(const graph::Graph& graph, const Places& parameters, const Sinks& sinks) {
  const auto schedule =
      compile::delay_updates(compile::schedule(graph, /*updates_last=*/!scope(depth()).is_loop()),
                             /*atomic=*/!is_in_loop());
  CpuWalk walk(*this, graph, schedule, sinks);
  walk.run(parameters);
  walk.emit_undos();
}

void Builder::emit_delivery(const Place& from, const Sink& to) {
  // A branch may return a variable unchanged, in which case source and target are the same memory.
  if (to.overwrites() && depth() > 0 && from.is_dense() && buffers()[from.buffer].life.bytes == 0)
    return emit_copy_unless_same(*this, from, to.place);
  (to.accumulates() ? emit_add : emit_copy)(*this, from, to.place);
}

}  // namespace steppe::cpu
