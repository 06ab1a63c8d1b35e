// A cell may join its input to its state, and multiply both by one matrix. Only the state's share
// has to wait for the step before, and so to fit on the chip. The same goes for its gradient.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "gpu/passes/passes.h"
#include "graph/prim.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

bool is_times_a_matrix(const Tensor& node) {
  return node->op == Op::Dot && node->inputs.size() == 2 && node->attributes.batch == 0 &&
         node->attributes.contracted == 1 && node->inputs[1].rank() == 2;
}

bool takes_columns_of_product(const Tensor& node) {
  if (node->op != Op::Slice || !is_times_a_matrix(node->inputs[0])) return false;
  const auto is_one = [](std::int64_t step) { return step == 1; };
  return std::ranges::all_of(node->attributes.step, is_one) &&
         std::equal(node.shape().begin(), node.shape().end() - 1, node->inputs[0].shape().begin());
}

class ProductSplitter {
 public:
  ProductSplitter(const graph::Graph& body, int carries) : rewriter_(body) {
    for (int i = 0; i < carries; ++i) after_carries_.insert(key(body.parameters[i]));
    for (const Tensor& node : graph::sorted_nodes(graph::part_of(body.results, 0, carries)))
      before_carries_.insert(key(node));
    graph::NodeMap<int> slices;
    for (const Tensor& node : rewriter_.nodes()) {
      for (const Tensor& input : node->inputs) {
        if (after_carries_.contains(key(input))) after_carries_.insert(key(node));
      }
      if (!takes_columns_of_product(node)) continue;
      const Tensor& product = node->inputs[0];
      if (++slices[key(product)] == rewriter_.uses(product)) only_sliced_.insert(key(product));
      if (!before_carries_.contains(key(node))) partly_late_.insert(key(product));
    }
  }

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) {
      if (takes_columns_of_product(node) && is_split_in_columns(node->inputs[0])) {
        const Tensors operands = rewriter_(node->inputs[0]->inputs);
        const Tensor columns =
            prim::slice_axis(operands[1], 1, node->attributes.start.back(), node.shape().back());
        return graph::record_like(node->inputs[0], {operands[0], columns});
      }
      return is_split_in_depth(node) ? sum_over_parts(node)
                                     : rewriter_.copy(node, split_loop_products);
    });
  }

 private:
  bool is_split_in_columns(const Tensor& product) const {
    return only_sliced_.contains(key(product)) && partly_late_.contains(key(product)) &&
           before_carries_.contains(key(product));
  }

  bool is_split_in_depth(const Tensor& node) const {
    if (!is_times_a_matrix(node) || !before_carries_.contains(key(node))) return false;
    const Tensor& left = node->inputs[0];
    const auto waits = [&](const Tensor& x) { return after_carries_.contains(key(x)); };
    return left->op == Op::Concat && left->attributes.axis == left.rank() - 1 && waits(left) &&
           !waits(node->inputs[1]) && !std::ranges::all_of(left->inputs, waits);
  }

  Tensor sum_over_parts(const Tensor& product) const {
    Tensor sum;
    std::int64_t start = 0;
    for (const Tensor& part : rewriter_(product->inputs[0]->inputs)) {
      const std::int64_t depth = part.shape().back();
      const Tensor term = graph::record_like(
          product, {part, prim::slice_axis(rewriter_(product->inputs[1]), 0, start, depth)});
      sum = sum ? prim::add(sum, term) : term;
      start += depth;
    }
    return sum;
  }

  compile::Rewriter rewriter_;
  graph::NodeSet after_carries_, before_carries_, only_sliced_, partly_late_;
};

}  // namespace

graph::Graph split_loop_products(const graph::Graph& graph) {
  compile::Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    if (node->op != Op::Scan) return rewriter.copy(node, split_loop_products);
    return rewriter.copy(node, [&](const graph::Graph& body) {
      return ProductSplitter(body, node->attributes.scan.carries).run();
    });
  });
}

}  // namespace steppe::gpu
