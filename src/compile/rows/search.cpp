#include "compile/rows/search.h"

#include <algorithm>
#include <unordered_map>

#include "compile/rows/cost_model.h"
#include "graph/primitives/dot.h"
#include "graph/structure.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::key;
using graph::NodeSet;
using graph::Op;

// These bound the time spent searching: how many families of nodes are tried as seeds for their
// time and for their size.
constexpr std::size_t kHeavySeeds = 4;
constexpr std::size_t kBulkySeeds = 3;

// The nodes that must stay outside regions so that they can write variables in place: the
// element-wise ops that end in a variable's next value, and a Cond whose results are mostly such
// values, as one around an optimizer.
NodeSet update_chains(const RowGraph& graph, const std::vector<int>& updates) {
  NodeSet chains;
  graph::NodeMap<std::int64_t> updated_bytes;
  for (std::size_t i = 0; i < updates.size(); ++i) {
    const Tensor& result = graph.graph.results[i];
    if (updates[i] != kNoParameter && graph::is_elementwise(result->op)) chains.insert(key(result));
    if (updates[i] != kNoParameter && result->op == Op::Result && result->inputs[0]->op == Op::Cond)
      updated_bytes[key(result->inputs[0])] += result.spec().bytes();
  }
  for (const auto& [branch, bytes] : updated_bytes) {
    std::int64_t all = 0;
    for (const TensorSpec& spec : branch->results) all += spec.bytes();
    if (2 * bytes >= all) chains.insert(branch);
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Tensors& users = graph.users.at(key(*node));
    const auto continues = [&](const Tensor& user) {
      return chains.contains(key(user)) && user->op != Op::Cond && user.shape() == node->shape();
    };
    if (graph::is_elementwise((*node)->op) && !users.empty() &&
        std::all_of(users.begin(), users.end(), continues)) {
      chains.insert(key(*node));
    }
  }
  return chains;
}

// Also excludes the ops that change a small part of a variable, a carry or an argument, since
// blocks would have to copy all of it, and the Concats that join their results.
void add_small_updates(const RowGraph& graph, const CostModel& model, NodeSet& excluded) {
  NodeSet updates;
  const auto is_update = [&](const Tensor& value) {
    return updates.contains(key(origin_of(value).node));
  };
  for (const Tensor& node : graph.nodes) {
    if (model.is_small_update(node)
            ? origin_of(node->inputs[0]).node->op == Op::Parameter || is_update(node->inputs[0])
            : node->op == Op::Concat && std::ranges::any_of(node->inputs, is_update))
      updates.insert(key(node));
  }
  excluded.insert(updates.begin(), updates.end());
}

// The lengths that might be a node's number of rows.
Shape row_counts(const Tensor& node) {
  Shape counts;
  if (has_row_bodies(node->op)) {
    for (const Tensor& parameter : varying_parameters(node))
      counts.insert(counts.end(), parameter.shape().begin(), parameter.shape().end());
  } else {
    counts = graph::joined(node->inputs[0].shape(), node.shape());
  }
  std::erase_if(counts, [](std::int64_t count) { return count < 2; });
  std::sort(counts.begin(), counts.end());
  counts.erase(std::unique(counts.begin(), counts.end()), counts.end());
  return counts;
}

// Whether the split shards some operand along an axis that has exactly `rows` elements.
bool counts_indices(const Tensor& node, const graph::Split& split, std::int64_t rows) {
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    const int axis = split.operands[i];
    if (axis >= 0 && node->inputs[i].shape()[axis] == rows) return true;
  }
  return false;
}

// Nodes of one op on equal shapes, such as those of a model's repeated layers.
struct Family {
  Tensors nodes;
  double cycles = 0;
};

