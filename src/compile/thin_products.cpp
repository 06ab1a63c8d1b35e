// An outer or an inner product gains nothing from register tiles. It becomes element-wise ops, once
// merge_products has had the chance to make it part of a deeper product.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// A loop collects the operands of an outer product that it sums, if both are this long.
constexpr std::int64_t kLeastToCollect = 16;

Tensor expanded(const Tensor& dot, const Tensor& a, const Tensor& b) {
  const graph::DotAxes axes(*key(dot));
  const bool is_inner = axes.m == 1 && axes.n == 1 && size_of(a.dtype()) >= 4;
  if (is_inner) {
    const Shape flat =
        graph::joined(graph::part_of(dot.shape(), 0, axes.batch_axes), Shape{axes.k});
    // Operands of one shape keep it, so that the chain that makes them can go on.
    const Tensor terms = a.shape() == b.shape()
                             ? prim::reshape(prim::mul(a, b), flat)
                             : prim::mul(prim::reshape(a, flat), prim::reshape(b, flat));
    return prim::reshape(prim::reduce(Op::Add, terms, {axes.batch_axes}), dot.shape());
  }
  if (axes.k != 1) return {};
  Shape left = dot.shape();
  Shape right = dot.shape();
  std::fill(left.end() - axes.n_axes, left.end(), 1);
  std::fill(right.begin() + axes.batch_axes, right.end() - axes.n_axes, 1);
  const auto spread = [&](const Tensor& x, const Shape& shape) {
    return prim::broadcast(prim::reshape(prim::cast(x, dot.dtype()), shape), dot.shape());
  };
  return prim::mul(spread(a, left), spread(b, right));
}

// The products that are only added into the body's results from `first_sum` on. Lowering collects
// their operands over several steps, so they stay products.
graph::NodeSet collected(const graph::Graph& body, std::size_t first_sum,
                         const Rewriter& rewriter) {
  graph::NodeSet products;
  for (Tensors open = graph::part_of(body.results, first_sum); !open.empty();) {
    const Tensor term = std::move(open.back());
    open.pop_back();
    if (rewriter.uses(term) > 1) continue;
    if (term->op == Op::Add || term->op == Op::Reshape || term->op == Op::Transpose)
      open.insert(open.end(), term->inputs.begin(), term->inputs.end());
    if (term->op != Op::Dot) continue;
    const graph::DotAxes axes(*key(term));
    if (axes.batch == 1 && std::min(axes.m, axes.n) >= kLeastToCollect) products.insert(key(term));
  }
  return products;
}

graph::Graph expand_in(const graph::Graph& graph, std::size_t first_sum) {
  Rewriter rewriter(graph);
  const graph::NodeSet kept = collected(graph, first_sum, rewriter);
  return rewriter.run([&](const Tensor& node) {
    if (node->op == Op::Dot && node->inputs.size() == 2 && !kept.contains(key(node))) {
      if (Tensor plain = expanded(node, rewriter(node->inputs[0]), rewriter(node->inputs[1])))
        return plain;
    }
    const bool is_loop = node->op == Op::Scan || node->op == Op::While;
    return rewriter.copy(node, [&](const graph::Graph& body) {
      return expand_in(body, is_loop ? node->attributes.scan.first_sum() : body.results.size());
    });
  });
}

}  // namespace

graph::Graph expand_thin_products(const graph::Graph& graph) {
  return expand_in(graph, graph.results.size());
}

}  // namespace steppe::compile
