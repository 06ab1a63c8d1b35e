// Rules that keep windows from being stored, since they are many times their source's size.
#include <algorithm>

#include "compile/rules.h"
#include "graph/prim.h"
#include "graph/primitives/windows.h"

namespace steppe::compile {

using graph::Op;
using graph::shows_windows;

Tensor cast_before_windows(const Tensor& x) {
  const Tensor& view = x->inputs[0];
  if (!shows_windows(view)) return {};
  return graph::record_like(view, {prim::cast(view->inputs[0], x.dtype())});
}

Tensor sum_while_multiplying(const Tensor& x) {
  const Tensor& terms = x->inputs[0];
  const bool is_wide = x.dtype() == DType::Float32 || x.dtype() == DType::Float64;
  if (x->attributes.fold != Op::Add || !is_wide || terms->op != Op::Mul ||
      std::none_of(terms->inputs.begin(), terms->inputs.end(), shows_windows)) {
    return {};
  }
  return graph::record(Op::SumProducts, terms->inputs, x->attributes);
}

Tensor add_while_multiplying(const Tensor& x) {
  const Tensor& terms = x->inputs[0];
  if (x->inputs.size() != 1 || terms->op != Op::Mul) return {};
  return graph::record_like(x, terms->inputs);
}

// A sum over all positions of a max-pooling's gradient, as for a bias, needs only the pooled
// values.
Tensor sum_before_spreading(const Tensor& sum) {
  const Tensor& spread = sum->inputs[0];
  if (sum->attributes.fold != Op::Add || spread->op != Op::AddAtMax) return {};
  const graph::Sliding& sliding = spread->attributes.sliding;
  for (int axis = sliding.axis; axis < sliding.axis + sliding.rank(); ++axis) {
    if (std::ranges::count(sum->attributes.axes, axis) == 0) return {};
  }
  return graph::record_like(sum, {spread->inputs[1]});
}

}  // namespace steppe::compile
