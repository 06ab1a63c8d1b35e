// The simplifier's rules for 16-bit floats. Sums are taken in float32, and the result narrowed by
// a provisional Cast, which later rules may move on or drop: that only makes it more exact.
#include "compile/rules.h"
#include "graph/prim.h"
#include "graph/primitives/indexing.h"

namespace steppe::compile {
namespace {

using graph::Op;

// A Scatter of so few rows adds them to the 16-bit table itself, and rounds after each. Widening
// the whole table would cost more.
constexpr std::int64_t kFewUpdates = 4;

bool is_provisional(const Tensor& x) { return x->op == Op::Cast && x->attributes.provisional; }

Tensor widened(const Tensor& x) { return prim::cast(x, DType::Float32); }

Tensor unrounded_sum(const Tensor& x, int depth = 0);

// A Pad, Concat or Add of unrounded sums, as in the gradient of a weight whose parts were used
// separately.
Tensor unrounded_parts(const Tensor& x, int depth) {
  Tensors parts;
  for (const Tensor& part : x->inputs) {
    parts.push_back(graph::is_zeros(part) ? prim::full({DType::Float32, part.shape()}, 0)
                                          : unrounded_sum(part, depth + 1));
    if (!parts.back()) return {};
  }
  return graph::record_like(x, std::move(parts));
}

// The float32 sum behind a value, through any views, or an empty Tensor.
Tensor unrounded_sum(const Tensor& x, int depth) {
  constexpr int kDeepest = 12;
  if (depth > kDeepest) return {};
  if (x->op == Op::Reshape || x->op == Op::Transpose) {
    const Tensor inner = unrounded_sum(x->inputs[0], depth + 1);
    return inner ? graph::record_like(x, {inner}) : Tensor();
  }
  if (x->op == Op::Pad || x->op == Op::Concat || x->op == Op::Add) return unrounded_parts(x, depth);
  if (!is_provisional(x)) return {};
  // A sum with a bias is an activation, which should be stored in 16 bits.
  const Tensor& sum = x->inputs[0];
  const bool has_bias = sum->op == Op::Add && sum->inputs[1]->op == Op::Broadcast;
  return has_bias || sum->op == Op::Slice ? Tensor() : sum;
}

}  // namespace

Tensor narrow_provisionally(const Tensor& sum, DType dtype) {
  return graph::record(Op::Cast, {sum}, {.dtype = dtype, .provisional = true});
}

Tensor sum_halves_in_float32(const Tensor& x) {
  const DType dtype = x.dtype();
  if (x->op == Op::Cast && dtype == DType::Float32) return unrounded_sum(x->inputs[0]);
  if (!is_half(dtype) || x->inputs.empty()) return {};
  const Tensor& a = x->inputs.front();
  const Tensor& b = x->inputs.back();
  switch (x->op) {
    case Op::Dot: {
      graph::Attributes attributes = x->attributes;
      attributes.dtype = DType::Float32;
      return narrow_provisionally(graph::record_like(x, x->inputs, attributes), dtype);
    }
    case Op::Reduce: return narrow_provisionally(graph::record_like(x, {widened(a)}), dtype);
    case Op::Scatter:
      if (x->attributes.fold != Op::Add) return {};
      if (!graph::is_zeros(a) && graph::IndexedRows(*x.node()).count <= kFewUpdates) return {};
      return narrow_provisionally(graph::record_like(x, {widened(a), x->inputs[1], widened(b)}),
                                  dtype);
    case Op::Add:
      if (!is_provisional(a) || (!is_provisional(b) && b->op != Op::Broadcast)) return {};
      return narrow_provisionally(
          prim::add(a->inputs[0], is_provisional(b) ? b->inputs[0] : widened(b)), dtype);
    case Op::Slice:
      return is_provisional(a) ? narrow_provisionally(graph::record_like(x, a->inputs), dtype)
                               : Tensor();
    default: return {};
  }
}

}  // namespace steppe::compile
