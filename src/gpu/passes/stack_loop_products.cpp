// Under recurrent dropout, a cell has a product for each gate before its loop, and twice as many
// after it. Stacked, they become the three products that any other cell has. Stacking is mostly
// free, since the kernel that computes an operand writes it straight into the stack.
#include <algorithm>
#include <map>

#include "compile/passes.h"
#include "gpu/passes/passes.h"
#include "gpu/regions.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/structure.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

// Maps each Dot that feeds a loop, or that uses one of its ys, to the loop's id.
graph::NodeMap<std::uint64_t> loops_of_products(const Tensors& nodes) {
  graph::NodeMap<std::uint64_t> loops;
  for (const Tensor& node : nodes) {
    for (const Tensor& input : node->inputs) {
      const Tensor source = under_views(input);
      if (node->op == Op::Scan && source->op == Op::Dot) loops.emplace(key(source), node->id);
      if (node->op == Op::Dot && source->op == Op::Result && source->inputs[0]->op == Op::Scan &&
          source->attributes.index >= source->inputs[0]->attributes.scan.carries) {
        loops.emplace(key(node), source->inputs[0]->id);
      }
    }
  }
  return loops;
}

// Groups the products that can be stacked, under the first of each group. They must have the same
// depth in the graph, counted in products, so that none depends on another.
graph::NodeMap<Tensors> like_products(const Tensors& nodes) {
  const graph::NodeMap<std::uint64_t> loops = loops_of_products(nodes);
  graph::NodeMap<std::int64_t> depths;
  std::map<graph::Encoding, Tensors> alike;
  for (const Tensor& node : nodes) {
    std::int64_t depth = 0;
    for (const Tensor& input : node->inputs) depth = std::max(depth, depths.at(key(input)));
    depths[key(node)] = depth + (node->op == Op::Dot ? 1 : 0);
    if (!loops.contains(key(node)) || node->inputs.size() != 2 ||
        std::max({node.rank(), node->inputs[0].rank(), node->inputs[1].rank()}) == kMaxRank) {
      continue;
    }
    graph::Encoding kind{depth, static_cast<std::int64_t>(loops.at(key(node)))};
    graph::encode_op(node->op, node->attributes, kind);
    for (const Tensor& input : node->inputs) graph::encode_spec(input.spec(), kind);
    alike[kind].push_back(node);
  }
  graph::NodeMap<Tensors> by_first;
  for (auto& [kind, products] : alike) {
    // Two products are not worth the copy that a stack may need.
    if (products.size() > 2) by_first[key(products[0])] = products;
  }
  return by_first;
}

class Stacker {
 public:
  explicit Stacker(const graph::Graph& graph) : copy_(graph.parameters, graph.parameters) {}

  graph::Substitution& copy() { return copy_; }

  void stack(Tensors products) {
    if (std::ranges::any_of(products, [&](const Tensor& x) { return copy_.has(x); })) return;
    // Values that have been stacked before keep their order, so that one stack serves both.
    const int larger = products[0]->inputs[1].size() > products[0]->inputs[0].size() ? 1 : 0;
    for (const int operand : {1 - larger, larger}) {
      std::ranges::stable_sort(products, {}, [&](const Tensor& product) {
        return layers_[key(under_views(product->inputs[operand]))];
      });
    }
    graph::Attributes attributes = products[0]->attributes;
    ++attributes.batch;
    const Tensor all = graph::record_like(
        products[0], {stack_of_operands(products, 0), stack_of_operands(products, 1)}, attributes);
    for (std::int64_t i = 0; i < std::ssize(products); ++i)
      copy_.bind(products[i], prim::reshape(prim::slice_axis(all, 0, i, 1), products[i].shape()));
  }

 private:
  // Column-major matrices are stacked column-major.
  Tensor stack_of_operands(const Tensors& products, int operand) {
    const graph::DotAxes axes(*key(products[0]));
    const Tensor& first = products[0]->inputs[operand];
    const int row_axes = operand == 0 ? axes.m_axes : axes.k_axes;
    const int column_axes = first.rank() - axes.batch_axes - row_axes;
    const bool swaps =
        first->op == Op::Transpose && first->attributes.axes.back() != first.rank() - 1;
    // A stack of copies of one value is made again for the gradient. The barrier stops `simplify`
    // from sharing it with the forward pass, whose stack would then have to wait in memory.
    const bool is_made_anew = swaps && first.is(products[1]->inputs[operand]);
    Tensors layers;
    for (const Tensor& product : products) {
      layers_[key(under_views(product->inputs[operand]))] = layers.size();
      Tensor own = copy_.rebuild_all({product->inputs[operand]})[0];
      if (swaps) own = graph::swap_groups(own, axes.batch_axes, row_axes);
      layers.push_back(
          graph::record(Op::Reshape, {own},
                        {.shape = graph::joined(Shape{1}, own.shape()), .barrier = is_made_anew}));
    }
    const Tensor all = prim::concat(layers, 0);
    return swaps ? graph::swap_groups(all, axes.batch_axes + 1, column_axes) : all;
  }

  graph::Substitution copy_;
  graph::NodeMap<std::size_t> layers_;
};

}  // namespace

graph::Graph stack_loop_products(const graph::Graph& graph) {
  const Tensors nodes = graph::sorted_nodes(graph.results);
  const graph::NodeMap<Tensors> groups = like_products(nodes);
  if (groups.empty()) return graph;
  Stacker stacker(graph);
  for (const Tensor& node : nodes) {
    if (const auto group = groups.find(key(node)); group != groups.end())
      stacker.stack(group->second);
    if (!stacker.copy().has(node)) stacker.copy().rebuild(node);
  }
  return compile::simplify({graph.parameters, stacker.copy()(graph.results)});
}

}  // namespace steppe::gpu
