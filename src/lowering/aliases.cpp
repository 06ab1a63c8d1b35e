#include "lowering/aliases.h"

#include <algorithm>

#include "graph/primitive.h"
#include "graph/primitives/slices.h"

namespace steppe::lowering {
namespace {

using graph::key;
using graph::Op;

Alias alias_of_view(const Tensor& view, Alias alias) {
  const Tensor& operand = view->inputs[0];
  const graph::Attributes& a = view->attributes;
  if (view->op == Op::Reshape || view->op == Op::Identity) return alias;
  if (view->op == Op::Slice) {
    Box hull{a.start, a.shape};
    bool is_dense = true;
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (a.shape[axis] <= 1 || a.step[axis] == 1) continue;
      const std::int64_t reach = (a.shape[axis] - 1) * a.step[axis];
      hull.start[axis] += std::min<std::int64_t>(reach, 0);
      hull.count[axis] = std::abs(reach) + 1;
      is_dense = false;
    }
    alias = alias.part(operand.shape(), hull);
    alias.in_order = alias.in_order && is_dense;
    return alias;
  }
  if (view->op == Op::Transpose) {
    std::vector<int> order = a.axes;
    std::erase_if(order, [&](int axis) { return operand.shape()[axis] == 1; });
    alias.in_order = alias.in_order && std::ranges::is_sorted(order);
  } else if (view->op != Op::Broadcast || view.size() != operand.size()) {
    alias.in_order = false;
    alias.repeats = true;
  }
  return alias;
}

// The part of a parameter that a body's result is, if all updates are made in place.
struct Origin {
  int parameter;
  Box box;
  bool updated;
};
using Origins = std::vector<std::optional<Origin>>;

Origins origins_of(const graph::Graph& body) {
  Aliases aliases;
  graph::NodeMap<std::vector<Takeover>> of_control;
  for (const Tensor& node : graph::sorted_nodes(body.results)) {
    if (node->op == Op::Concat) {
      aliases.rejoin(node);
    } else if (graph::has_several_results(node->op)) {
      of_control[key(node)] = takeovers_of(*key(node));
    } else if (node->op == Op::Result) {
      const Tensor& control = node->inputs[0];
      for (const Takeover& each : of_control[key(control)]) {
        if (each.result == node->attributes.index)
          aliases.take_over(node, control->inputs[each.operand], each.box);
      }
    } else if (graph::primitive(node->op).updates_in_place) {
      aliases.take_over(node, node->inputs[0], whole_box(node.shape()));
    }
  }
  graph::NodeMap<int> numbers;
  for (int i = 0; i < body.parameters.size(); ++i) numbers[key(body.parameters[i])] = i;
  Origins origins;
  for (const Tensor& result : body.results) {
    const Alias alias = aliases.of(result);
    origins.emplace_back();
    if (alias.in_order && alias.owner->op == Op::Parameter)
      origins.back() = Origin{numbers.at(key(alias.owner)), alias.box, alias.updated};
  }
  return origins;
}

std::optional<Takeover> takeover_of_result(const graph::Node& node, int result,
                                           const std::vector<Origins>& bodies) {
  const auto is_updated = [&](const Origins& body) {
    return body[result] && body[result]->updated;
  };
  const auto found = std::ranges::find_if(bodies, is_updated);
  if (found == bodies.end() || (node.op == Op::RowBlocks && found != bodies.begin())) return {};
  const Origin& origin = *(*found)[result];
  const int operand = origin.parameter + (node.op == Op::Cond ? 1 : 0);
  const Shape& whole = node.inputs[operand].shape();
  Box box = origin.box;
  if (node.op == Op::RowBlocks) {
    // Each block of the result must lie in the same block of the operand.
    const graph::Split& split = node.attributes.blocks.split;
    const int from = split.operands[operand], to = split.results[result];
    if (from < 0 || to < 0 ||
        box.count[from] != node.attributes.bodies[0]->parameters[operand].shape()[from] ||
        graph::product_of(box.count, 0, from) !=
            graph::product_of(node.results[result].shape, 0, to)) {
      return {};
    }
    box.count[from] = whole[from];
  } else if (node.op != Op::Cond && (result >= node.attributes.scan.carries || operand != result)) {
    return {};
  }
  return Takeover{result, operand, box, box};
}

}  // namespace

Tensor under_views(Tensor value) {
  while (graph::is_view(value->op)) value = value->inputs[0];
  return value;
}

