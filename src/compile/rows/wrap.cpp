// Builds the RowBlocks for regions, and the graph around them.
#include <algorithm>

#include "compile/rows/block.h"
#include "compile/rows/regions.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::kPartial;
using graph::kWhole;
using graph::Op;

class Wrapping {
 public:
  Wrapping(const Sharding& sharding, const std::vector<Region>& regions)
      : sharding_(sharding),
        graph_(sharding.graph().graph),
        outside_(graph_.parameters, graph_.parameters) {
    const Tensors nodes = graph::sorted_nodes(graph_.results);
    for (const Tensor& node : nodes) {
      if (node->op == Op::Result)
        result_nodes_[{node->inputs[0]->id, node->attributes.index}].push_back(node);
    }
    // A region needs only earlier ones, so each is ready when its turn comes.
    const std::vector<Tensors> before = nodes_before(regions, nodes);
    for (std::size_t turn = 0; turn < regions.size(); ++turn) {
      for (const Tensor& node : before[turn]) {
        if (!outside_.has(node)) outside_.rebuild(node);
      }
      wrap(regions[turn]);
    }
  }

  Graph finish() { return {graph_.parameters, outside_.rebuild_all(graph_.results)}; }

 private:
  // For each region, the nodes outside regions that are to be recorded just before it. They keep
  // their order, since a node that ran late would keep its operands alive.
  std::vector<Tensors> nodes_before(const std::vector<Region>& regions, const Tensors& nodes) {
    // A turn is a region's number. This holds the first turn at which each value exists outside the
    // regions. A member that is not exported never does.
    graph::NodeMap<std::size_t> turns;
    for (const Region& region : regions) {
      for (const Tensor& member : region.members) turns[graph::key(member)] = regions.size();
    }
    for (std::size_t turn = 0; turn < regions.size(); ++turn) {
      for (const ShardedValue& sharded : regions[turn].exports) {
        for (const Tensor& node : stand_ins(sharded)) turns[graph::key(node)] = turn + 1;
      }
    }
    std::vector<Tensors> before(regions.size());
    std::size_t due = 0;
    for (const Tensor& node : nodes) {
      while (due < regions.size() && regions[due].members.back()->id < node->id) ++due;
      if (turns.contains(graph::key(node))) continue;
      std::size_t turn = node->op == Op::Parameter ? 0 : due;
      for (const Tensor& input : node->inputs) turn = std::max(turn, turns.at(graph::key(input)));
      turns[graph::key(node)] = turn;
      if (turn < regions.size()) before[turn].push_back(node);
    }
    return before;
  }

  // The nodes that give an exported value.
  Tensors stand_ins(const ShardedValue& sharded) {
    return graph::has_several_results(sharded.node->op)
               ? result_nodes_[{sharded.node->id, sharded.result}]
               : Tensors{sharded.node};
  }

  Graph body_of(const Region& region, std::int64_t rows, Tensors& imports,
                std::vector<int>& places) const {
    Graph body;
    imports.clear();
    places.clear();
    Block block(sharding_, rows, [&](const Tensor& value, int place) {
      imports.push_back(value);
      places.push_back(place);
      return body.parameters.emplace_back(graph::parameter(block.part_of(value.spec(), place)));
    });
    for (const Tensor& member : region.members) block.build(member);
    for (const ShardedValue& sharded : region.exports) {
      Tensor value = block.result(sharded);
      if (sharded.place == kWhole) {
        // Every block computes the same value, and the blocks' results are summed. So all but the
        // first block give zeros.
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
    graph::Attributes attributes{.blocks = {.rows = sharding_.rows(),
                                            .blocks = region.blocks,
                                            .teams = region.teams.count,
                                            .team_size = region.teams.size}};
    graph::Split& split = attributes.blocks.split;
    Tensors imports;
    const std::int64_t rows = sharding_.rows() / region.blocks;
    attributes.bodies.push_back(graph::share(body_of(region, rows, imports, split.operands)));
    if (sharding_.rows() % region.blocks != 0) {
      attributes.bodies.push_back(graph::share(body_of(region, rows + 1, imports, split.operands)));
    }
    for (const ShardedValue& sharded : region.exports)
      split.results.push_back(sharded.place >= 0 ? sharded.place : kPartial);

    const Tensors results =
        graph::record_results(Op::RowBlocks, outside_.rebuild_all(imports), std::move(attributes));
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (const Tensor& node : stand_ins(region.exports[i])) outside_.bind(node, results[i]);
    }
  }

  const Sharding& sharding_;
  const Graph& graph_;
  const Tensor row_numbers_ = prim::iota(DType::Int64, sharding_.rows());
  graph::Substitution outside_;
  std::map<std::pair<std::uint64_t, int>, Tensors> result_nodes_;
};

}  // namespace

Graph wrap_regions(const Sharding& sharding, const std::vector<Region>& regions) {
  return Wrapping(sharding, regions).finish();
}

}  // namespace steppe::compile
