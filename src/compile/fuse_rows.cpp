// Row-block fusion: tries the cuts of the heaviest nodes, and applies the one that saves most.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/rows/regions.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::key;
using graph::NodeSet;
using graph::Op;

// These bound the time spent searching. Independent parts of a program take a round each.
constexpr int kMaxRounds = 8;
constexpr std::size_t kSeedsPerRound = 8;
constexpr double kMinSeedCycles = 500;

struct Plan {
  std::optional<Division> division;
  std::vector<Region> regions;
  double cycles_saved = 0;
};

// The element-wise ops that end in variables stay outside, where they can write in place.
NodeSet update_chains(const RowGraph& graph, const std::vector<int>& updates) {
  NodeSet chains;
  for (std::size_t i = 0; i < updates.size(); ++i) {
    const Tensor& result = graph.graph.results[i];
    if (updates[i] != kNoParameter && graph::is_elementwise(result->op)) chains.insert(key(result));
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const Tensors& users = graph.users.at(key(*node));
    const auto continues = [&](const Tensor& user) {
      return chains.contains(key(user)) && user.shape() == node->shape();
    };
    if (graph::is_elementwise((*node)->op) && !users.empty() &&
        std::all_of(users.begin(), users.end(), continues)) {
      chains.insert(key(*node));
    }
  }
  return chains;
}

// The lengths that might be a node's number of rows.
Shape row_counts(const Tensor& node) {
  Shape counts;
  if (node->op == Op::Scan) {
    const Tensors& parameters = node->attributes.bodies[0]->parameters;
    for (int i = 0; i < node->attributes.scan.first_invariant(); ++i) {
      counts = graph::joined(counts, parameters[i].shape());
    }
  } else {
    counts = graph::joined(node->inputs[0].shape(), node.shape());
  }
  std::erase_if(counts, [](std::int64_t count) { return count < 2; });
  std::sort(counts.begin(), counts.end());
  counts.erase(std::unique(counts.begin(), counts.end()), counts.end());
  return counts;
}

// Whether each row is one index along an axis that the split cuts.
bool counts_indices(const Tensor& node, const graph::Split& split, std::int64_t rows) {
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    const int axis = split.operands[i];
    if (axis >= 0 && node->inputs[i].shape()[axis] == rows) return true;
  }
  return false;
}

class Search {
 public:
  Search(const Graph& graph, const std::vector<int>& updates, const Machine& machine)
      : graph_(std::make_shared<const RowGraph>(graph)),
        excluded_(update_chains(*graph_, updates)),
        machine_(machine) {}

  Plan best_plan() {
    std::vector<std::pair<double, Tensor>> seeds;
    for (const Tensor& node : graph_->nodes) {
      const double cycles = excluded_.contains(key(node)) ? 0 : cycles_of(node);
      if (cycles > (machine_.fuse_everything ? 0 : kMinSeedCycles))
        seeds.emplace_back(cycles, node);
    }
    std::stable_sort(seeds.begin(), seeds.end(),
                     [](auto& a, auto& b) { return a.first > b.first; });
    seeds.resize(std::min(seeds.size(), kSeedsPerRound));
    for (const auto& [cycles, seed] : seeds) {
      for (const std::int64_t rows : row_counts(seed)) {
        for (const Member& how : finder_(seed, rows)) {
          if (counts_indices(seed, how.split, rows)) try_cut(seed, how, rows);
        }
      }
    }
    return std::move(best_);
  }

 private:
  void try_cut(const Tensor& seed, const Member& how, std::int64_t rows) {
    for (const Division& earlier : tried_) {
      const Member* member = earlier.member(seed);
      if (earlier.rows() == rows && member != nullptr && member->split == how.split) return;
    }
    Division division(graph_, rows, /*is_body=*/false);
    division.grow(seed, how, finder_, excluded_);
    tried_.push_back(division);
    consider(division);

    // Products that are mostly weights may do better outside, split by columns.
    bool changed = false;
    for (const Tensor& node : graph_->nodes) {
      const Member* member = division.member(node);
      if (member == nullptr || !is_mostly_shared(node, *member, machine_)) continue;
      division.remove(node);
      changed = true;
    }
    if (changed) consider(division);
  }

  void consider(Division division) {
    division.add_partial_sums();
    Plan plan;
    for (Region& region : find_regions(division)) {
      estimate(region, division, machine_);
      if (machine_.fuse_everything)
        region.cycles_saved = static_cast<double>(region.members.size());
      if (region.cycles_saved <= 0) continue;
      plan.cycles_saved += region.cycles_saved;
      plan.regions.push_back(std::move(region));
    }
    plan.division = std::move(division);
    if (plan.cycles_saved > best_.cycles_saved) best_ = std::move(plan);
  }

  std::shared_ptr<const RowGraph> graph_;
  NodeSet excluded_;
  const Machine& machine_;
  SplitFinder finder_;
  std::vector<Division> tried_;
  Plan best_;
};

}  // namespace

Graph fuse_rows(const Program& program, const Machine& machine) {
  Graph graph = program.graph;
  for (int round = 0; round < kMaxRounds; ++round) {
    const Plan plan = Search(graph, program.updates, machine).best_plan();
    if (!plan.division) break;
    graph = wrap_regions(*plan.division, plan.regions);
  }
  // The bodies of loops and branches that stayed outside may hold regions of their own.
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    return rewriter.copy(node, [&](const Graph& body) {
      return node->op == Op::RowBlocks ? body : fuse_rows({body, {}}, machine);
    });
  });
}

}  // namespace steppe::compile
