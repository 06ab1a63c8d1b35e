#include "lowering/destinations.h"

#include "compile/in_place.h"

namespace steppe::lowering {
namespace {

using graph::key;
using graph::Op;

bool is_given(const Tensor& node) { return node->op == Op::Parameter || node->op == Op::Constant; }

// The part of a join's place that an operand takes. A Concat's `start` moves past it.
Sink part_of_join(const Tensor& join, Sink whole, const Shape& shape, std::int64_t& start) {
  const graph::Attributes& a = join->attributes;
  graph::Layout& layout = whole.place.layout;
  if (join->op == Op::Pad) {
    layout = layout.window(a.start, a.step, shape);
  } else {
    layout = layout.along(a.axis, start, shape[a.axis]);
    start += shape[a.axis];
  }
  return whole;
}

}  // namespace

Tensor under_views(Tensor value) {
  while (graph::is_view(value->op)) value = value->inputs[0];
  return value;
}

Destinations::Destinations(Builder& builder, const graph::Graph& graph,
                           const std::vector<Tensors>& schedule, const graph::NodeMap<int>& uses,
                           const Sinks& sinks, const Abilities& abilities)
    : uses_(uses), abilities_(abilities) {
  claim_overwrites(graph, schedule, sinks, /*is_atomic=*/!builder.is_in_loop());
  // A value would rather lie in its own order than in that of a view.
  for (const bool views : {false, true}) {
    for (std::size_t i = 0; i < sinks.size(); ++i) {
      if (!sinks[i].overwrites() && graph::is_view(graph.results[i]->op) == views)
        claim(graph.results[i], sinks[i]);
    }
  }
  for (auto entry = schedule.rbegin(); entry != schedule.rend(); ++entry) {
    const Tensor& node = entry->front();
    if (is_join(node)) hand_to_parts(builder, node);
    if (node->op != Op::Dot || node->inputs.size() < 3) continue;
    Wishes& dot = wishes_[key(node)];
    dot.drops_addend =
        !dot.sinks.empty() && dot.sinks[0].accumulates() && offer(node->inputs[2], dot.sinks[0]);
  }
}

const Destinations::Wishes& Destinations::of(const Tensor& node) const {
  static const Wishes none;
  const auto found = wishes_.find(key(node));
  return found == wishes_.end() ? none : found->second;
}

// Whether the kernel that makes `value` takes the sink.
bool Destinations::offer(Tensor value, Sink sink) {
  for (;; value = value->inputs[0]) {
    // A value that is accumulated exists nowhere by itself, so nothing else may use it.
    if (is_given(value) || (sink.accumulates() && uses_.at(key(value)) > 1)) return false;
    if (!graph::is_view(value->op)) break;
    std::optional<graph::Layout> inner;
    if (value->op == Op::Reshape) inner = sink.place.layout.reshaped(value->inputs[0].shape());
    if (value->op == Op::Transpose)
      inner = sink.place.layout.transposed(graph::inverse_order(value->attributes.axes));
    if (!inner) return false;
    sink.place.layout = std::move(*inner);
  }
  Sinks& sinks = wishes_[key(value)].sinks;
  if (!sinks.empty() && (sink.overwrites() || !abilities_.stores_anywhere)) return false;
  sinks.push_back(std::move(sink));
  return true;
}

void Destinations::claim_overwrites(const graph::Graph& graph, const std::vector<Tensors>& schedule,
                                    const Sinks& sinks, bool is_atomic) {
  Tensors late_reads;
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    if (sinks[i].overwrites()) late_reads.push_back(graph.results[i]);
  }
  if (late_reads.empty()) return;
  const compile::InPlace in_place(schedule, late_reads, is_atomic, abilities_.checked_scatters,
                                  abilities_.stores_anywhere);
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    const Tensor& result = graph.results[i];
    if (!sinks[i].overwrites()) continue;
    const bool is_safe = !is_given(result) &&
                         in_place.allows(result, graph.parameters[sinks[i].parameter]) &&
                         (result->op != Op::Dot || abilities_.can_skip_products || !is_atomic);
    if (!is_safe || !offer(result, sinks[i])) late_.push_back({result, sinks[i]});
  }
}

void Destinations::claim(const Tensor& result, const Sink& sink) {
  if (offer(result, sink)) return;
  const Tensor source = under_views(result);
  (is_given(source) ? early_ : wishes_[key(source)].after).push_back({result, sink});
}

void Destinations::hand_to_parts(Builder& builder, const Tensor& join) {
  builder.set_label(join->label);
  Wishes& wishes = wishes_[key(join)];
  const bool is_pad = join->op == Op::Pad;
  const bool has_zeros = is_pad && abilities_.allocate_zeros;
  if (has_zeros) {
    wishes.sinks.insert(wishes.sinks.begin(), {abilities_.allocate_zeros(join.spec())});
  } else if (wishes.sinks.empty()) {
    wishes.sinks.push_back({builder.allocate(join.spec())});
  }
  wishes.filled = is_pad ? 1 : wishes.sinks.size();
  if (is_pad && !has_zeros && !wishes.sinks[0].accumulates())
    wishes.parts.push_back({{}, wishes.sinks[0]});
  for (std::size_t i = 0; i < wishes.filled; ++i) {
    std::int64_t start = 0;
    for (const Tensor& part : join->inputs) {
      Sink sink = part_of_join(join, wishes.sinks[i], part.shape(), start);
      const bool suits =
          is_pad ? has_zeros : abilities_.stores_anywhere || part->op != Op::Transpose;
      if ((suits && offer(part, sink)) || (sink.accumulates() && graph::is_zeros(part))) continue;
      wishes.parts.push_back({part, std::move(sink)});
    }
  }
}

}  // namespace steppe::lowering
