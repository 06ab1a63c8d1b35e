// Builds the RowBlocks for regions, and the graph around them.
#include <algorithm>
#include <functional>

#include "compile/rows/regions.h"
#include "compile/rules.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::kPartial;
using graph::kWhole;
using graph::Op;

// Records a division's nodes again for a block of some of its rows.
class Block {
 public:
  // Gives the block's part of a value that is made outside it.
  using Import = std::function<Tensor(const Tensor& value, int place)>;

  Block(const Division& division, std::int64_t rows, Import import)
      : division_(division), rows_(rows), import_(std::move(import)) {}

  TensorSpec part_of(TensorSpec spec, int place) const {
    if (place >= 0) spec.shape[place] = spec.shape[place] / division_.rows() * rows_;
    return spec;
  }

  void bind(const Tensor& node, const Tensor& copy) { built_.bind(node, copy); }

  void build(const Tensor& node) {
    const Member* member = division_.member(node);
    Tensors inputs;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      inputs.push_back(
          get(node->inputs[i], member != nullptr ? member->split.operands[i] : kWhole));
    }
    built_.bind(node, resized(node, std::move(inputs), member));
  }

  Tensor get(const Tensor& value, int place) {
    Tensor& known = values_[{value->id, place}];
    if (!known) known = make(value, place);
    return known;
  }

  Tensor result(const Cut& cut) {
    const Tensor& node = built_(cut.node);
    if (!graph::has_several_results(node->op)) return node;
    Tensor& known = results_[{node->id, cut.result}];
    if (!known) known = graph::result_of(node, cut.result);
    return known;
  }

 private:
  Tensor make(const Tensor& value, int place) {
    if (graph::known_fill(value)) return refill(value, part_of(value.spec(), place).shape);
    const Cut origin = origin_of(value);
    if (!built_.has(origin.node) && division_.is_generated(origin.node) &&
        division_.yields(value, place))
      build(origin.node);
    // A node that was made whole in here cannot serve a use that wants a part of it.
    const bool is_inside = built_.has(origin.node) && division_.yields(value, place);
    if (!graph::is_view(value->op)) return is_inside ? result(origin) : import_(value, place);
    const std::optional<int> inner = place_of_operand(value, place, division_.rows());
    if (!is_inside && (place < 0 || !inner)) return import_(value, place);
    const Member view{{{inner.value()}, {place}}};
    return resized(value, {get(value->inputs[0], *inner)}, &view);
  }

  Tensor resized(const Tensor& node, Tensors inputs, const Member* member) const {
    graph::Attributes attributes = node->attributes;
    if (member != nullptr && member->body) {
      attributes.bodies = {graph::share(resized_body(*member->body, attributes.scan.carries))};
    } else if (member != nullptr && !attributes.shape.empty()) {
      attributes.shape = part_of(node.spec(), member->split.results[0]).shape;
    }
    return graph::record_like(node, std::move(inputs), std::move(attributes));
  }

  Graph resized_body(const Division& body, int carries) const {
    const Graph& whole = body.graph().graph;
    Block block(body, rows_, nullptr);
    Graph part;
    std::vector<int> places;
    for (const Tensor& parameter : whole.parameters) {
      places.push_back(body.place_of(parameter).value());
      part.parameters.push_back(graph::parameter(part_of(parameter.spec(), places.back())));
      block.bind(parameter, part.parameters.back());
    }
    for (const Tensor& node : body.graph().nodes) {
      if (node->op != Op::Parameter) block.build(node);
    }
    for (std::size_t i = 0; i < whole.results.size(); ++i) {
      const Tensor& result = whole.results[i];
      part.results.push_back(
          block.get(result, i < carries ? places[i] : body.place_of(result).value()));
    }
    return part;
  }

  const Division& division_;
  std::int64_t rows_;
  Import import_;
  graph::Substitution built_;
  std::map<std::pair<std::uint64_t, int>, Tensor> values_;
  std::map<std::pair<std::uint64_t, int>, Tensor> results_;
};

