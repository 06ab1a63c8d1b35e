#include "compile/rows/sharding.h"

#include <algorithm>

#include "graph/primitive.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::kPartial;
using graph::kWhole;
using graph::Op;
using graph::Split;

bool divides(const Shape& shape, int place, std::int64_t rows) {
  return place < 0 || (shape[place] > 0 && shape[place] % rows == 0);
}

bool divides(const Tensor& node, const Split& split, std::int64_t rows) {
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    if (!divides(node->inputs[i].shape(), split.operands[i], rows)) return false;
  }
  return divides(node.shape(), split.results[0], rows);
}

}  // namespace

const TensorSpec& spec_of(const ShardedValue& sharded) {
  return sharded.node->results.empty() ? sharded.node->spec : sharded.node->results[sharded.result];
}

ShardedValue origin_of(const Tensor& viewed) {
  const Tensor* under = &viewed;
  while (graph::is_view((*under)->op)) under = (*under)->inputs.data();
  const Tensor& value = *under;
  if (value->op == Op::Result) return {value->inputs[0], value->attributes.index};
  return {value};
}

RowGraph::RowGraph(const graph::Graph& source) : graph(source) {
  graph::NodeMap<int> numbers;
  for (const Tensor& node : graph::sorted_nodes(source.results)) {
    if (graph::is_view(node->op))
      view_splits.emplace(key(node), graph::primitive(node->op).splits(*key(node)));
    if (graph::is_view(node->op) || node->op == Op::Result) continue;
    numbers.emplace(key(node), static_cast<int>(nodes.size()));
    nodes.push_back(node);
    ops.push_back(node->op);
    users.try_emplace(key(node));
    for (int i = 0; i < node->inputs.size(); ++i) {
      const graph::Node* origin = key(origin_of(node->inputs[i]).node);
      users[origin].push_back(node);
      operands[origin].push_back(i);
      origins.push_back(numbers.at(origin));
    }
    first_edges.push_back(static_cast<int>(origins.size()));
  }
  for (const Tensor& result : source.results)
    origins.push_back(numbers.at(key(origin_of(result).node)));
  for (const Tensor& parameter : source.parameters) {
    users.try_emplace(key(parameter));
    positions.emplace(key(parameter), static_cast<int>(positions.size()));
  }
}

Tensors RowGraph::nodes_of(std::initializer_list<Op> wanted) const {
  Tensors found;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (std::ranges::find(wanted, ops[i]) != wanted.end()) found.push_back(nodes[i]);
  }
  return found;
}

const std::vector<Member>& SplitFinder::operator()(const Tensor& node, std::int64_t rows) {
  const auto [entry, is_new] = found_[rows].try_emplace(key(node));
  if (!is_new) return entry->second;
  if (has_row_bodies(node->op)) return entry->second = splits_of_bodies(node, rows);
  std::vector<Split> splits;
  if (node->op == Op::Parameter) splits = graph::aligned_splits(*key(node));
  if (const auto rule = graph::primitive(node->op).splits) splits = rule(*key(node));
  for (Split& split : splits) {
    if (divides(node, split, rows)) entry->second.push_back({std::move(split)});
  }
  return entry->second;
}

const Member* Sharding::member(const Tensor& node) const {
  const auto found = members_.find(key(node));
  return found == members_.end() ? nullptr : &found->second;
}

std::optional<int> Sharding::place_of_operand(const Tensor& view, int place) const {
  // A view of a whole value is whole. Views are linear, so a view of a partial sum is a partial
  // sum.
  if (place < 0) return place;
  for (const Split& split : graph_->view_splits.at(key(view))) {
    if (split.results[0] == place && divides(view, split, rows_)) return split.operands[0];
  }
  return std::nullopt;
}

std::optional<ShardedValue> Sharding::trace(const Tensor& value, int place) const {
  const Tensor* view = &value;
  for (; graph::is_view((*view)->op); view = (*view)->inputs.data()) {
    const std::optional<int> inner = place_of_operand(*view, place);
    if (!inner) return std::nullopt;
    place = *inner;
  }
  ShardedValue sharded = origin_of(*view);
  sharded.place = place;
  return sharded;
}

