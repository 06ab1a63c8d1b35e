// Tensor cores are fastest where every row starts at a multiple of 16 bytes. With padding, 150
// units cost what 152 do. An operand's own kernel writes it into the padded buffer, and a loop pads
// its weights once.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "gpu/loops/loop_kernel.h"
#include "gpu/passes/passes.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/scan_parts.h"

namespace steppe::gpu {
namespace {

using graph::Op;

constexpr std::int64_t kMultiple = 8;
constexpr std::int64_t kLeastFlops = std::int64_t{1} << 17;

std::int64_t rounded_up(std::int64_t length) {
  return (length + kMultiple - 1) / kMultiple * kMultiple;
}

Tensor padded(const Tensor& x, const Shape& shape, const Shape& wanted) {
  const Tensor matrices = prim::reshape(x, shape);
  return shape == wanted ? matrices : prim::pad(matrices, {0, 0, 0}, {1, 1, 1}, wanted);
}

// Empty if it needs no padding.
Tensor padded_product(const Tensor& node, const Tensors& inputs) {
  const graph::DotAxes axes(node->attributes, inputs);
  if (!is_half(inputs[0].dtype()) || inputs.size() != 2 || axes.flops() < kLeastFlops ||
      std::min(axes.m, axes.n) == 1) {
    return {};
  }
  // Only a left operand that is stored by columns has its rows' count in a stride.
  const std::int64_t m = node->inputs[0]->op == Op::Transpose ? rounded_up(axes.m) : axes.m;
  const std::int64_t k = rounded_up(axes.k), n = rounded_up(axes.n);
  if (m == axes.m && k == axes.k && n == axes.n) return {};
  const std::int64_t batch = axes.batch;
  const Tensor whole =
      graph::record(Op::Dot,
                    {padded(inputs[0], {batch, axes.m, axes.k}, {batch, m, k}),
                     padded(inputs[1], {batch, axes.k, axes.n}, {batch, k, n})},
                    {.dtype = node->attributes.dtype, .batch = 1, .contracted = 1});
  return prim::reshape(prim::slice(whole, {0, 0, 0}, {1, 1, 1}, {batch, axes.m, axes.n}),
                       node.shape());
}

}  // namespace

graph::Graph pad_products(const graph::Graph& graph, const Traits& traits) {
  const auto in_body = [&](const graph::Graph& body) { return pad_products(body, traits); };
  compile::Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) -> Tensor {
    if (node->op == Op::Scan) {
      if (is_one_kernel(*node.node(), traits))
        return graph::record_like(node, rewriter(node->inputs));
      const graph::ScanParts scan =
          graph::parts_of_scan(compile::with_bodies(node, in_body), rewriter(node->inputs));
      rewriter.replace_results(node, graph::record_scan(graph::hoist_invariants(scan)));
      return {};
    }
    const Tensor product =
        node->op == Op::Dot ? padded_product(node, rewriter(node->inputs)) : Tensor();
    return product ? product : rewriter.copy(node, in_body);
  });
}

}  // namespace steppe::gpu
