// Gives the vendor's BLAS plain matrices whose rows start at multiples of 16 bytes, on which tensor
// cores are fastest. The kernel that computes an operand writes it in that form, once for all
// products that use it, and a loop's weights are arranged before the loop. With this padding, 150
// units cost what 152 do.
#include <map>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "gpu/kernels/kernels.h"
#include "gpu/loops/loop_kernel.h"
#include "gpu/passes/matrices.h"
#include "gpu/passes/passes.h"
#include "gpu/regions.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"
#include "graph/scan_parts.h"
#include "steppe/config.h"

namespace steppe::gpu {
namespace {

using graph::Op;

constexpr std::int64_t kMultiple = 8;

class OperandArranger {
 public:
  OperandArranger(const graph::Graph& graph, const Traits& traits)
      : rewriter_(graph), traits_(traits) {}

  graph::Graph run() {
    const auto in_body = [&](const graph::Graph& body) { return arrange_operands(body, traits_); };
    return rewriter_.run([&](const Tensor& node) -> Tensor {
      const Tensors inputs = rewriter_(node->inputs);
      if (node->op == Op::Scan) {
        if (is_one_kernel(*node.node(), traits_)) return graph::record_like(node, inputs);
        const graph::ScanParts scan =
            graph::parts_of_scan(compile::with_bodies(node, in_body), inputs);
        rewriter_.replace_results(node, graph::record_scan(graph::hoist_invariants(scan)));
        return {};
      }
      const bool is_taken = node->op == Op::Dot && is_for_library(*node.node(), traits_);
      const Tensor product = is_taken ? arranged_product(node, inputs) : Tensor();
      return product ? product : rewriter_.copy(node, in_body);
    });
  }

 private:
  struct Arranged {
    graph::Layout from;
    Tensor stored;
  };

  // Returns an empty Tensor if the operands already suit the library.
  Tensor arranged_product(const Tensor& node, const Tensors& inputs) {
    const DType dtype = inputs[0].dtype();
    const bool rounds =
        dtype == DType::Float32 && traits_.architecture >= 80 && config::allow_tf32();
    const std::int64_t unit = is_half(dtype) || rounds ? kMultiple : 1;
    const auto rounded_up = [&](std::int64_t length) { return ceil_div(length, unit) * unit; };
    const graph::DotAxes axes(*node.node());
    const auto [a, b] = Matrices::of(axes, inputs);
    // Only a length along which an operand is contiguous affects the alignment of its rows.
    const std::int64_t m = a.is_by_columns ? rounded_up(axes.m) : axes.m;
    const std::int64_t k = !a.is_by_columns || b.is_by_columns ? rounded_up(axes.k) : axes.k;
    const std::int64_t n = rounded_up(axes.n), batch = axes.batch;
    if (m == axes.m && k == axes.k && n == axes.n && is_in_order(a) && is_in_order(b)) return {};
    const Tensor whole =
        graph::record(Op::Dot, {arranged(a, m, k), arranged(b, k, n)},
                      {.dtype = node->attributes.dtype, .batch = 1, .contracted = 1});
    return prim::reshape(prim::slice(whole, {0, 0, 0}, {1, 1, 1}, {batch, axes.m, axes.n}),
                         node.shape());
  }

  // Whether the operand can be viewed as plain matrices. One that a Reshape has to copy anyway
  // counts.
  static bool is_in_order(const Matrices& x) {
    const std::optional<graph::Layout> layout = layout_under_views(x.whole);
    return !layout || layout->reshaped(x.shape);
  }

  Tensor arranged(const Matrices& x, std::int64_t rows, std::int64_t columns) {
    if (x.is_by_columns) std::swap(rows, columns);
    const Shape shape{x.shape[0], rows, columns};
    if (shape == x.shape && is_in_order(x)) return x.by_rows(prim::reshape(x.whole, shape));
    const std::optional<graph::Layout> from = layout_under_views(x.whole);
    std::vector<Arranged>& earlier = arranged_[under_views(x.whole)->id];
    for (const Arranged& other : earlier) {
      if (other.from == from && other.stored.shape() == shape) return x.by_rows(other.stored);
    }
    // A Concat of one part forces a copy, which the kernel that computes the part then writes
    // directly.
    const Tensor stored =
        shape == x.shape ? prim::reshape(graph::record(Op::Concat, {x.whole}), shape)
                         : prim::pad(prim::reshape(x.whole, x.shape), {0, 0, 0}, {1, 1, 1}, shape);
    if (from) earlier.push_back({*from, stored});
    return x.by_rows(stored);
  }

  compile::Rewriter rewriter_;
  const Traits& traits_;
  std::map<std::uint64_t, std::vector<Arranged>> arranged_;
};

}  // namespace

graph::Graph arrange_operands(const graph::Graph& graph, const Traits& traits) {
  return OperandArranger(graph, traits).run();
}

}  // namespace steppe::gpu
