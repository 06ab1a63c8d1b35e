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

}  // namespace

Tensor simplify_windows(const Tensor& x) {
  switch (x->op) {
    case Op::Cast: return cast_the_source(x);
    case Op::Reduce: return sum_while_multiplying(x);
    case Op::AddWindows: return add_while_multiplying(x);
    default: return {};
  }
}

}  // namespace steppe::compile
