// Finds the nodes of a graph that can be sharded along one set of rows, from their primitives'
// splits alone.
//
// *Rows* are whatever independent items the shards divide: examples, positions, heads. A value's
// *place* says how it is sharded: along an axis (0 or more), not at all (kWhole: replicated), or as
// partial sums (kPartial). A *member* is a node that runs sharded. The sharding spreads from a
// first member, the *seed*. A *block* is one shard of all members of a region (regions.h).
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "graph/traverse.h"

namespace steppe::compile {

// A graph with the edges that a sharding follows. Views and Result nodes are not sharded in their
// own right: edges pass through them.
struct RowGraph {
  explicit RowGraph(const graph::Graph& source);

  // The nodes whose op is one of `wanted`, in order.
  Tensors nodes_of(std::initializer_list<graph::Op> wanted) const;

  graph::Graph graph;
  // The parameters and the nodes that compute, in order.
  Tensors nodes;
  // The same graph as flat arrays, since a search goes over it many times. `ops[i]` is the op of
  // `nodes[i]`. From `first_edges[i]` on, `origins` has the position in `nodes` of each of its
  // operands. The positions of the graph's results come last.
  std::vector<graph::Op> ops;
  std::vector<int> first_edges{0};
  std::vector<int> origins;
  // For each node, its users, once for each use, and which operand of the user it is.
  graph::NodeMap<Tensors> users;
  graph::NodeMap<std::vector<int>> operands;
  // Each parameter's position in `graph.parameters`.
  graph::NodeMap<int> positions;
  // The splits of each view.
  graph::NodeMap<std::vector<graph::Split>> view_splits;
};

// One result of a node, and its place.
struct ShardedValue {
  Tensor node;
  int result = 0;
  int place = graph::kWhole;
};

const TensorSpec& spec_of(const ShardedValue& sharded);
// The result of a computing node that `value` is, or is a view of.
ShardedValue origin_of(const Tensor& viewed);

class Sharding;

// How one node is sharded.
struct Member {
  graph::Split split;
  // For a loop or a Cond, the sharding of each of its bodies.
  std::vector<std::shared_ptr<const Sharding>> bodies;
};

// Whether the op is a loop or a Cond, whose splits are found from its bodies.
constexpr bool has_row_bodies(graph::Op op) {
  return op == graph::Op::Scan || op == graph::Op::While || op == graph::Op::Cond;
}
// For a loop or a Cond, the parameters of its first body that may be seeds.
Tensors varying_parameters(const Tensor& node);
// For a loop or a Cond, how many runs of each body a cost model should count.
double expected_runs(const Tensor& node);

// Lists every way to shard a node that has `rows` rows. The answers are kept, since those for a
// loop take a search.
class SplitFinder {
 public:
  const std::vector<Member>& operator()(const Tensor& node, std::int64_t rows);

 private:
  std::vector<Member> splits_of_bodies(const Tensor& node, std::int64_t rows);

  // By the number of rows. The nodes must outlive the finder.
  std::map<std::int64_t, graph::NodeMap<std::vector<Member>>> found_;
};

class Sharding {
 public:
  // With `is_body`, parameters can be members too, since the places of a loop's operands follow
  // from its body.
  Sharding(std::shared_ptr<const RowGraph> graph, std::int64_t rows, bool is_body)
      : graph_(std::move(graph)), rows_(rows), is_body_(is_body) {}

  // Adds the seed, and every node that the sharding spreads to from it, except the `excluded`.
  void grow(const Tensor& seed, const Member& how, SplitFinder& finder,
            const graph::NodeSet& excluded = {});
  // Lets the sharding spread again, from all members.
  void grow_further(SplitFinder& finder, const graph::NodeSet& excluded);
  // Adds the sums of partial results, which are partial results themselves.
  void add_partial_sums();
  void remove(const Tensor& node) { members_.erase(graph::key(node)); }

  const RowGraph& graph() const { return *graph_; }
  std::int64_t rows() const { return rows_; }
  // Null for a node that is no member.
  const Member* member(const Tensor& node) const;

  // The place that a view's operand must have for the view to have `place`. Null if there is none.
  std::optional<int> place_of_operand(const Tensor& view, int place) const;
  // The origin of `value`, with the place that it must have for `value` to have `place`. Null if a
  // view between them mixes the rows.
  std::optional<ShardedValue> trace(const Tensor& value, int place) const;
  // Whether `value` has `place` under this sharding. The results of non-members are whole.
  bool yields(const Tensor& value, int place) const;
  // The place for which that holds, if any.
  std::optional<int> place_of(const Tensor& value) const;
  // Whether the node makes a large value from small ones that are not members, as a causal mask is
  // made from positions. Each block that needs such a value computes its own part.
  bool is_generated(const Tensor& node) const;

 private:
  void add(const Tensor& node, const Member& how);
  void spread(SplitFinder& finder, const graph::NodeSet& excluded);
  void pull_in_producers(const Tensor& node, SplitFinder& finder, const graph::NodeSet& excluded);
  void pull_in_users(const Tensor& node, SplitFinder& finder, const graph::NodeSet& excluded);

  std::shared_ptr<const RowGraph> graph_;
  std::int64_t rows_;
  bool is_body_;
  graph::NodeMap<Member> members_;
  Tensors unvisited_;
};

}  // namespace steppe::compile
