#include "graph/narrow_control.h"

#include <algorithm>

#include "graph/context.h"
#include "graph/prim.h"
#include "graph/traverse.h"

namespace steppe::graph {
namespace {

void widen(std::optional<Window>& hull, const Window& part) {
  hull = part.around(hull.value_or(part));
}

// What each node of a body has to compute for some of its results.
class BodyNeeds {
 public:
  BodyNeeds(const Graph& body, const Needs& results)
      : body_(body), results_(results), nodes_(sorted_nodes(body.results)) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (const std::optional<Window>& part = results[i]) ask(body.results[i], *part);
    }
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      const std::optional<Window> asked = hulls_[key(*node)];
      if (!asked) continue;
      if (auto part = narrowing(*key(*node), *asked)) parts_[key(*node)] = std::move(*part);
      for (std::size_t i = 0; i < (*node)->inputs.size(); ++i)
        ask((*node)->inputs[i], operand_of(*node, i));
    }
  }

  void widen_for_parameters(Needs& needs) {
    for (std::size_t i = 0; i < needs.size(); ++i) {
      if (const std::optional<Window>& hull = hulls_[key(body_.parameters[i])])
        widen(needs[i], *hull);
    }
  }

  // The narrowed body. It takes these parts of its parameters, which must contain what it needs.
  Graph rebuilt(const std::vector<Window>& parameters) {
    const InternalScope internal;
    Graph made;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const Tensor& whole = body_.parameters[i];
      made.parameters.push_back(parameter({whole.dtype(), parameters[i].shape}));
      copies_.bind(whole, made.parameters.back());
      parts_[key(whole)] = {parameters[i]};
    }
    for (const Tensor& node : nodes_) {
      if (node->op == Op::Parameter || !hulls_[key(node)]) continue;
      const LabelScope label(node->label);
      Tensors inputs;
      for (std::size_t i = 0; i < node->inputs.size(); ++i)
        inputs.push_back(part_of(node->inputs[i], operand_of(node, i)));
      const auto part = parts_.find(key(node));
      copies_.bind(node, part == parts_.end()
                             ? record_like(node, std::move(inputs))
                             : record_like(node, std::move(inputs),
                                           narrowed_attributes(*key(node), part->second)));
    }
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const std::optional<Window>& part = results_[i];
      made.results.push_back(part ? part_of(body_.results[i], *part)
                                  : prim::full_like(body_.results[i], 0));
    }
    return made;
  }

 private:
  void ask(const Tensor& value, const Window& part) {
    if (element_count(part.shape) > 0) widen(hulls_[key(value)], part);
  }

  Window operand_of(const Tensor& node, std::size_t i) const {
    const auto found = parts_.find(key(node));
    return found != parts_.end() ? found->second.operands[i]
                                 : Window::whole(node->inputs[i]->spec.shape);
  }

  Tensor part_of(const Tensor& value, const Window& part) const {
    if (has_several_results(value->op)) return copies_(value);
    if (element_count(part.shape) == 0) return prim::full({value.dtype(), part.shape}, 0);
    const auto found = parts_.find(key(value));
    return (found == parts_.end() ? part : found->second.result.locate(part)).of(copies_(value));
  }

  const Graph& body_;
  const Needs results_;
  const Tensors nodes_;
  NodeMap<std::optional<Window>> hulls_;
  NodeMap<PartOfOp> parts_;
  Substitution copies_;
};

std::vector<Window> or_whole(const Needs& needs, const Tensors& values) {
  std::vector<Window> windows;
  for (std::size_t i = 0; i < needs.size(); ++i)
    windows.push_back(needs[i].value_or(Window::whole(values[i].shape())));
  return windows;
}

// Whether each large value is needed at most by half. A value counts as small if it is under an
// eighth of the largest, which is an estimate.
bool spares_half(const Needs& needs, const Tensors& values) {
  constexpr std::int64_t kMuchSmaller = 8;
  std::int64_t largest = 0, largest_whole = 0;
  for (std::size_t i = 0; i < needs.size(); ++i) {
    const std::optional<Window>& part = needs[i];
    if (!part) continue;
    largest = std::max(largest, values[i].size());
    if (2 * element_count(part->shape) > values[i].size())
      largest_whole = std::max(largest_whole, values[i].size());
  }
  return kMuchSmaller * largest_whole < largest;
}

std::optional<PartOfControl> narrow_cond(const Attributes& attributes, const Needs& wanted) {
  const Graph& first = *attributes.bodies[0];
  if (!spares_half(wanted, first.results)) return std::nullopt;
  BodyNeeds branches[] = {{first, wanted}, {*attributes.bodies[1], wanted}};
  Needs needs(first.parameters.size());
  for (BodyNeeds& branch : branches) branch.widen_for_parameters(needs);
  const std::vector<Window> parameters = or_whole(needs, first.parameters);
  PartOfControl found{attributes, joined(std::vector{Window{}}, parameters),
                      or_whole(wanted, first.results)};
  for (int i = 0; i < 2; ++i) found.attributes.bodies[i] = share(branches[i].rebuilt(parameters));
  return found;
}

// Every step needs the same part of a carry, so those parts grow until they suffice.
std::optional<PartOfControl> narrow_scan(const Attributes& attributes, Needs wanted) {
  constexpr int kMostRounds = 4;
  const ScanLayout& scan = attributes.scan;
  const Graph& body = *attributes.bodies[0];
  for (int i = scan.carries; i < scan.first_sum(); ++i) {
    if (auto& y = wanted[i]) y = {part_of(y->start, 1), part_of(y->step, 1), part_of(y->shape, 1)};
  }
  for (int round = 0; round < kMostRounds && spares_half(wanted, body.results); ++round) {
    BodyNeeds step(body, wanted);
    Needs needs = part_of(wanted, 0, scan.carries);
    needs.resize(body.parameters.size());
    step.widen_for_parameters(needs);
    if (!std::equal(needs.begin(), needs.begin() + scan.carries, wanted.begin())) {
      std::copy_n(needs.begin(), scan.carries, wanted.begin());
      continue;
    }
    PartOfControl found{attributes, or_whole(needs, body.parameters),
                        or_whole(wanted, body.results)};
    found.attributes.bodies[0] = share(step.rebuilt(found.operands));
    const auto stack = [&](Window& part) {
      part = {joined(Shape{0}, part.start), joined(Shape{1}, part.step),
              joined(Shape{scan.length}, part.shape)};
    };
    for (int i = scan.carries; i < scan.first_invariant(); ++i) stack(found.operands[i]);
    for (int i = scan.carries; i < scan.first_sum(); ++i) stack(found.results[i]);
    return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<PartOfControl> narrow_control(Op op, const Attributes& attributes,
                                            const Tensors& operands, const Needs& wanted) {
  Needs ascending(wanted.size());
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::optional<Window>& part = wanted[i];
    if (part && element_count(part->shape) == 0) return std::nullopt;
    if (part) widen(ascending[i], *part);
  }
  if (std::ranges::any_of(operands, [](const Tensor& x) { return x.size() == 0; }))
    return std::nullopt;
  if (op == Op::Cond) return narrow_cond(attributes, ascending);
  return op == Op::Scan ? narrow_scan(attributes, std::move(ascending)) : std::nullopt;
}

}  // namespace steppe::graph