class Wrapping {
 public:
  Wrapping(const Division& division, const std::vector<Region>& regions)
      : division_(division),
        graph_(division.graph().graph),
        nodes_(graph::sorted_nodes(graph_.results)),
        outside_(graph_.parameters, graph_.parameters) {
    for (const Tensor& node : nodes_) {
      if (node->op == Op::Result)
        result_nodes_[{node->inputs[0]->id, node->attributes.index}].push_back(node);
    }
    // A region needs only earlier ones, so each is ready when its turn comes.
    for (const Region& region : regions) {
      for (const Tensor& member : region.members) wrapped_.insert(graph::key(member));
    }
    for (const Region& region : regions) {
      catch_up_with(region.members.back());
      wrap(region);
    }
  }

  Graph finish() { return {graph_.parameters, outside_.rebuild_all(graph_.results)}; }

 private:
  // Keeps the other nodes in their order: one that ran late would keep its operands alive.
  void catch_up_with(const Tensor& last) {
    const auto is_made = [&](const Tensor& node) { return outside_.has(node); };
    std::erase_if(nodes_, [&](const Tensor& node) {
      if (is_made(node) || wrapped_.contains(graph::key(node))) return true;
      if (node->id > last->id || !std::all_of(node->inputs.begin(), node->inputs.end(), is_made))
        return false;
      outside_.rebuild(node);
      return true;
    });
  }

  Graph body_of(const Region& region, std::int64_t rows, Tensors& imports,
                std::vector<int>& places) const {
    Graph body;
    imports.clear();
    places.clear();
    Block block(division_, rows, [&](const Tensor& value, int place) {
      imports.push_back(value);
      places.push_back(place);
      return body.parameters.emplace_back(graph::parameter(block.part_of(value.spec(), place)));
    });
    for (const Tensor& member : region.members) block.build(member);
    for (const Cut& cut : region.exports) {
      Tensor value = block.result(cut);
      if (cut.place == kWhole) {
        // Every block has the same value, so the first one's is the only share.
        const Tensor row = prim::slice_axis(block.get(row_numbers_, 0), 0, 0, 1);
        const Tensor is_first = prim::reshape(prim::equal(row, prim::full_like(row, 0)), {});
        value = prim::select(prim::broadcast(is_first, value.shape()), value,
                             prim::full_like(value, 0));
      }
      body.results.push_back(value);
    }
    return body;
  }

  void wrap(const Region& region) {
    graph::Attributes attributes{.blocks = {division_.rows(), region.blocks}};
    graph::Split& split = attributes.blocks.split;
    Tensors imports;
    const std::int64_t rows = division_.rows() / region.blocks;
    attributes.bodies.push_back(graph::share(body_of(region, rows, imports, split.operands)));
    if (division_.rows() % region.blocks != 0) {
      attributes.bodies.push_back(graph::share(body_of(region, rows + 1, imports, split.operands)));
    }
    for (const Cut& cut : region.exports)
      split.results.push_back(cut.place >= 0 ? cut.place : kPartial);

    const Tensors results =
        graph::record_results(Op::RowBlocks, outside_.rebuild_all(imports), std::move(attributes));
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Cut& cut = region.exports[i];
      if (!graph::has_several_results(cut.node->op)) outside_.bind(cut.node, results[i]);
      for (const Tensor& node : result_nodes_[{cut.node->id, cut.result}])
        outside_.bind(node, results[i]);
    }
  }

  const Division& division_;
  const Graph& graph_;
  const Tensor row_numbers_ = prim::iota(DType::Int64, division_.rows());
  // Those that are still to be made outside, in order.
  Tensors nodes_;
  graph::NodeSet wrapped_;
  graph::Substitution outside_;
  std::map<std::pair<std::uint64_t, int>, Tensors> result_nodes_;
};

}  // namespace

Graph wrap_regions(const Division& division, const std::vector<Region>& regions) {
  return Wrapping(division, regions).finish();
}

}  // namespace steppe::compile
