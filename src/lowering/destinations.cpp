#include "lowering/destinations.h"

#include <algorithm>

#include "compile/in_place.h"
#include "graph/primitive.h"
#include "graph/unspecified.h"

namespace steppe::lowering {
namespace {

using graph::key;
using graph::Op;

bool is_given(const Tensor& node) { return node->op == Op::Parameter || node->op == Op::Constant; }

bool adds_to_its_base(const Tensor& node) {
  return graph::primitive(node->op).updates_in_place && node->attributes.fold == Op::Add;
}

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

// How many elements lie next to each other, along whichever axes.
std::int64_t adjacent_elements(const graph::Layout& layout) {
  std::int64_t run = 1;
  for (std::size_t round = 0; round < layout.shape.size(); ++round) {
    for (std::size_t axis = layout.shape.size(); axis-- > 0;)
      run *= layout.strides[axis] == run ? std::max<std::int64_t>(layout.shape[axis], 1) : 1;
  }
  return run;
}

// Whether the view only reverses axes of a chain's or a loop's result. It is then its own inverse.
// Other kernels are not offered a place that runs backwards.
bool is_reversal(const Tensor& view) {
  const Op op = under_views(view)->op;
  return view->op == Op::Slice && view.shape() == view->inputs[0].shape() &&
         (graph::is_elementwise(op) || op == Op::Result);
}

// Whether a part of a join consists of many short runs. Such parts are better written together, a
// vector at a time.
bool is_in_slivers(const Sink& part) {
  constexpr std::int64_t kLeastRun = 8, kManyRuns = 32;
  const std::int64_t run = adjacent_elements(part.place.layout);
  return !part.accumulates() && run < kLeastRun &&
         element_count(part.place.shape()) >= kManyRuns * run;
}

// Whether a Pad's operand should be made in place, and only the border around it be cleared.
bool has_thin_border(const Tensor& pad, const Sink& whole) {
  constexpr std::int64_t kLeastElements = 4096, kLeastRun = 32;
  const graph::Attributes& a = pad->attributes;
  const Tensor& inside = pad->inputs[0];
  return whole.mode == Sink::Mode::Write && a.step == Shape(pad.rank(), 1) &&
         pad.size() >= kLeastElements && 2 * inside.size() >= pad.size() &&
         adjacent_elements(whole.place.layout.window(a.start, a.step, inside.shape())) >= kLeastRun;
}

// Whether the value costs no more for being made with gaps between its lines.
bool fills_a_pad(const Tensor& part, const graph::NodeMap<int>& uses) {
  if (part->op == Op::Result) return part->inputs[0]->op == Op::RowBlocks;
  return graph::is_elementwise(part->op) && uses.at(key(part)) == 1;
}

Deliveries zeros_around(const Tensor& pad, Place rest) {
  Deliveries border;
  for (int axis = 0; axis < pad.rank(); ++axis) {
    const std::int64_t start = pad->attributes.start[axis], count = pad->inputs[0].shape()[axis];
    const auto clear = [&](std::int64_t first, std::int64_t end) {
      if (end > first)
        border.push_back({{}, {rest.with(rest.layout.along(axis, first, end - first))}});
    };
    clear(0, start);
    clear(start + count, pad.shape()[axis]);
    rest.layout = rest.layout.along(axis, start, count);
  }
  return border;
}

}  // namespace

Destinations::Destinations(Builder& builder, const graph::Graph& graph,
                           const std::vector<Tensors>& schedule, const graph::NodeMap<int>& uses,
                           const Sinks& sinks, const Abilities& abilities)
    : uses_(uses), abilities_(abilities) {
  const bool is_atomic = !builder.is_in_loop();
  const std::size_t first_safe =
      compile::first_safe_entry(schedule, is_atomic, abilities.checked_scatters);
  if (abilities.takes_donations)
    donations_ = Donations(graph, schedule, sinks, first_safe, /*can_undo=*/builder.depth() == 0);
  claim_overwrites(graph, schedule, sinks, is_atomic, first_safe);
  // Results that are no views claim first, since a kernel writes its own order best.
  for (const bool views : {false, true}) {
    for (std::size_t i = 0; i < sinks.size(); ++i) {
      if (!sinks[i].overwrites() && graph::is_view(graph.results[i]->op) == views)
        claim(graph.results[i], sinks[i]);
    }
  }
  for (auto entry = schedule.rbegin(); entry != schedule.rend(); ++entry) {
    const Tensor& node = entry->front();
    if (is_join(node) && !donations_.aliases().is_guest(node)) hand_to_parts(builder, node);
    const bool has_addend = node->op == Op::Dot && node->inputs.size() == 3;
    if (!has_addend && !(node->op == Op::UpdateSlice && adds_to_its_base(node))) continue;
    Wishes& sum = wishes_[key(node)];
    sum.drops_addend = !sum.sinks.empty() && sum.sinks[0].accumulates() &&
                       offer(node->inputs[has_addend ? 2 : 0], sum.sinks[0]);
  }
}

const Destinations::Wishes& Destinations::of(const Tensor& node) const {
  static const Wishes none;
  const auto found = wishes_.find(key(node));
  return found == wishes_.end() ? none : found->second;
}

// Offers the sink to the kernel that makes `value`, through any views. Returns whether it is taken.
bool Destinations::offer(Tensor value, Sink sink, bool is_overwritten) {
  for (;; value = value->inputs[0]) {
    // A value that is accumulated, or overwritten later, exists nowhere for anything else to use.
    if (is_given(value) || ((sink.accumulates() || is_overwritten) && uses_.at(key(value)) > 1))
      return false;
    if (!graph::is_view(value->op)) break;
    std::optional<graph::Layout> inner;
    if (value->op == Op::Reshape) inner = sink.place.layout.reshaped(value->inputs[0].shape());
    if (value->op == Op::Transpose)
      inner = sink.place.layout.transposed(graph::inverse_order(value->attributes.axes));
    if (is_reversal(value) && sink.mode == Sink::Mode::Write && !is_overwritten &&
        !abilities_.stores_anywhere) {
      const graph::Attributes& a = value->attributes;
      inner = sink.place.layout.window(a.start, a.step, a.shape);
      if (adjacent_elements(*inner) == 1) return false;
    }
    if (!inner) return false;
    sink.place.layout = std::move(*inner);
  }
  // A guest has its place already.
  if (donations_.aliases().is_guest(value) && !(sink.accumulates() && adds_to_its_base(value)))
    return false;
  if (is_overwritten) overwritten_.insert(key(value));
  Sinks& sinks = wishes_[key(value)].sinks;
  if (!sinks.empty() && (sink.overwrites() || !abilities_.stores_anywhere)) return false;
  sinks.push_back(std::move(sink));
  return true;
}

void Destinations::claim_overwrites(const graph::Graph& graph, const std::vector<Tensors>& schedule,
                                    const Sinks& sinks, bool is_atomic,
                                    std::size_t first_safe_entry) {
  Tensors late_reads;
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    if (sinks[i].overwrites()) late_reads.push_back(graph.results[i]);
  }
  if (late_reads.empty()) return;
  const compile::InPlace in_place(schedule, late_reads, first_safe_entry,
                                  abilities_.stores_anywhere);
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    const Tensor& result = graph.results[i];
    if (!sinks[i].overwrites()) continue;
    const Tensor& parameter = graph.parameters[sinks[i].parameter];
    const bool is_all = !sinks[i].part || sinks[i].part->count == parameter.shape();
    const bool is_safe = !is_given(result) && is_all && result.shape() == parameter.shape() &&
                         !donations_.is_donor(parameter) && in_place.allows(result, parameter) &&
                         (result->op != Op::Dot || abilities_.can_skip_products || !is_atomic);
    if (!is_safe || !offer(result, sinks[i])) late_.push_back({result, sinks[i]});
  }
}

