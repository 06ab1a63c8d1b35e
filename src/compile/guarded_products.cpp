// The gradient of a sum of broadcast products is such a sum too, but one in which a zero cotangent
// stays zero. A device that has a product which keeps that promise runs this pass.
#include "compile/forms/forms.h"
#include "compile/passes.h"
#include "compile/rewrite.h"

namespace steppe::compile {

graph::Graph contract_guarded_sums(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) {
    const Tensor copy = rewriter.copy(node, contract_guarded_sums);
    const Tensor product = copy->op == graph::Op::Reduce ? contract_guarded(copy) : Tensor();
    return product ? product : copy;
  });
}

}  // namespace steppe::compile
