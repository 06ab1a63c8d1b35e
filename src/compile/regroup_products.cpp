// Rewrites of products that suit only the CPU. A GPU has no guarded product, in which a zero
// cotangent stays zero beside NaN, and its attention kernels need the heads as a batch even where
// they share their keys.
#include "compile/forms/forms.h"
#include "compile/passes.h"
#include "compile/reorder_products.h"
#include "compile/rewrite.h"

namespace steppe::compile {

graph::Graph regroup_products(const graph::Graph& graph) {
  Rewriter rewriter(reorder_products(graph));
  return rewriter.run([&](const Tensor& node) {
    const Tensor copy = rewriter.copy(node, regroup_products);
    Tensor product = copy->op == graph::Op::Dot ? multiply_without_batch(copy) : Tensor();
    if (copy->op == graph::Op::Dot && !product) product = multiply_by_groups(copy);
    if (copy->op == graph::Op::Reduce) product = contract_guarded(copy);
    // A product that is also wanted for each item would be made twice.
    if (copy->op == graph::Op::Reduce && copy->inputs[0]->op == graph::Op::Dot &&
        rewriter.uses(node->inputs[0]) == 1)
      product = contract_batch(copy);
    return product ? product : copy;
  });
}

}  // namespace steppe::compile
