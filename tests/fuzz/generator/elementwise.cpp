// The moves that record a source or element-wise primitives.
#include "graph/primitives/elementwise.h"

#include "generator/moves.h"
#include "graph/primitives/collectives.h"
#include "graph/primitives/elementwise_definition.h"

namespace steppe::testing::moves {
namespace {

using graph::Op;

Op op_for(Generator& g, DType dtype) {
  if (dtype == DType::UInt32 && g.one_in(6)) return Op::RandomBits;
  for (;;) {
    // The simplifier and the fused kernels have most to do with these few.
    const Op op = g.one_in(3) ? g.one_of({Op::Add, Op::Add, Op::Mul, Op::Mul, Op::Sub, Op::Neg})
                              : static_cast<Op>(g.number(static_cast<int>(Op::Neg),
                                                         static_cast<int>(Op::RandomBits)));
    if (graph::plain_loop(op, dtype) != nullptr) return op;
  }
}

Tensor number_like(Generator& g, const TensorSpec& spec) {
  return prim::full(spec, g.one_of({0.0, 1.0, 2.0, 3.0, 0.5, -0.5, -1.0, -2.0, 0.137}));
}

Tensor positive(const Tensor& x) { return abs(x) + 0.5; }

void move_into_domain(Op op, Tensors& operands) {
  Tensor& first = operands.front();
  Tensor& last = operands.back();
  switch (op) {
    case Op::Exp:
    case Op::Expm1: first = minimum(first, 2); break;
    case Op::Erfinv: first = tanh(first) * 0.9; break;
    case Op::Pow: first = positive(tanh(first)); break;
    case Op::Log:
    case Op::Log1p:
    case Op::Sqrt:
    case Op::Lgamma:
    case Op::Div:
    case Op::DivOrZero:
    case Op::FloorDiv:
    case Op::Mod:
    case Op::Atan2:
    case Op::Polygamma: last = positive(last); break;
    default: break;
  }
}

}  // namespace

Tensor source(Generator& g, const Tensor&) {
  const TensorSpec spec{g.dtype(), g.shape(4)};
  switch (g.number(0, 7)) {
    case 0: return number_like(g, spec);
    case 1: return g.fit(prim::iota(g.dtype(), g.length()), spec);
    default: return g.variable(spec).value();
  }
}

Tensor map(Generator& g, const Tensor& x) {
  const Op op = op_for(g, x.dtype());
  Tensors operands{x};
  while (operands.size() < graph::elementwise::arity(op)) {
    operands.push_back(g.one_in(4)   ? number_like(g, x.spec())
                       : g.one_in(8) ? x
                                     : g.operand(x.spec()));
  }
  if (g.one_in(3)) std::swap(operands.front(), operands.back());
  if (op == Op::Select) {
    operands[2] = operands[0];
    operands[0] = g.operand({DType::Bool, x.shape()});
  }
  // These take long for large operands.
  if (op == Op::Polygamma) operands[0] = prim::full_like(x, g.one_of({0, 1, 2}));
  if (op == Op::Gammainc || op == Op::GammaincSlope) {
    for (Tensor& operand : operands) operand = positive(tanh(operand));
  }
  if (is_float(x.dtype()) && !g.theme.is_wild) move_into_domain(op, operands);
  Tensor result = prim::apply(op, operands);
  if (result.dtype() == x.dtype() || g.one_in(3)) return result;
  return prim::select(result, x, g.operand(x.spec()));
}

// Two arithmetic ops in a row, which may share a loop.
Tensor calculate(Generator& g, const Tensor& x) {
  if (!is_float(x.dtype())) return {};
  const Tensor inner =
      prim::apply(g.one_of({Op::Add, Op::Sub, Op::Mul, Op::MulOrZero}), {x, g.operand(x.spec())});
  const Op op = g.one_of({Op::Add, Op::Sub, Op::Mul, Op::Div, Op::MulOrZero, Op::DivOrZero});
  Tensors operands{inner, g.operand(x.spec())};
  if (g.one_in(2)) {
    std::swap(operands[0], operands[1]);
  } else if (divides(op)) {
    operands[1] = positive(operands[1]);
  }
  return bounded(prim::apply(op, operands));
}

// A detour through integers and flags, whatever the theme's dtypes are.
Tensor map_exactly(Generator& g, const Tensor& x) {
  const auto exact = [&] {
    return static_cast<DType>(g.number(0, static_cast<int>(DType::UInt64)));
  };
  Tensor value = g.variable({exact(), x.shape()}).value();
  for (std::int64_t left = g.number(2, 6); left > 0; --left) {
    value = map(g, value);
    if (g.one_in(3)) value = prim::cast(value, g.one_of({DType::Float32, DType::Float64}));
    value = prim::cast(value, exact());
  }
  return g.fit(value, x.spec());
}

// The same ops on each of many small parts, as a loop in Python records them.
Tensor take_in_turn(Generator& g, const Tensor& x) {
  const std::int64_t count = g.number(8, 11);
  const std::int64_t size = g.number(1, 3);
  const Tensor all = g.fit(x, {g.theme.real, {count * size}});
  const Op op = g.one_of({Op::Add, Op::Sub, Op::Mul, Op::Max});
  const Tensor shared = g.operand({g.theme.real, {size}});
  const bool joins = g.one_in(2);
  Tensors parts;
  for (std::int64_t i = 0; i < count; ++i) {
    const Tensor part = prim::slice_axis(all, 0, (g.one_in(12) ? 0 : i) * size, size);
    const Tensor made = prim::apply(op, {part, joins ? shared : number_like(g, part.spec())});
    if (joins || parts.empty()) {
      parts.push_back(made);
    } else {
      parts[0] = prim::apply(g.one_in(4) ? Op::Sub : Op::Add, {parts[0], made});
    }
  }
  return tanh(prim::concat(parts, 0));
}

Tensor convert(Generator& g, const Tensor& x) {
  // With one rank it is a copy, but one that no pass may drop or reorder.
  if (g.one_in(12) && x.size() > 0) return prim::all_reduce(Op::Add, x);
  const DType dtype = g.dtype();
  const bool can_reinterpret = size_of(dtype) == size_of(x.dtype()) && dtype != DType::Bool &&
                               x.dtype() != DType::Bool && (!is_float(dtype) || g.theme.is_wild);
  // The last bits of a computed float are not for a test to rely on.
  if (can_reinterpret && g.one_in(2))
    return prim::bitcast(is_float(x.dtype()) ? g.variable(x.spec()).value() : x, dtype);
  return g.one_in(2) && !is_float(dtype) ? prim::cast(x, dtype) : g.fit(x, {dtype, x.shape()});
}

}  // namespace steppe::testing::moves
