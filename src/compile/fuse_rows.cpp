// Row-block fusion: applies the shardings that save most, one after another and one inside another.
#include <algorithm>
#include <unordered_map>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/rows/cost_model.h"
#include "compile/rows/preparation.h"
#include "compile/rows/search.h"
#include "graph/structure.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::Op;

// Independent parts of a program take a round each.
constexpr int kMaxRounds = 8;
constexpr int kMaxNesting = 3;

// Applies the best plan that memory allows. A region moves its members together, which may keep
// other values alive for longer, so a plan that raises the peak by much is passed over. If the
// graph's `cycles` are given, the peak may grow by no larger a share than the time shrinks.
std::optional<Graph> apply_best(const Graph& graph, const std::vector<RowPlan>& plans,
                                const Target& target, double cycles) {
  if (plans.empty()) return std::nullopt;
  constexpr double kMostGrowth = 1.0 / 8;
  const std::int64_t peak = target.cost_model->peak_bytes(graph);
  // A plan that leaves large values whole, such as attention's scores, gives way to one that needs
  // under half the memory and saves at least half as much time. Later rounds could not shard those
  // values.
  const std::int64_t large = 16 * target.cache_bytes;
  std::optional<Graph> best;
  std::int64_t best_peak = 0;
  double least_saved = 0;
  for (const RowPlan& plan : plans) {
    if (best && (best_peak <= large || plan.cycles_saved < least_saved)) break;
    const double growth =
        cycles > 0 ? std::min(kMostGrowth, plan.cycles_saved / cycles) : kMostGrowth;
    const std::int64_t allowed =
        peak + static_cast<std::int64_t>(growth * static_cast<double>(peak)) + target.cache_bytes;
    Graph fused = wrap_regions(plan.sharding, plan.regions);
    const std::int64_t own = target.cost_model->peak_bytes(fused);
    if (own > (best ? best_peak / 2 : allowed)) continue;
    if (!best) least_saved = plan.cycles_saved / 2;
    best = std::move(fused);
    best_peak = own;
  }
  return best;
}

// Wraps the regions of the graph itself, in rounds. Each round applies one sharding.
Graph fuse_outermost(const Program& program, const Target& target) {
  Graph graph = target.only_bounds_memory ? program.graph : with_weights_in_order(program.graph);
  const std::optional<Graph> apart =
      target.only_bounds_memory ? std::nullopt : with_bases_apart(graph);
  int round = 0;
  double cycles = 0;
  for (; round < kMaxRounds; ++round) {
    const Graph& ready = round == 0 && apart ? *apart : graph;
    std::optional<Graph> fused =
        apply_best(ready, find_row_plans(ready, program.updates, target), target, cycles);
    if (!fused) break;
    // The nodes that the first round leaves are spread over all layers, and gain little from
    // blocks. So later rounds must pay for their memory.
    if (round == 0 && !target.only_bounds_memory) {
      for (const Tensor& node : graph::sorted_nodes(ready.results)) cycles += cycles_of(node);
    }
    graph = std::move(*fused);
  }
  return apart && round > 0 ? with_bases_joined(graph) : graph;
}

// Bodies may hold regions of their own. A block that is still too large is sharded along another
// axis, as attention is by heads and then by queries.
Graph fuse_in_bodies(const Graph& graph, const Target& target) {
  std::unordered_map<graph::Encoding, Graph, graph::EncodingHash> fused_bodies;
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    Target inner = target;
    const bool is_loop = node->op == Op::Scan || node->op == Op::While;
    inner.invariants =
        is_loop ? std::ssize(node->inputs) - node->attributes.scan.first_invariant() : 0;
    if (node->op == Op::RowBlocks) {
      inner.threads = teams_of(node->attributes, target.threads).size;
      if (++inner.depth == kMaxNesting) return graph::record_like(node, rewriter(node->inputs));
    }
    return rewriter.copy(node, [&](const Graph& body) {
      if (node->op == Op::Cond && target.cost_model->writes_little_of_a_table(body)) return body;
      graph::Encoding encoding{inner.threads, inner.depth, inner.invariants};
      graph::encode_graph(body, encoding);
      // Equal bodies of different layers must each keep their own labels.
      for (const Tensor& inside : graph::sorted_nodes(body.results))
        encoding.push_back(reinterpret_cast<std::intptr_t>(inside->label));
      const auto [found, is_new] = fused_bodies.try_emplace(std::move(encoding));
      if (is_new) found->second = fuse_rows({body, {}}, inner);
      return found->second;
    });
  });
}

}  // namespace

Graph fuse_rows(const Program& program, const Target& target) {
  return fuse_in_bodies(fuse_outermost(program, target), target);
}

}  // namespace steppe::compile