std::vector<Family> families_by_cost(const RowGraph& graph, const NodeSet& excluded) {
  std::vector<Family> families;
  std::unordered_map<graph::Encoding, std::size_t, graph::EncodingHash> positions;
  for (const Tensor& node : graph.nodes) {
    const double cycles = excluded.contains(key(node)) ? 0 : cycles_of(node);
    if (cycles == 0) continue;
    graph::Encoding encoding;
    graph::encode_op(node->op, node->attributes, encoding);
    for (const Tensor& input : node->inputs) graph::encode_spec(input.spec(), encoding);
    const auto [found, is_new] = positions.try_emplace(std::move(encoding), families.size());
    if (is_new) families.emplace_back();
    families[found->second].nodes.push_back(node);
    families[found->second].cycles += cycles;
  }
  std::stable_sort(families.begin(), families.end(),
                   [](auto& a, auto& b) { return a.cycles > b.cycles; });
  return families;
}

class Search {
 public:
  Search(const Graph& graph, const std::vector<int>& updates, const Target& target)
      : graph_(std::make_shared<const RowGraph>(graph)),
        excluded_(update_chains(*graph_, updates)),
        target_(target) {
    add_small_updates(*graph_, *target.cost_model, excluded_);
  }

  std::vector<RowPlan> plans() {
    std::vector<Family> families = families_by_cost(*graph_, excluded_);
    for (std::size_t i = 0; i < std::min(families.size(), kHeavySeeds); ++i) {
      if (!target_.cost_model->is_worth_seeding(families[i].cycles, target_)) break;
      const Tensors& seeds = families[i].nodes;
      for_each_split(seeds[0],
                     [&](const Member& how, std::int64_t rows) { try_whole(seeds, how, rows); });
    }

    std::int64_t largest = 0;
    for (const Family& family : families) {
      if (family.nodes[0]->op == Op::Dot) largest = std::max(largest, family.nodes[0].size());
    }
    std::erase_if(families, [&](const Family& family) {
      return !is_bulky(family.nodes[0]) || 2 * family.nodes[0].size() < largest;
    });
    std::stable_sort(families.begin(), families.end(),
                     [](auto& a, auto& b) { return a.nodes[0].size() > b.nodes[0].size(); });
    for (std::size_t i = 0; i < std::min(families.size(), kBulkySeeds); ++i) {
      for_each_split(families[i].nodes[0], [&](const Member& how, std::int64_t rows) {
        if (how.split.results[0] >= 0) try_around(families[i].nodes, how, rows);
      });
    }
    std::stable_sort(plans_.begin(), plans_.end(),
                     [](auto& a, auto& b) { return a.cycles_saved > b.cycles_saved; });
    return std::move(plans_);
  }

 private:
  template <class Fn>
  void for_each_split(const Tensor& seed, const Fn& fn) {
    for (const std::int64_t rows : row_counts(seed)) {
      for (const Member& how : finder_(seed, rows)) {
        if (counts_indices(seed, how.split, rows)) fn(how, rows);
      }
    }
  }

  // Whether the node is a product whose result is larger than its operands and than half the cache,
  // as attention's scores and logits are. Inside a block, the caches of the whole team count.
  bool is_bulky(const Tensor& node) const {
    const std::int64_t cache = target_.cache_bytes * (target_.depth > 0 ? target_.threads : 1);
    return node->op == Op::Dot && 2 * node.spec().bytes() > cache &&
           graph::DotAxes(*key(node)).expands();
  }

  // Lets the sharding spread as far as it can. It starts from all seeds, so that layers between
  // which it cannot spread, such as those of a graph network sharded by edges, do not need a round
  // of fuse_rows each.
  void try_whole(const Tensors& seeds, const Member& how, std::int64_t rows) {
    for (const Sharding& earlier : tried_) {
      const Member* member = earlier.member(seeds[0]);
      if (earlier.rows() == rows && member != nullptr && member->split == how.split) return;
    }
    Sharding sharding(graph_, rows, /*is_body=*/false);
    for (const Tensor& seed : seeds) {
      if (sharding.member(seed) != nullptr) continue;
      const std::vector<Member>& ways = finder_(seed, rows);
      const auto same = std::ranges::find(ways, how.split, &Member::split);
      if (same != ways.end()) sharding.grow(seed, *same, finder_, excluded_);
    }
    tried_.push_back(sharding);
    // A table's gradient is best left sparse, and a product that is mostly weights may do better
    // outside, split by columns.
    remove_mostly_replicated(sharding, Op::Scatter);
    consider(sharding);
    if (remove_mostly_replicated(sharding, Op::Dot)) consider(sharding);
  }

