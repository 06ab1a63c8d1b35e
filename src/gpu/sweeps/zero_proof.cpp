#include "gpu/sweeps/zero_proof.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/prim.h"

namespace steppe::gpu {
namespace {

using graph::Op;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Operands under kModerate give scores small enough for an additive mask to hide. Operands under
// kLarge give finite scores.
constexpr float kModerate = 0x1p8F, kLarge = 0x1p40F;

// Each claim that succeeds adds the run-time checks that it relies on to `proof`.
class Prover {
 public:
  Prover(const SweepAxes& axes, Tensor lowered) : axes_(axes), lowered_(std::move(lowered)) {}

  Proof proof;

  bool is_zero(const Tensor& value) {
    if (graph::is_zeros(value)) return true;
    if (++steps_ > kMostSteps) return false;
    if (is_of_one_side(value)) return witness(value);
    const Tensors& x = value->inputs;
    switch (value->op) {
      case Op::Cast:
      case Op::Neg: return is_zero(x[0]);
      case Op::Add:
      case Op::Sub: return is_zero(x[0]) && is_zero(x[1]);
      case Op::Select: return is_zero(x[1]) && is_zero(x[2]);
      case Op::Exp: return is_exp_of_lowered(value);
      case Op::Div: return is_of_one_side(x[1]) && is_zero(x[0]) && keeps_zero(value, 0);
      case Op::DivOrZero: return is_zero(x[0]);
      case Op::Mul:
      case Op::MulOrZero:
      case Op::MulAbsorbing: return is_zero_by(value, 0) || is_zero_by(value, 1);
      default: return false;
    }
  }

  // A bound on the value's magnitude, given operands under `limit`.
  double bound(const Tensor& given, float limit) {
    const Tensor value = without_casts(given);
    if (const std::optional<double> number = graph::known_fill(value)) return std::abs(*number);
    if (++steps_ > kMostSteps) return kInfinity;
    if (is_of_one_side(value)) {
      const Tensor size = prim::apply(Op::Abs, {prim::cast(value, DType::Float32)});
      witness(prim::apply(Op::Not, {prim::less(size, prim::full_like(size, std::sqrt(limit)))}));
      return std::sqrt(limit);
    }
    const Tensors& x = value->inputs;
    if (graph::multiplies(value->op)) return bound(x[0], limit) * bound(x[1], limit);
    switch (value->op) {
      case Op::Dot:
        require(x[0], kOwn, limit);
        require(other_operand(value), kOther, limit);
        return static_cast<double>(depth_of(x[0])) * limit * limit;
      case Op::Add:
      case Op::Sub: return bound(x[0], limit) + bound(x[1], limit);
      case Op::Select: return bound(x[1], limit) + bound(x[2], limit);
      case Op::Div: return bound(x[0], limit) / std::abs(graph::known_fill(x[1]).value_or(0));
      case Op::Tanh: return is_finite(x[0]) ? 1 : kInfinity;
      default: return kInfinity;
    }
  }

  void require(const Tensor& operand, Sides side, float magnitude) {
    for (Proof::Limit& limit : proof.limits) {
      if (!limit.operand.is(operand) || limit.side != side) continue;
      limit.magnitude = std::min(limit.magnitude, magnitude);
      return;
    }
    proof.limits.push_back({operand, side, magnitude});
  }

 private:
  static constexpr int kMostSteps = 400;

  bool is_of_one_side(const Tensor& value) const { return axes_.sides_of(value) != kBoth; }
  bool is_finite(const Tensor& value) {
    return bound(value, kLarge) < std::numeric_limits<float>::max();
  }

  bool witness(const Tensor& value) {
    proof.witnesses.push_back(value);
    return true;
  }

  // Requires that the op gives 0 when this operand is 0. Its other operand varies along at most one
  // side.
  bool keeps_zero(const Tensor& value, int operand) {
    Tensors inputs = value->inputs;
    inputs[operand] = prim::full_like(value, 0);
    return witness(graph::record_like(value, inputs));
  }

  // Whether the product is 0 because this operand is. On failure it leaves no checks behind.
  bool is_zero_by(const Tensor& product, int operand) {
    const Tensor& other = product->inputs[1 - operand];
    const bool absorbs =
        product->op == Op::MulAbsorbing || (product->op == Op::MulOrZero && operand == 0);
    // A broadcast factor of one side is mostly a scale, and so would fail its check for 0.
    const Tensor& factor = product->inputs[operand];
    if (is_of_one_side(factor) && factor->op == Op::Broadcast && !graph::is_zeros(factor))
      return false;
    const Proof before = proof;
    if (is_zero(factor) &&
        (absorbs || (is_of_one_side(other) ? keeps_zero(product, operand) : is_finite(other)))) {
      return true;
    }
    proof = before;
    return false;
  }

  // The exponential of a hidden score is at most what it would be with half of kHidingAddend in
  // place of that score. That bound becomes the witness.
  bool is_exp_of_lowered(const Tensor& value) {
    Tensor x = without_casts(value->inputs[0]);
    while (!x.is(lowered_) && x->op == Op::Sub && is_of_one_side(x->inputs[1]))
      x = without_casts(x->inputs[0]);
    if (!x.is(lowered_)) return false;
    return witness(rewritten({value}, [&](const Tensor& old, const Tensor& copy) {
      if (old->op == Op::Reduce) return old;
      return old.is(lowered_) ? prim::full_like(old, kHidingAddend / 2) : copy;
    })[0]);
  }

  const SweepAxes& axes_;
  const Tensor lowered_;
  int steps_ = 0;
};

}  // namespace

std::optional<Proof> prove_zero(const Sweep& sweep, const Tensors& terms, const Tensor& lowered,
                                int addend) {
  Prover prover(sweep.axes, lowered);
  if (lowered && !(prover.bound(lowered->inputs[1 - addend], kModerate) < -kHidingAddend / 2))
    return {};
  if (!std::ranges::all_of(terms, [&](const Tensor& term) { return prover.is_zero(term); }))
    return {};
  for (const Sweep::Total& total : sweep.totals) {
    if (total.is_product()) prover.require(total.operand(), kOther, kInfinity);
  }
  return std::move(prover.proof);
}

}  // namespace steppe::gpu
