#include "compile/quantised/read_as_stored.h"

#include "compile/passes.h"
#include "compile/quantised/adapters.h"
#include "compile/quantised/stored_lookups.h"
#include "compile/quantised/stored_products.h"
#include "compile/rewrite.h"

namespace steppe::compile {

graph::Graph read_as_stored(const graph::Graph& graph) {
  const graph::Graph changed = Nest::rewrite(graph, [](const Tensor& node, Nest& nest) {
    switch (node->op) {
      case graph::Op::Dot: {
        const Tensor product = multiply_as_stored(node, nest);
        return product ? product : multiply_adapter_apart(node, nest);
      }
      case graph::Op::Gather: return look_up_as_stored(node, nest);
      case graph::Op::Cast: return integer_sums_behind(node);
      default: return Tensor();
    }
  });
  return is_same(changed, graph) ? graph : prune(changed);
}

}  // namespace steppe::compile
