#include "runtime/sizes/sized_graph.h"

#include <algorithm>

#include "graph/context.h"
#include "graph/structure.h"
#include "graph/traverse.h"

namespace steppe::runtime {
namespace {

using graph::Attributes;
using graph::Graph;
using graph::key;
using graph::Op;

// The attributes that may follow a size.
std::vector<std::int64_t*> lengths_in(Attributes& a) {
  std::vector<std::int64_t*> lengths{&a.count, &a.scan.length, &a.blocks.rows};
  for (Shape* list : {&a.shape, &a.start, &a.step, &a.sliding.lengths, &a.sliding.strides}) {
    for (std::int64_t& length : *list) lengths.push_back(&length);
  }
  return lengths;
}

// A node's attributes, divided into the lengths, in which samples may differ, and the rest, in
// which they may not.
struct PartedAttributes {
  explicit PartedAttributes(const Tensor& node) {
    Attributes rest = node->attributes;
    for (std::int64_t* length : lengths_in(rest)) lengths.push_back(std::exchange(*length, 0));
    if (node->op == Op::Constant) rest.bits = 0;
    rest.blocks.blocks = 0;
    rest.bodies.clear();
    graph::encode_op(node->op, rest, fixed);
  }

  Shape lengths;
  graph::Encoding fixed;
};

template <class Get>
auto in_each(const Tensors& samples, const Get& get) {
  std::vector<decltype(get(samples[0]->attributes))> values;
  for (const Tensor& sample : samples) values.push_back(get(sample->attributes));
  return values;
}

template <class T>
bool are_alike(const std::vector<T>& values) {
  return std::ranges::count(values, values[0]) == std::ssize(values);
}

// The lengths of a node's result need formulas too, because later attributes may be made of them. A
// length without a formula, as after a stride, fails the fit: a padding might depend on a remainder
// that the samples only happen to share.
bool fit_shape(const Tensors& samples, Formulas& formulas) {
  const auto series_of = [&](const auto& length_of) {
    Series series;
    for (const Tensor& sample : samples) series.push_back(length_of(sample));
    return series;
  };
  const Tensor& first = samples[0];
  Series joined(samples.size());
  for (std::size_t part = 0; first->op == Op::Concat && part < first->inputs.size(); ++part) {
    const int axis = first->attributes.axis;
    const Series more = series_of([&](const Tensor& x) { return x->inputs[part].shape()[axis]; });
    std::ranges::transform(joined, more, joined.begin(), std::plus());
    formulas.fit(joined);
  }
  for (std::size_t axis = 0; axis < first->spec.shape.size(); ++axis) {
    if (!formulas.fit(series_of([&](const Tensor& x) { return x->spec.shape[axis]; })))
      return false;
  }
  return true;
}

// For each node the numbers of its inputs, and last the numbers of the results.
std::vector<std::vector<int>> wiring_of(const Graph& graph, const Tensors& nodes) {
  graph::NodeMap<int> numbers;
  for (const Tensor& node : nodes) numbers.emplace(key(node), static_cast<int>(numbers.size()));
  std::vector<std::vector<int>> wiring;
  const auto add = [&](const Tensors& taken) {
    std::vector<int>& list = wiring.emplace_back();
    for (const Tensor& node : taken) list.push_back(numbers.at(key(node)));
  };
  for (const Tensor& node : nodes) add(node->inputs);
  add(graph.results);
  return wiring;
}

}  // namespace

Tensors numbered_nodes(const Graph& graph) {
  Tensors nodes = graph::sorted_nodes(graph.results);
  std::erase_if(nodes, [](const Tensor& node) { return node->op == Op::Parameter; });
  return graph::joined(graph.parameters, nodes);
}

std::optional<SizedGraph> SizedGraph::fit(const std::vector<Graph>& samples, Formulas& formulas) {
  std::vector<Tensors> nodes;
  std::vector<std::vector<int>> wiring;
  for (const Graph& sample : samples) {
    auto own = wiring_of(sample, nodes.emplace_back(numbered_nodes(sample)));
    if (nodes.size() > 1 && own != wiring) return std::nullopt;
    wiring = std::move(own);
  }
  SizedGraph sized;
  sized.parameter_count_ = samples[0].parameters.size();
  sized.results_ = wiring.back();
  for (std::size_t i = 0; i < nodes[0].size(); ++i) {
    Tensors alike;
    for (const Tensors& each : nodes) alike.push_back(each[i]);
    Node node{alike[0], std::move(wiring[i])};
    if (!sized.fit_node(node, alike, formulas) || !sized.fit_bodies(node, alike, formulas))
      return std::nullopt;
    sized.nodes_.push_back(std::move(node));
  }
  return sized;
}

bool SizedGraph::fit_node(Node& node, const Tensors& samples, Formulas& formulas) {
  const std::vector<PartedAttributes> parted(samples.begin(), samples.end());
  bool varies = false;
  for (const PartedAttributes& each : parted) {
    if (each.fixed != parted[0].fixed || each.lengths.size() != parted[0].lengths.size())
      return false;
    varies = varies || each.lengths != parted[0].lengths;
  }
  for (std::size_t i = 0; varies && i < parted[0].lengths.size(); ++i) {
    Series series;
    for (const PartedAttributes& each : parted) series.push_back(each.lengths[i]);
    const std::optional<int> formula = formulas.fit(series);
    if (!formula) return false;
    node.lengths.push_back(*formula);
  }
  if (!fit_shape(samples, formulas)) return false;
  node.drops_gradient = !are_alike(in_each(samples, [](auto& a) { return a.backward; }));
  is_differentiable_ = is_differentiable_ && !node.drops_gradient;
  const auto bits = in_each(samples, [](auto& a) { return a.bits; });
  if (are_alike(bits)) return true;
  node.number = SizedNumber::fit(node.model.dtype(), bits, formulas);
  return node.number.has_value();
}

bool SizedGraph::fit_bodies(Node& node, const Tensors& samples, Formulas& formulas) {
  std::size_t count = node.model->attributes.bodies.size();
  if (!are_alike(
          in_each(samples, [](auto& a) { return std::pair(a.blocks.rows, a.blocks.blocks); }))) {
    Series rows = in_each(samples, [](auto& a) { return a.blocks.rows / a.blocks.blocks; });
    // If all samples had equal blocks, or blocks of one row, the lengths in the body that count
    // rows could not be told from the others.
    if (are_alike(rows) || std::ranges::min(rows) < 2) return false;
    node.block_rows = formulas.add_unknown(std::move(rows));
    count = 1;
  }
  for (std::size_t i = 0; i < count; ++i) {
    std::optional<SizedGraph> body =
        fit(in_each(samples, [&](auto& a) { return *a.bodies.at(i); }), formulas);
    if (!body) return false;
    is_differentiable_ = is_differentiable_ && body->is_differentiable_;
    node.bodies.push_back(*std::move(body));
  }
  if (node.block_rows) formulas.retire_from(*node.block_rows);
  return true;
}

Attributes SizedGraph::attributes_at(const Node& node, const Formulas& formulas,
                                     const Shape& values) {
  Attributes a = node.model->attributes;
  const std::vector<std::int64_t*> lengths = lengths_in(a);
  for (std::size_t i = 0; i < node.lengths.size(); ++i) *lengths[i] = values[node.lengths[i]];
  if (node.number) a.bits = node.number->at(values);
  if (node.drops_gradient) {
    a.backward = std::make_shared<const TensorFunction>([](const Tensors&) -> Tensors {
      throw Error("steppe lost a custom gradient, please report it");
    });
  }
  a.bodies.clear();
  if (!node.block_rows) {
    for (const SizedGraph& body : node.bodies)
      a.bodies.push_back(graph::share(body.at(formulas, values)));
    return a;
  }
  const std::int64_t rows = a.blocks.rows / a.blocks.blocks;
  if (rows < 2) throw ShapeError("row blocks: too few rows for so many blocks");
  Shape inside = values;
  for (int extra = 0; extra <= (a.blocks.rows % a.blocks.blocks != 0 ? 1 : 0); ++extra) {
    formulas.set(*node.block_rows, rows + extra, inside);
    a.bodies.push_back(graph::share(node.bodies[0].at(formulas, inside)));
  }
  return a;
}

Graph SizedGraph::at(const Formulas& formulas, const Shape& values) const {
  const graph::InternalScope internal;
  Tensors made;
  made.reserve(nodes_.size());
  const auto picked = [&](const std::vector<int>& numbers) {
    Tensors chosen;
    chosen.reserve(numbers.size());
    for (const int number : numbers) chosen.push_back(made[number]);
    return chosen;
  };
  for (const Node& node : nodes_) {
    const bool stays =
        node.lengths.empty() && !node.number && node.bodies.empty() && !node.drops_gradient;
    made.push_back(stays ? graph::record_like(node.model, picked(node.inputs))
                         : graph::record_like(node.model, picked(node.inputs),
                                              attributes_at(node, formulas, values)));
  }
  return {graph::part_of(made, 0, parameter_count_), picked(results_)};
}

}  // namespace steppe::runtime
