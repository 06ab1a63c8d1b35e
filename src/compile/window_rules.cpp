#include "compile/window_rules.h"

#include <algorithm>

#include "graph/prim.h"
#include "graph/primitives/windows.h"

namespace steppe::compile {
namespace {

using graph::Op;
using graph::shows_windows;

Tensor cast_the_source(const Tensor& x) {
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

// The gradient of a bias before a pooling.
Tensor sum_before_spreading(const Tensor& sum) {
  const Tensor& spread = sum->inputs[0];
  if (sum->attributes.fold != Op::Add || spread->op != Op::AddAtMax) return {};
  const graph::Sliding& sliding = spread->attributes.sliding;
  for (int axis = sliding.axis; axis < sliding.axis + sliding.rank(); ++axis) {
    if (std::ranges::count(sum->attributes.axes, axis) == 0) return {};
  }
  return graph::record_like(sum, {spread->inputs[1]});
}

}  // namespace

Tensor simplify_windows(const Tensor& x) {
  switch (x->op) {
    case Op::Cast: return cast_the_source(x);
    case Op::Reduce:
      return (x->inputs[0]->op == Op::Mul ? sum_while_multiplying : sum_before_spreading)(x);
    case Op::AddWindows: return add_while_multiplying(x);
    default: return {};
  }
}

}  // namespace steppe::compile
