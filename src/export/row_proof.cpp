#include "export/row_proof.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::exporting {
namespace {

using graph::key;
using graph::Op;
using Places = std::vector<std::int64_t>;

// The encoding of a value that is not an op's result starts with one of these.
enum Tag : std::int8_t {
  kParameter = -1,
  kCarry = -2,
  kOneStep = -3,
  kLoopResult = -4,
  kBranch = -5
};

Places common_places(const Places& a, const Places& b) {
  Places both;
  std::ranges::set_intersection(a, b, std::back_inserter(both));
  return both;
}

// The places that remain if leading axes with `count` elements in all are removed.
Places places_within(const Places& places, std::int64_t count) {
  Places inner;
  for (const std::int64_t place : places) {
    if (count > 0 && place % count == 0) inner.push_back(place / count);
  }
  return inner;
}

Places divisors_of(std::int64_t n) {
  Places found;
  for (std::int64_t d = 1; d * d <= n; ++d) {
    if (n % d == 0) found.insert(found.end(), {d, n / d});
  }
  return found;
}

// Keeps in `facts` only what holds of `other` too.
void weaken(RowFacts& facts, const RowFacts& other) {
  facts.shared = facts.shared && other.shared;
  facts.places = common_places(facts.places, other.places);
  if (facts.mixer == nullptr) facts.mixer = other.mixer;
}

void blame(const graph::Node& node, const std::vector<RowFacts>& operands, RowFacts& result) {
  if (result.shared || !result.places.empty() || result.mixer != nullptr) return;
  const auto earlier = std::ranges::find_if(operands, &RowFacts::mixer);
  result.mixer = earlier != operands.end() ? earlier->mixer : &node;
}

}  // namespace

std::vector<RowFacts> RowProver::prove(const graph::Graph& graph, const std::vector<bool>& batched,
                                       std::int64_t rows) {
  rows_ = rows;
  Facts parameters;
  for (std::int64_t i = 0; i < batched.size(); ++i) {
    parameters.push_back({!batched[i], batched[i] ? Places{1} : Places{}, number({kParameter, i})});
  }
  return follow(graph, parameters);
}

std::int64_t RowProver::number(graph::Encoding formula, const Facts& operands) {
  for (const RowFacts& operand : operands) formula.push_back(operand.formula);
  return formulas_.try_emplace(std::move(formula), formulas_.size()).first->second;
}

RowProver::Facts RowProver::follow(const graph::Graph& graph, const Facts& parameters) {
  graph::NodeMap<Facts> known;
  for (std::size_t i = 0; i < parameters.size(); ++i)
    known[key(graph.parameters[i])] = {parameters[i]};
  const auto facts_of = [&](const Tensors& values) {
    Facts facts;
    for (const Tensor& value : values) facts.push_back(known.at(key(value))[0]);
    return facts;
  };
  const auto results_of = [&](const graph::Node& node) -> Facts {
    if (node.op == Op::Result) return {known.at(key(node.inputs[0]))[node.attributes.index]};
    const Facts operands = facts_of(node.inputs);
    Facts results;
    switch (node.op) {
      case Op::CustomGradient: return graph::part_of(operands, node.attributes.index);
      case Op::Cond: results = follow_cond(node, operands); break;
      case Op::Scan:
      case Op::While: results = follow_loop(node, operands); break;
      default: results = {follow_op(node, operands)};
    }
    for (RowFacts& result : results) blame(node, operands, result);
    return results;
  };
  for (const Tensor& node : graph::sorted_nodes(graph.results)) {
    if (node->op != Op::Parameter) known.emplace(key(node), results_of(*key(node)));
  }
  return facts_of(graph.results);
}

RowFacts RowProver::follow_op(const graph::Node& node, const Facts& operands) {
  if (node.op == Op::Reshape || node.op == Op::Identity) return operands[0];
  RowFacts result{std::ranges::all_of(operands, &RowFacts::shared),
                  places_by_splits(node, operands)};
  if (node.op == Op::Broadcast) {
    result.formula = operands[0].formula;
    return result;
  }
  graph::Attributes attributes = node.attributes;
  attributes.shape.clear();
  graph::Encoding formula;
  graph::encode_op(node.op, attributes, formula);
  if (const auto counted = graph::primitive(node.op).counted_length)
    formula.push_back(counted(node));
  result.formula = number(std::move(formula), operands);
  return result;
}

