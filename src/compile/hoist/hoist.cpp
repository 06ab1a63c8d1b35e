#include "compile/hoist/hoist.h"

#include <algorithm>

#include "compile/hoist/placement.h"
#include "compile/hoist/split_products.h"
#include "compile/hoist/sum_steps.h"
#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/teams.h"
#include "graph/vectorize.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::joined;
using graph::key;
using graph::Op;
using graph::part_of;
using graph::ScanParts;

Graph closed_over(const Tensors& boundary, const Tensors& results) {
  const Tensors parameters = graph::parameters_like(boundary);
  return {parameters, graph::Substitution(boundary, parameters).rebuild_all(results)};
}

// Computes the body's `values` for all steps at once. `stacks` holds the `known` values of every
// step.
Tensors for_all_steps(const ScanParts& scan, const Tensors& values, const Tensors& known,
                      const Tensors& stacks) {
  if (values.empty()) return {};
  const int carries = scan.layout.carries;
  return graph::vectorize(
      closed_over(joined(known, part_of(scan.body.parameters, carries)), values),
      joined(stacks, part_of(scan.operands, carries)), known.size() + scan.layout.xs);
}

// Records the work before the loop, the loop that is left, and the work after it. Returns the
// counterparts of the original loop's results.
Tensors record_placed(const ScanParts& scan, const Placement& placement) {
  const graph::ScanLayout& layout = scan.layout;
  const Tensors &parameters = scan.body.parameters, &results = scan.body.results;
  const Tensors &new_xs = placement.new_xs, &new_ys = placement.new_ys;
  const auto leaves = [&](std::size_t i) { return placement.leaving.contains(key(results[i])); };
  Tensors ys = new_ys, sums, leaving;
  for (int i = layout.carries; i < results.size(); ++i)
    (leaves(i) ? leaving : i < layout.first_sum() ? ys : sums).push_back(results[i]);

  const Tensors before = for_all_steps(scan, new_xs, {}, {});
  const auto with_xs = [&](const Tensors& all, const Tensors& xs) {
    return joined(part_of(all, 0, layout.carries), xs, part_of(all, layout.carries));
  };
  const Tensors looped = graph::record_scan(graph::hoist_invariants(
      {with_xs(scan.operands, before),
       {layout.length, layout.reverse, layout.carries, layout.xs + static_cast<int>(new_xs.size()),
        static_cast<int>(ys.size())},
       closed_over(with_xs(parameters, new_xs),
                   joined(part_of(results, 0, layout.carries), ys, sums))}));
  const std::size_t end = layout.carries + new_ys.size();
  const std::uint64_t first_after = graph::next_node_id();
  const Tensors after = for_all_steps(scan, leaving, joined(new_xs, new_ys),
                                      joined(before, part_of(looped, layout.carries, end)));

  Tensors found = part_of(looped, 0, layout.carries);
  for (std::size_t i = found.size(), stack = 0, kept = end; i < results.size(); ++i) {
    found.push_back(leaves(i) ? after[stack++] : looped[kept++]);
    if (leaves(i) && i >= layout.first_sum())
      found[i] = sum_steps(found[i], placement.has_late_sums ? first_after : graph::next_node_id());
  }
  return found;
}

// Whether no node from `first_id` on is far larger than the stack of one of the loop's own carries,
// xs or ys would be.
bool stays_small(const Tensors& results, const ScanParts& scan, std::uint64_t first_id) {
  constexpr double kAlwaysSmall = 64 << 20, kMostTimes = 16;
  const auto bytes_of = [](const Tensor& x) { return static_cast<double>(x.spec().bytes()); };
  double own = 0;
  for (const Tensor& value : joined(part_of(scan.body.parameters, 0, scan.layout.first_invariant()),
                                    part_of(scan.body.results, 0, scan.layout.first_sum()))) {
    own = std::max(own, bytes_of(value));
  }
  const double most =
      std::max(kAlwaysSmall, kMostTimes * own * static_cast<double>(scan.layout.length));
  const auto is_older = [&](const Tensor& node) { return node->id < first_id; };
  return std::ranges::all_of(graph::sorted_nodes(results, is_older), [&](const Tensor& node) {
    return is_older(node) || graph::is_view(node->op) || graph::has_several_results(node->op) ||
           bytes_of(node) <= most;
  });
}

// Empty if the loop had better stay as it is.
Tensors record_hoisted(ScanParts scan, HoistingCosts costs) {
  if (scan.layout.length < costs.fewest_steps) costs.start = 0;
  scan.body = split_products(scan, costs);
  const std::optional<Placement> placement = place_nodes(scan, costs);
  if (!placement) return {};
  const std::uint64_t first_id = graph::next_node_id();
  Tensors results = record_placed(scan, *placement);
  return stays_small(results, scan, first_id) ? results : Tensors();
}

bool is_small_map(const Tensor& node, double most_bytes) {
  if (node->op != Op::Scan || node->attributes.scan.carries > 0 || node->attributes.scan.xs == 0 ||
      node->attributes.scan.length == 0)
    return false;
  const Graph& body = *node->attributes.bodies[0];
  const auto fits = [&](const Tensor& x) {
    return graph::is_view(x->op) || static_cast<double>(x.spec().bytes()) <= most_bytes;
  };
  return std::ranges::all_of(graph::sorted_nodes(body.results), [&](const Tensor& x) {
    return x->op == Op::Parameter || (can_leave_loop(x) && fits(x));
  });
}

}  // namespace

Graph vectorize_maps(const Graph& graph, double most_bytes) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) -> Tensor {
    if (!is_small_map(node, most_bytes))
      return rewriter.copy(node,
                           [&](const Graph& body) { return vectorize_maps(body, most_bytes); });
    const ScanParts scan = graph::parts_of_scan(node->attributes, rewriter(node->inputs));
    const std::uint64_t first_id = graph::next_node_id();
    Tensors results = for_all_steps(scan, scan.body.results, {}, {});
    for (std::size_t i = scan.layout.first_sum(); i < results.size(); ++i)
      results[i] = sum_steps(results[i], first_id);
    if (!stays_small(results, scan, first_id)) return rewriter.copy(node);
    rewriter.replace_results(node, std::move(results));
    return {};
  });
}

Graph hoist(const Graph& graph, const HoistingCosts& costs) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) -> Tensor {
    // With many teams, blocks are kept small to bound the memory, which hoisted products would add
    // to.
    HoistingCosts inner = costs;
    constexpr int kFewTeams = 2;
    if (node->op == Op::RowBlocks && teams_of(node->attributes, kFewTeams + 1).count > kFewTeams)
      inner.enough_rows = 0;
    const auto in_body = [&inner](const Graph& body) { return hoist(body, inner); };
    if (node->op != Op::Scan) return rewriter.copy(node, in_body);
    const ScanParts scan = graph::parts_of_scan(with_bodies(node, in_body), rewriter(node->inputs));
    Tensors results = record_hoisted(scan, costs);
    if (results.empty()) return rewriter.copy(node, [&](const Graph&) { return scan.body; });
    rewriter.replace_results(node, std::move(results));
    return {};
  });
}

}  // namespace steppe::compile