void Destinations::claim(const Tensor& result, const Sink& sink) {
  if (graph::is_view(result->op) && uses_.at(key(result)) == 1) only_delivered_.insert(key(result));
  if (graph::is_unspecified(result) || offer(result, sink)) return;
  const Tensor source = under_views(result);
  // A value that is updated in place should start out in the sink, so its owner is offered that.
  if (donations_.aliases().is_guest(source) && donations_.is_newest(source) &&
      !sink.accumulates() && sink.place.layout.is_c_order()) {
    const Alias alias = donations_.aliases().of(result);
    if (alias.in_order && alias.box.count == alias.owner.shape())
      offer(alias.owner,
            {sink.place.with(sink.place.layout.reshaped(alias.owner.shape()).value())});
  }
  Delivery delivery{result, sink};
  // A Reshape may need a copy, which is then the only one.
  if (result->op == Op::Reshape && is_only_delivered(result)) {
    if (auto layout = sink.place.layout.reshaped(result->inputs[0].shape()))
      delivery = {result->inputs[0], {sink.place.with(std::move(*layout)), sink.mode}};
  }
  (is_given(source) ? early_ : wishes_[key(source)].after).push_back(std::move(delivery));
}

void Destinations::hand_to_parts(Builder& builder, const Tensor& join) {
  builder.set_label(join->label);
  Wishes& wishes = wishes_[key(join)];
  const bool is_overwritten = donations_.is_donor(join) || overwritten_.contains(key(join));
  const bool is_pad = join->op == Op::Pad;
  const bool has_zeros = is_pad && abilities_.allocate_zeros;
  if (has_zeros) {
    wishes.sinks.insert(wishes.sinks.begin(), {abilities_.allocate_zeros(join.spec())});
  } else if (wishes.sinks.empty()) {
    wishes.sinks.push_back({builder.allocate(join.spec())});
  }
  wishes.filled = is_pad ? 1 : wishes.sinks.size();
  const bool clears_border =
      is_pad && !abilities_.stores_anywhere && !has_zeros && has_thin_border(join, wishes.sinks[0]);
  if (clears_border) {
    wishes.parts = zeros_around(join, wishes.sinks[0].place);
  } else if (is_pad && !has_zeros && !wishes.sinks[0].accumulates()) {
    wishes.parts.push_back({{}, wishes.sinks[0]});
  }
  for (std::size_t i = 0; i < wishes.filled; ++i) {
    std::int64_t start = 0;
    for (const Tensor& part : join->inputs) {
      Sink sink = part_of_join(join, wishes.sinks[i], part.shape(), start);
      const bool suits = is_pad ? has_zeros || (clears_border && fills_a_pad(part, uses_))
                                : abilities_.stores_anywhere ||
                                      (part->op != Op::Transpose && !is_in_slivers(sink));
      if ((suits && offer(part, sink, is_overwritten)) ||
          (sink.accumulates() && graph::is_zeros(part)))
        continue;
      wishes.parts.push_back({part, std::move(sink)});
    }
  }
}

}  // namespace steppe::lowering