Shape long_axes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Box whole_box(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

bool overlap(const Box& a, const Box& b) {
  for (std::size_t i = 0; i < a.start.size(); ++i) {
    if (std::max(a.start[i], b.start[i]) >=
        std::min(a.start[i] + a.count[i], b.start[i] + b.count[i]))
      return false;
  }
  return true;
}

bool contains(const Box& outer, const Box& inner) {
  for (std::size_t i = 0; i < outer.start.size(); ++i) {
    if (inner.start[i] < outer.start[i] ||
        inner.start[i] + inner.count[i] > outer.start[i] + outer.count[i])
      return false;
  }
  return true;
}

std::optional<Place> part_of_place(const Place& whole, const Box& box, const Shape& shape) {
  const auto layout =
      whole.layout.window(box.start, Shape(box.start.size(), 1), box.count).reshaped(shape);
  return layout ? std::optional(whole.with(*layout)) : std::nullopt;
}

Alias Alias::part(const Shape& shape, const Box& inner) const {
  Alias result = *this;
  if (inner.count == shape) return result;
  result.in_order =
      in_order && element_count(inner.count) > 0 && long_axes(shape) == long_axes(box.count);
  std::size_t own = 0;
  for (std::size_t axis = 0; result.in_order && axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (box.count[own] == 1) ++own;
    result.box.start[own] += inner.start[axis];
    result.box.count[own++] = inner.count[axis];
  }
  return result;
}

std::vector<Takeover> takeovers_of(const graph::Node& node) {
  if (graph::primitive(node.op).updates_in_place) {
    const Box all = whole_box(node.spec.shape);
    return {{0, 0, all,
             node.op == Op::UpdateSlice ? Box{node.attributes.start, graph::reach_of_block(node)}
                                        : all}};
  }
  std::vector<Origins> bodies;
  for (const auto& body : node.attributes.bodies) bodies.push_back(origins_of(*body));
  std::vector<Takeover> possible, chosen;
  for (int i = 0; i < node.results.size(); ++i) {
    if (const auto takeover = takeover_of_result(node, i, bodies)) possible.push_back(*takeover);
  }
  // Of two results that want the same memory, the larger gets it.
  std::ranges::stable_sort(possible, std::greater(),
                           [](const Takeover& each) { return element_count(each.box.count); });
  for (const Takeover& each : possible) {
    const auto clashes = [&](const Takeover& other) {
      return other.operand == each.operand && overlap(other.box, each.box);
    };
    if (std::ranges::none_of(chosen, clashes)) chosen.push_back(each);
  }
  return chosen;
}

std::vector<Box> parts_read(const graph::Node& node, int operand) {
  const Shape& shape = node.inputs[operand].shape();
  const graph::Attributes& a = node.attributes;
  const int number = operand - (node.op == Op::Cond ? 1 : 0);
  if (a.bodies.empty() || number < a.scan.first_invariant()) return {whole_box(shape)};
  const int cut = node.op == Op::RowBlocks ? a.blocks.split.operands[operand] : graph::kWhole;
  std::vector<Box> parts;
  for (const auto& body : a.bodies) {
    const auto note = [&](const Tensor& value) {
      if (!under_views(value).is(body->parameters[number])) return;
      Box& box = parts.emplace_back(Aliases().of(value).box);
      if (cut < 0) return;
      box.start[cut] = 0;
      box.count[cut] = shape[cut];
    };
    for (const Tensor& inner : graph::sorted_nodes(body->results)) {
      if (!graph::is_view(inner->op)) std::ranges::for_each(inner->inputs, note);
    }
    std::ranges::for_each(body->results, note);
  }
  return parts;
}

Alias Aliases::of(const Tensor& value) const {
  Tensors views;
  Tensor source = value;
  for (; graph::is_view(source->op); source = source->inputs[0]) views.push_back(source);
  const auto found = guests_.find(key(source));
  Alias alias = found != guests_.end() ? found->second : Alias::of_owner(source);
  for (auto view = views.rbegin(); view != views.rend(); ++view)
    alias = alias_of_view(*view, std::move(alias));
  return alias;
}

void Aliases::take_over(const Tensor& result, const Tensor& operand, const Box& box) {
  Alias alias = of(operand).part(operand.shape(), box);
  alias.updated = true;
  guests_[key(result)] = std::move(alias);
}

bool Aliases::rejoin(const Tensor& concat) {
  if (guests_.empty() || concat->inputs.size() < 2 || concat.size() == 0) return false;
  Alias all = of(concat->inputs[0]);
  if (!all.in_order) return false;
  const int axis = concat->attributes.axis;
  // The parts lie side by side along the first axis of the owner in which the second part's start
  // differs.
  int along = -1;
  for (const Tensor& value : graph::part_of(concat->inputs, 1)) {
    const Alias next = of(value);
    if (!next.in_order || !next.owner.is(all.owner)) return false;
    if (along < 0)
      along = static_cast<int>(std::ranges::mismatch(all.box.start, next.box.start).in1 -
                               all.box.start.begin());
    if (along == all.owner.rank()) return false;
    Box expected = all.box;
    expected.start[along] += expected.count[along];
    expected.count[along] = next.box.count[along];
    if (next.box != expected) return false;
    all.box.count[along] += next.box.count[along];
    all.updated = all.updated || next.updated;
  }
  if (!all.updated || long_axes(all.box.count) != long_axes(concat.shape()) ||
      graph::product_of(all.box.count, 0, along) != graph::product_of(concat.shape(), 0, axis)) {
    return false;
  }
  guests_[key(concat)] = std::move(all);
  return true;
}

}  // namespace steppe::lowering
