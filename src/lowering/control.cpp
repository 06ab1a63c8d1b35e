// Wires the operands and results of loops and branches to their bodies.
#include <algorithm>

#include "graph/message.h"
#include "lowering/walk.h"

namespace steppe::lowering {

using graph::key;
using graph::Op;
using Mode = Sink::Mode;

namespace {

Place movable(Builder& builder, const Place& place) {
  return place.kind == Place::Kind::Iota ? copy_of(builder, place) : place;
}

}  // namespace

void Control::lower_body(Builder& builder, int body) const {
  builder.lower(*node.attributes.bodies[body], parameters, sinks);
  builder.set_label(node.label);
}

std::array<Block, 2> Control::lower_branches(Builder& builder) const {
  builder.enter({ScopeKind::Branch});
  lower_body(builder, 0);
  Block if_true = builder.take_block();
  lower_body(builder, 1);
  return {std::move(if_true), builder.leave()};
}

std::string Control::title() const {
  const graph::ScanLayout& scan = node.attributes.scan;
  const char* const order = scan.reverse ? " in reverse" : "";
  if (node.op == Op::Scan) return graph::message("scan over ", scan.length, " steps", order);
  const Place& first = results[0].place;
  return graph::message(first.dtype == DType::Bool ? "while " : "while under ", to_string(first),
                        order);
}

void Control::fit_to(const graph::Graph& body) {
  for (std::size_t i = 0; i < parameters.size(); ++i)
    parameters[i].layout.shape = body.parameters[i].shape();
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    Sink& sink = sinks[i];
    sink.place.layout.shape = body.results[i].shape();
    if (!sink.part) continue;
    const Place& whole = parameters[sink.parameter];
    const int axis = node.attributes.blocks.split.operands[sink.parameter];
    sink.part->count[axis] = whole.shape()[axis];
    const graph::Layout part =
        whole.layout.window(sink.part->start, Shape(whole.shape().size(), 1), sink.part->count);
    sink.place = whole.with({sink.place.shape(), sink.place.strides(), part.offset});
  }
}

void Walk::lower_control(const Tensor& node) {
  Control control{*key(node)};
  for (const Tensor& input : node->inputs) control.inputs.push_back(place_of(input));
  for (int i = 0; i < node->results.size(); ++i) control.results.push_back(sink_of_result(node, i));
  if (!emit_whole(control)) {
    wire(control);
    emit_control(control);
  }
  for (const Tensor& result : results_of_.at(key(node)))
    settle(result, control.results[result->attributes.index].place);
}

// The sink in an operand's memory that the result takes over. Null if it has none, or if the
// operand's strides do not allow it.
std::optional<Sink> Walk::donated_sink(const Tensor& node, int index) {
  const Donations::Grants* const grants = destinations_.donations().of(node);
  if (grants == nullptr) return {};
  const auto taken = std::ranges::find(grants->takeovers, index, &Takeover::result);
  if (taken == grants->takeovers.end()) return {};
  const std::optional<Place> place =
      part_of_place(place_of(node->inputs[taken->operand]), taken->box, node->results[index].shape);
  if (!place) return {};
  // A Cond's branches have the operands after the predicate.
  return Sink{*place, Mode::Overwrite, taken->operand - (node->op == Op::Cond ? 1 : 0), taken->box};
}

// The result's own sink if the bodies can use it, and else new memory.
Sink Walk::sink_of_result(const Tensor& node, int index) {
  if (std::optional<Sink> donated = donated_sink(node, index)) return std::move(*donated);
  const Sink* wanted = nullptr;
  int picks = 0;
  for (const Tensor& result : results_of_.at(key(node))) {
    if (result->attributes.index == index && ++picks == 1) wanted = sink_of(result);
  }
  if (wanted == nullptr || picks > 1) return {builder_.allocate(node->results[index])};
  if (index < node->attributes.scan.carries) {
    const bool suits =
        abilities_.takes_donations && wanted->mode == Mode::Write && wanted->place.is_dense();
    return suits ? *wanted : Sink{builder_.allocate(node->results[index])};
  }
  Sink sink = *wanted;
  if (sink.overwrites()) {
    // Only a Cond's results overwrite a parameter. Its branches have the operands after the
    // predicate.
    builder_.begin_writes();
    for (int i = 1; i < node->inputs.size(); ++i) {
      if (node->inputs[i].is(graph_.parameters[sink.parameter]))
        return {sink.place, Mode::Overwrite, i - 1};
    }
    sink.mode = Mode::Write;
  }
  return can_build_in(sink, *key(node), index) ? sink
                                               : Sink{builder_.allocate(node->results[index])};
}

// The place `part` as it moves by `stride` with each iteration of the next scope. A constant needs
// no move.
Place Walk::moving(Place part, std::int64_t stride) const {
  part.varies_at = builder_.depth() + 1;
  if (part.kind == Place::Kind::Memory) part.moves.push_back({builder_.depth() + 1, stride});
  return part;
}

void Walk::wire(Control& control) {
  if (control.node.op == Op::RowBlocks) return wire_row_blocks(control);
  if (control.node.op != Op::Cond) return wire_scan(control);
  control.parameters = graph::part_of(control.inputs, 1);
  control.sinks = control.results;
}

void Walk::wire_scan(Control& control) {
  const graph::ScanLayout& scan = control.node.attributes.scan;
  const auto one_step_of = [&](const Place& stack) {
    return moving(stack.with({graph::part_of(stack.shape(), 1), graph::part_of(stack.strides(), 1),
                              stack.layout.offset}),
                  stack.strides()[0]);
  };
  control.parameters = control.inputs;
  for (int i = 0; i < control.results.size(); ++i) {
    const Place& result = control.results[i].place;
    if (i < scan.carries) {
      deliver(control.inputs[i], {result});
      control.parameters[i] = result;
      control.parameters[i].varies_at = builder_.depth() + 1;
      control.sinks.push_back({result, Mode::Overwrite, i});
    } else if (i < scan.first_sum()) {
      control.sinks.push_back({one_step_of(result)});
    } else {
      if (!control.results[i].accumulates()) emit_zeros(builder_, result);
      control.sinks.push_back({result, Mode::Accumulate});
    }
  }
  for (int i = scan.carries; i < scan.first_invariant(); ++i)
    control.parameters[i] = one_step_of(movable(builder_, control.inputs[i]));
}

void Walk::wire_row_blocks(Control& control) {
  const graph::BlockLayout& layout = control.node.attributes.blocks;
  const auto block_of = [&](const Place& whole, int axis) {
    const std::int64_t per_row = whole.shape()[axis] / layout.rows;
    return moving(whole.with(whole.layout.along(axis, 0, layout.rows / layout.blocks * per_row)),
                  whole.strides()[axis] * per_row);
  };
  for (std::size_t i = 0; i < control.inputs.size(); ++i) {
    const int axis = layout.split.operands[i];
    const Place& input = control.inputs[i];
    control.parameters.push_back(axis >= 0 ? block_of(movable(builder_, input), axis) : input);
  }
  for (std::size_t i = 0; i < control.results.size(); ++i) {
    const int axis = layout.split.results[i];
    const Place& result = control.results[i].place;
    Sink sink = control.results[i].part ? control.results[i]
                                        : Sink{result, axis >= 0 ? Mode::Write : Mode::Accumulate};
    if (axis >= 0) sink.place = block_of(result, axis);
    control.sinks.push_back(std::move(sink));
  }
}

}  // namespace steppe::lowering