  // Lets the sharding spread only through the products that make or use values about as large as
  // the seeds' results.
  void try_around(const Tensors& seeds, const Member& how, std::int64_t rows) {
    const auto is_large = [&](const Tensor& value) {
      return 5 * value.size() > 3 * seeds[0].size() && origin_of(value).node->op != Op::Parameter;
    };
    NodeSet small = excluded_;
    NodeSet heavy_and_small = excluded_;
    for (const Tensor& node : graph_->nodes) {
      if (!has_row_bodies(node->op) &&
          (is_large(node) || std::any_of(node->inputs.begin(), node->inputs.end(), is_large)))
        continue;
      small.insert(key(node));
      if (node->op == Op::Dot || has_row_bodies(node->op)) heavy_and_small.insert(key(node));
    }
    // The large values are sharded first. A small one that is both a query and a key could
    // otherwise shard them along the wrong axis.
    Sharding sharding(graph_, rows, /*is_body=*/false);
    for (const Tensor& seed : seeds) {
      if (sharding.member(seed) == nullptr) sharding.grow(seed, how, finder_, small);
    }
    sharding.grow_further(finder_, heavy_and_small);
    remove_mostly_replicated(sharding, Op::Scatter);
    consider(std::move(sharding));
  }

  bool remove_mostly_replicated(Sharding& sharding, Op op) const {
    bool changed = false;
    for (const Tensor& node : graph_->nodes_of({op})) {
      const Member* member = sharding.member(node);
      if (member == nullptr || !is_mostly_replicated(node, *member, target_)) continue;
      sharding.remove(node);
      changed = true;
    }
    return changed;
  }

  // An Add that can be the epilogue of a product outside the regions stays outside with it. See
  // fuse_addends.
  void leave_addends_outside(Sharding& sharding) const {
    NodeSet products;
    for (const Tensor& node : graph_->nodes_of({Op::Add, Op::Dot})) {
      const auto is_product = [&](const Tensor& term) { return products.contains(key(term)); };
      const auto is_member = [&](const Tensor& term) {
        return sharding.member(origin_of(term).node) != nullptr;
      };
      const bool absorbed = node->op == Op::Add && std::ranges::any_of(node->inputs, is_product) &&
                            std::ranges::none_of(node->inputs, is_member);
      if (absorbed) sharding.remove(node);
      if ((absorbed || node->op == Op::Dot) && sharding.member(node) == nullptr &&
          graph_->users.at(key(node)).size() == 1)
        products.insert(key(node));
    }
  }

  void consider(Sharding sharding) {
    leave_addends_outside(sharding);
    sharding.add_partial_sums();
    RowPlan plan{std::move(sharding)};
    for (Region& region : find_regions(plan.sharding)) {
      target_.cost_model->estimate(region, plan.sharding, target_);
      if (region.cycles_saved <= 0) continue;
      plan.cycles_saved += region.cycles_saved;
      plan.regions.push_back(std::move(region));
    }
    if (plan.cycles_saved > 0) plans_.push_back(std::move(plan));
  }

  std::shared_ptr<const RowGraph> graph_;
  NodeSet excluded_;
  const Target& target_;
  SplitFinder finder_;
  std::vector<Sharding> tried_;
  std::vector<RowPlan> plans_;
};

}  // namespace

std::vector<RowPlan> find_row_plans(const Graph& graph, const std::vector<int>& updates,
                                    const Target& target) {
  return Search(graph, updates, target).plans();
}

}  // namespace steppe::compile
