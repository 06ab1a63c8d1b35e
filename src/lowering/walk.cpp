#include "lowering/walk.h"

#include <algorithm>

#include "runtime/profiler/needs.h"

namespace steppe::lowering {

using graph::key;
using graph::Op;

Walk::Walk(Builder& builder, const graph::Graph& graph, const std::vector<Tensors>& schedule,
           const Sinks& sinks, Abilities abilities)
    : builder_(builder),
      graph_(graph),
      schedule_(schedule),
      sinks_(sinks),
      abilities_(std::move(abilities)),
      nodes_(graph::sorted_nodes(graph.results)),
      uses_(graph::count_uses(nodes_, graph.results)),
      destinations_(builder, graph, schedule, uses_, sinks, abilities_) {
  for (const Tensor& node : nodes_) {
    if (node->op == Op::Result) results_of_[key(node->inputs[0])].push_back(node);
  }
}

void Walk::run(const Places& parameters) {
  for (std::size_t i = 0; i < parameters.size(); ++i)
    places_[key(graph_.parameters[i])] = parameters[i];
  builder_.set_label(nullptr);
  // A parameter that is updated in place moves to the place of its next value first.
  for (const Sink& sink : sinks_) {
    if (!sink.overwrites() || sink.part) continue;
    const Tensor& parameter = graph_.parameters[sink.parameter];
    Place& place = places_.at(key(parameter));
    if (place == sink.place || !destinations_.donations().is_donor(parameter)) continue;
    emit_copy_unless_same(place, sink.place);
    note(parameter, sink.place);
  }
  deliver(destinations_.early());
  for (const Tensors& entry : schedule_) {
    builder_.set_label(runtime::profiler::label_of_fused(entry));
    lower_entry(entry);
    after_entry(entry);
  }
  builder_.set_label(nullptr);
  deliver_late();
}

void Walk::lower_entry(const Tensors& entry) {
  const Tensor& node = entry[0];
  if (node->op == Op::Parameter || node->op == Op::Result) return;
  accept_donations(node);
  if (graph::is_view(node->op) || node->op == Op::Constant) {
    if (!destinations_.is_only_delivered(node)) place_of(node);
  } else if (is_join(node) && destinations_.donations().aliases().is_guest(node)) {
    rejoin(node);
  } else if (is_join(node)) {
    const Destinations::Wishes& wishes = wishes_of(node);
    deliver(wishes.parts);
    settle(node, wishes.sinks[0].place, wishes.filled);
  } else if (graph::has_several_results(node->op)) {
    lower_control(node);
  } else {
    const auto overwrites = [&](const Tensor& member) {
      const Sink* sink = sink_of(member);
      return sink != nullptr && sink->overwrites();
    };
    if (builder_.depth() == 0 && std::ranges::any_of(entry, overwrites)) builder_.begin_writes();
    emit_entry(entry);
  }
}

void Walk::accept_donations(const Tensor& node) {
  const Donations::Grants* const grants = destinations_.donations().of(node);
  if (grants == nullptr) return;
  for (const Tensor& view : grants->saved) saved_[key(view)] = copy_of(builder_, locate(view));
  if (grants->needs_undo) return prepare_undo(node);
  for (const Takeover& takeover : grants->takeovers) {
    const Alias alias = destinations_.donations().aliases().of(node->inputs[takeover.operand]);
    if (alias.owner->op == Op::Parameter) builder_.begin_writes();
  }
}

// Lowers a Concat of updated parts that already lie side by side. Only a part that was reshaped by
// copying has to be copied back.
void Walk::rejoin(const Tensor& concat) {
  const Alias alias = destinations_.donations().aliases().of(concat);
  const Place whole = part_of_place(locate(alias.owner), alias.box, concat.shape()).value();
  const int axis = concat->attributes.axis;
  std::int64_t start = 0;
  for (const Tensor& part : concat->inputs) {
    deliver(place_of(part), {whole.with(whole.layout.along(axis, start, part.shape()[axis]))});
    start += part.shape()[axis];
  }
  settle(concat, whole);
}

std::optional<Sink> Walk::sink_or_donation_of(const Tensor& node) {
  if (const Sink* sink = sink_of(node)) return *sink;
  if (destinations_.donations().of(node) == nullptr) return {};
  return Sink{place_of(node->inputs[0])};
}

const Sink* Walk::sink_of(const Tensor& node) const {
  const Sinks& sinks = wishes_of(node).sinks;
  return sinks.empty() ? nullptr : sinks.data();
}

const Place& Walk::note(const Tensor& node, Place place) {
  place.varies_at = builder_.depth();
  place.value = node->id;
  return places_[key(node)] = std::move(place);
}

const Place& Walk::place_of(const Tensor& value) {
  const auto copy = saved_.find(key(value));
  return copy != saved_.end() ? copy->second : locate(value);
}

const Place& Walk::locate(const Tensor& value) {
  if (const auto found = places_.find(key(value)); found != places_.end()) return found->second;
  if (value->op == Op::Constant)
    return note(value, builder_.constant(value.dtype(), value->attributes.bits));
  if (value->op == Op::Iota)
    return note(value, {value.dtype(), graph::Layout::c_order(value.shape()), Place::Kind::Iota});
  Place place = locate(value->inputs.at(0));
  std::optional<graph::Layout> layout = graph::view_layout(*key(value), place.layout);
  if (!layout || should_gather(value, place)) {
    place = copy_of(builder_, place);
    layout = graph::view_layout(*key(value), place.layout);
  }
  place.layout = std::move(layout).value();
  return places_[key(value)] = std::move(place);
}

void Walk::settle(const Tensor& node, Place place, std::size_t first) {
  const Place& noted = note(node, std::move(place));
  const Destinations::Wishes& wishes = wishes_of(node);
  for (std::size_t i = first; i < wishes.sinks.size(); ++i) deliver(noted, wishes.sinks[i]);
  deliver(wishes.after);
}

void Walk::deliver(const Place& from, const Sink& to) {
  if (from == to.place) return;
  if (to.overwrites()) builder_.begin_writes();
  builder_.emit_delivery(from, to);
}

void Walk::deliver(const Deliveries& deliveries) {
  std::vector<std::pair<Place, Sink>> copies;
  for (const auto& [value, sink] : deliveries) {
    if (value) {
      copies.emplace_back(place_of(value), sink);
    } else {
      copies.emplace_back(zeros_like(builder_, sink.place), Sink{sink.place});
    }
  }
  deliver(std::move(copies));
}

void Walk::deliver(std::vector<std::pair<Place, Sink>> copies) {
  std::erase_if(copies, [](const auto& copy) { return copy.first == copy.second.place; });
  if (std::ranges::any_of(copies, [](const auto& copy) { return copy.second.overwrites(); }))
    builder_.begin_writes();
  builder_.emit_deliveries(copies);
}

// What is about to be overwritten is saved first, as when two carries swap.
void Walk::deliver_late() {
  const Deliveries& late = destinations_.late();
  std::unordered_set<int> overwritten;
  for (const Delivery& delivery : late)
    overwritten.insert(place_of(graph_.parameters[delivery.sink.parameter]).buffer);
  std::vector<std::pair<Place, Sink>> copies;
  for (const auto& [value, sink] : late) {
    const Place& from = place_of(value);
    const bool stays = from == sink.place || value.is(graph_.parameters[sink.parameter]);
    copies.emplace_back(
        !stays && overwritten.contains(from.buffer) ? copy_of(builder_, from) : from, sink);
  }
  deliver(std::move(copies));
}

}  // namespace steppe::lowering
