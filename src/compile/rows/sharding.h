// Finds the nodes of a graph that can be divided along one set of rows, from their primitives'
// splits alone.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "graph/traverse.h"

namespace steppe::compile {

// A graph with the edges that a sharding follows. Views and Result nodes are not divided in their
// own right: edges pass through them.
struct RowGraph {
  explicit RowGraph(const graph::Graph& source);

  // The nodes whose op is one of `wanted`, in order.
  Tensors nodes_of(std::initializer_list<graph::Op> wanted) const;

  graph::Graph graph;
  // Those that compute, and the parameters, in order.
  Tensors nodes;
  // By position there: each one's op, and the origins of its operands, those of node `i` from
  // `first_edges[i]` on, and last those of the results. A search goes over these many times, and
  // they stay in the cache.
  std::vector<graph::Op> ops;
  std::vector<int> first_edges{0};
  std::vector<int> origins;
  // For each node, the nodes that use it, once for each use, and as which of their operands.
  graph::NodeMap<Tensors> users;
  graph::NodeMap<std::vector<int>> operands;
  // Of the parameters, among those.
  graph::NodeMap<int> positions;
  // Those of each view.
  graph::NodeMap<std::vector<graph::Split>> view_splits;
};

// One result of a node, and where it is cut: along an axis, kWhole or kPartial.
struct ShardedValue {
  Tensor node;
  int result = 0;
  int place = graph::kWhole;
};

const TensorSpec& spec_of(const ShardedValue& sharded);
// The result of a computing node that `value` is, or is a view of.
ShardedValue origin_of(const Tensor& viewed);

class Sharding;

// How one node is divided.
struct Member {
  graph::Split split;
  // For a loop or a Cond, how each of its bodies is.
  std::vector<std::shared_ptr<const Sharding>> bodies;
};

// Whether the op is a loop or a Cond, whose splits are found from its bodies.
constexpr bool has_row_bodies(graph::Op op) {
  return op == graph::Op::Scan || op == graph::Op::While || op == graph::Op::Cond;
}
// For such a node: the parameters of its first body that a cut may start from,
Tensors varying_parameters(const Tensor& node);
// and how often a cost model should count each body.
double expected_runs(const Tensor& node);

// Every way to divide a node in `rows` rows. It remembers them, since a loop's take a search.
class SplitFinder {
 public:
  const std::vector<Member>& operator()(const Tensor& node, std::int64_t rows);

 private:
  std::vector<Member> splits_of_bodies(const Tensor& node, std::int64_t rows);

  // By the number of rows. The nodes must outlive it.
  std::map<std::int64_t, graph::NodeMap<std::vector<Member>>> found_;
};

class Sharding {
 public:
  // In a loop's body, parameters are members too, since there the cut is decided inside.
  Sharding(std::shared_ptr<const RowGraph> graph, std::int64_t rows, bool is_body)
      : graph_(std::move(graph)), rows_(rows), is_body_(is_body) {}

  // Adds the seed, and every node but the `excluded` that the cut reaches from it.
  void grow(const Tensor& seed, const Member& how, SplitFinder& finder,
            const graph::NodeSet& excluded = {});
  // The same from all members.
  void grow_further(SplitFinder& finder, const graph::NodeSet& excluded);
  // Adds the sums of partial results, which are partial results themselves.
  void add_partial_sums();
  void remove(const Tensor& node) { members_.erase(graph::key(node)); }

  const RowGraph& graph() const { return *graph_; }
  std::int64_t rows() const { return rows_; }
  const Member* member(const Tensor& node) const;

  // Where a view's operand is cut if the view is cut at `place`. Null if it cannot be.
  std::optional<int> place_of_operand(const Tensor& view, int place) const;
  // Where the origin of `value` must be cut for the value to be cut at `place`. Null if a view
  // between them mixes the rows.
  std::optional<ShardedValue> trace(const Tensor& value, int place) const;
  // Whether `value` comes out cut at `place` when its origin runs divided. One that is no member
  // runs whole.
  bool yields(const Tensor& value, int place) const;
  // The place for which that holds, if any.
  std::optional<int> place_of(const Tensor& value) const;
  // Whether the node makes a large value from small ones outside the sharding, as a causal mask is
  // made from positions. Each block that needs it makes it itself.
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
