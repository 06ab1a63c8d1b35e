// A product with few rows spends its time reading its weights. Where its rows come from a loop's
// xs, or go only to its ys, all steps can share one large product outside the loop.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/teams.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/scan_parts.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// From here on a product runs near the peak inside the loop, where its result stays in cache.
constexpr std::int64_t kEnoughRows = 12;

// The position among the body's parameters, or -1.
int position_of(const graph::ScanParts& scan, const Tensor& value) {
  const Tensors& parameters = scan.body.parameters;
  const auto found = std::find_if(parameters.begin(), parameters.end(),
                                  [&](const Tensor& parameter) { return parameter.is(value); });
  return found == parameters.end() ? -1 : static_cast<int>(found - parameters.begin());
}

bool has_few_rows(const Tensor& node) {
  return node->op == Op::Dot && node->inputs.size() == 2 && node->attributes.batch == 0 &&
         graph::DotAxes(*key(node)).m < kEnoughRows;
}

// The invariant right operand of a product with few rows, as seen outside the loop, or empty.
Tensor weights_of(const graph::ScanParts& scan, const Tensor& node) {
  if (!has_few_rows(node)) return {};
  const int position = position_of(scan, node->inputs[1]);
  return position >= scan.layout.first_invariant() ? scan.operands[position] : Tensor();
}

void hoist_products_of_xs(graph::ScanParts& scan) {
  graph::Substitution copy(scan.body.parameters, scan.body.parameters);
  for (const Tensor& node : graph::sorted_nodes(scan.body.results)) {
    const Tensor weights = weights_of(scan, node);
    const int x = weights ? position_of(scan, node->inputs[0]) : -1;
    const int end = scan.layout.first_invariant();
    if (x < scan.layout.carries || x >= end) continue;
    copy.bind(node, graph::parameter(node.spec()));
    const Tensor stacked = graph::record_like(node, {scan.operands[x], weights});
    scan.operands.insert(scan.operands.begin() + end, stacked);
    scan.body.parameters.insert(scan.body.parameters.begin() + end, copy(node));
    ++scan.layout.xs;
  }
  scan.body.results = copy.rebuild_all(scan.body.results);
}

Tensors record_with_products_of_ys_after(graph::ScanParts scan) {
  const Tensors ys = scan.body.results;
  const graph::NodeMap<int> uses = graph::count_uses(graph::sorted_nodes(ys), ys);
  Tensors weights(ys.size());
  for (int i = scan.layout.carries; i < scan.layout.first_sum(); ++i) {
    if (uses.at(key(ys[i])) == 1) weights[i] = weights_of(scan, ys[i]);
    if (weights[i]) scan.body.results[i] = ys[i]->inputs[0];
  }
  Tensors results = graph::record_scan(scan);
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (weights[i]) results[i] = graph::record_like(ys[i], {results[i], weights[i]});
  }
  return results;
}

}  // namespace

graph::Graph batch_loop_products(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) -> Tensor {
    // Blocks for many teams are small to save memory, which the stacked products would spend.
    if (node->op == Op::RowBlocks && teams_of(node->attributes, 3).count > 2)
      return rewriter.copy(node, nullptr);
    if (node->op != Op::Scan) return rewriter.copy(node, batch_loop_products);
    graph::ScanParts scan =
        graph::parts_of_scan(with_bodies(node, batch_loop_products), rewriter(node->inputs));
    if (std::ranges::none_of(graph::sorted_nodes(scan.body.results), has_few_rows))
      return rewriter.copy(node, [&](const graph::Graph&) { return scan.body; });
    hoist_products_of_xs(scan);
    rewriter.replace_results(node, record_with_products_of_ys_after(std::move(scan)));
    return {};
  });
}

}  // namespace steppe::compile