bool Sharding::yields(const Tensor& value, int place) const {
  if (place == kPartial && graph::is_zeros(value)) return true;
  if (!divides(value.shape(), place, rows_)) return false;
  const std::optional<ShardedValue> sharded = trace(value, place);
  if (!sharded) return false;
  const Member* source = member(sharded->node);
  return sharded->place == (source != nullptr ? source->split.results[sharded->result] : kWhole);
}

std::optional<int> Sharding::place_of(const Tensor& value) const {
  for (const int place : {kWhole, kPartial}) {
    if (yields(value, place)) return place;
  }
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (yields(value, axis)) return axis;
  }
  return std::nullopt;
}

bool Sharding::is_generated(const Tensor& node) const {
  constexpr std::int64_t kGrowth = 64;
  const auto is_small = [&](const Tensor& input) {
    const Tensor source = origin_of(input).node;
    return input->op == Op::Broadcast && input->inputs[0].size() * kGrowth <= node.size() &&
           member(source) == nullptr;
  };
  return graph::is_elementwise(node->op) &&
         std::all_of(node->inputs.begin(), node->inputs.end(), is_small);
}

void Sharding::add(const Tensor& node, const Member& how) {
  members_.emplace(key(node), how);
  unvisited_.push_back(node);
}

void Sharding::grow(const Tensor& seed, const Member& how, SplitFinder& finder,
                    const graph::NodeSet& excluded) {
  add(seed, how);
  spread(finder, excluded);
}

void Sharding::grow_further(SplitFinder& finder, const graph::NodeSet& excluded) {
  for (const Tensor& node : graph_->nodes) {
    if (member(node) != nullptr) unvisited_.push_back(node);
  }
  spread(finder, excluded);
}

void Sharding::spread(SplitFinder& finder, const graph::NodeSet& excluded) {
  // Breadth first, so that where two ways to shard a node conflict, the one nearer the seed wins.
  for (std::size_t i = 0; i < unvisited_.size(); ++i) {
    const Tensor node = unvisited_[i];
    pull_in_producers(node, finder, excluded);
    pull_in_users(node, finder, excluded);
  }
  unvisited_.clear();
}

void Sharding::pull_in_producers(const Tensor& node, SplitFinder& finder,
                                 const graph::NodeSet& excluded) {
  const Split& split = member(node)->split;
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    const std::optional<ShardedValue> sharded = trace(node->inputs[i], split.operands[i]);
    if (!sharded || sharded->place < 0 || member(sharded->node) != nullptr ||
        excluded.contains(key(sharded->node)) ||
        (sharded->node->op == Op::Parameter && !is_body_)) {
      continue;
    }
    for (const Member& how : finder(sharded->node, rows_)) {
      if (how.split.results[sharded->result] != sharded->place) continue;
      add(sharded->node, how);
      break;
    }
  }
}

void Sharding::pull_in_users(const Tensor& node, SplitFinder& finder,
                             const graph::NodeSet& excluded) {
  const Tensors& users = graph_->users.at(key(node));
  for (std::size_t first = 0, end = 0; first < users.size(); first = end) {
    const Tensor& user = users[first];
    while (end < users.size() && users[end].is(user)) ++end;
    if (member(user) != nullptr || excluded.contains(key(user))) continue;
    const auto follows_the_node = [&](const Member& how) {
      for (std::size_t use = first; use < end; ++use) {
        const int i = graph_->operands.at(key(node))[use];
        const std::optional<ShardedValue> sharded = trace(user->inputs[i], how.split.operands[i]);
        if (sharded && sharded->place >= 0 &&
            sharded->place == member(node)->split.results[sharded->result])
          return true;
      }
      return false;
    };
    const std::vector<Member>& ways = finder(user, rows_);
    const auto way = std::find_if(ways.begin(), ways.end(), follows_the_node);
    if (way != ways.end()) add(user, *way);
  }
}

void Sharding::add_partial_sums() {
  for (const Tensor& node : graph_->nodes_of({Op::Add, Op::Concat})) {
    if (member(node) != nullptr) continue;
    // A Scatter's result is left out, since every block would have to add its whole table.
    const auto is_partial = [&](const Tensor& input) {
      return yields(input, kPartial) && (is_body_ || origin_of(input).node->op != Op::Scatter);
    };
    if (std::all_of(node->inputs.begin(), node->inputs.end(), is_partial)) {
      members_[key(node)] = {{std::vector<int>(node->inputs.size(), kPartial), {kPartial}}};
    }
  }
}

}  // namespace steppe::compile