// A split runs the same op on each position along an axis. So the result has rows there if the
// operands that are cut have them in the same way, and the others are shared.
Places RowProver::places_by_splits(const graph::Node& node, const Facts& operands) const {
  const auto find_splits = graph::primitive(node.op).splits;
  if (find_splits == nullptr) return {};
  Places places;
  for (const graph::Split& split : find_splits(node)) {
    const int axis = split.results[0];
    if (axis < 0 || node.spec.shape[axis] % rows_ != 0) continue;
    const std::int64_t per_row = node.spec.shape[axis] / rows_;
    std::optional<Places> along_axis;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const int cut = split.operands[i];
      if (node.inputs[i].size() == 0 || (cut == graph::kWhole && operands[i].shared)) continue;
      const Places own = cut < 0 ? Places()
                                 : places_within(operands[i].places,
                                                 graph::product_of(node.inputs[i].shape(), 0, cut));
      along_axis = along_axis ? common_places(*along_axis, own) : own;
    }
    const std::int64_t before =
        std::max<std::int64_t>(graph::product_of(node.spec.shape, 0, axis), 1);
    for (const std::int64_t place : along_axis ? *along_axis : divisors_of(per_row)) {
      if (per_row % place == 0) places.push_back(before * place);
    }
  }
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

RowProver::Facts RowProver::follow_cond(const graph::Node& node, const Facts& operands) {
  const RowFacts& predicate = operands[0];
  const Facts arguments = graph::part_of(operands, 1);
  Facts results = follow(*node.attributes.bodies[0], arguments);
  const Facts others = follow(*node.attributes.bodies[1], arguments);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i].formula = number({kBranch}, {predicate, results[i], others[i]});
    weaken(results[i], others[i]);
    if (!predicate.shared) weaken(results[i], {.shared = false, .mixer = predicate.mixer});
  }
  return results;
}

RowProver::Facts RowProver::follow_loop(const graph::Node& node, const Facts& operands) {
  const graph::ScanLayout& loop = node.attributes.scan;
  const auto has_rows_first = [](const RowFacts& x) {
    return std::ranges::binary_search(x.places, 1);
  };
  const Facts xs = graph::part_of(operands, loop.carries, loop.first_invariant());
  const bool maps_rows =
      loop.length == rows_ && loop.carries == 0 && !xs.empty() &&
      std::ranges::all_of(xs, has_rows_first) &&
      std::ranges::all_of(graph::part_of(operands, xs.size()), &RowFacts::shared);
  Facts parameters = operands;
  for (int i = 0; i < loop.first_invariant(); ++i) {
    parameters[i].formula = number({i < loop.carries ? kCarry : kOneStep, i}, {operands[i]});
    if (i >= loop.carries) parameters[i].places = places_within(operands[i].places, loop.length);
  }

  // What is known of a carry must hold before and after every step.
  Facts results;
  for (bool changed = true; changed;) {
    results = follow(*node.attributes.bodies[0], parameters);
    changed = false;
    for (int i = 0; i < loop.carries; ++i) {
      const RowFacts before = parameters[i];
      weaken(parameters[i], results[i]);
      changed =
          changed || parameters[i].shared != before.shared || parameters[i].places != before.places;
    }
  }
  const std::int64_t whole_loop = number(
      {static_cast<std::int64_t>(node.op), maps_rows ? -1 : loop.length, loop.reverse}, results);
  for (int i = 0; i < results.size(); ++i) {
    RowFacts& result = results[i];
    if (i < loop.carries) {
      result = parameters[i];
    } else if (maps_rows) {
      // A sum over the steps is then one over the rows.
      result = {.shared = false, .places = i < loop.first_sum() ? Places{1} : Places{}};
    } else if (i < loop.first_sum()) {
      for (std::int64_t& place : result.places) place *= std::max<std::int64_t>(loop.length, 1);
    }
    if (node.op == Op::While && !parameters[0].shared) {
      weaken(result, {.shared = false, .mixer = parameters[0].mixer});
    }
    result.formula = number({kLoopResult, whole_loop, i});
  }
  return results;
}

}  // namespace steppe::exporting
