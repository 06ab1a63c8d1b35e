// Moves a rectifier (ReLU) behind a max-pooling, in both passes. Its spellings differ at NaN, and
// their gradients differ at 0. The rules keep each spelling's own results.
//
// The pooling's gradient is an AddAtMax, here called the *spread*. Its *keys* are the values whose
// maxima decide where the cotangents go.
#include <algorithm>
#include <cmath>
#include <optional>

#include "compile/forms/forms.h"
#include "graph/prim.h"
#include "graph/primitives/windows.h"

namespace steppe::compile {
namespace {

using graph::is_zeros;
using graph::Op;

constexpr int kDeepestMask = 4;

// A comparison of `x` with zero.
struct SignTest {
  Tensor x;
  // Whether it holds for positive numbers, rather than for negative ones.
  bool holds_above = false;
  // Whether it treats zero as it does negative numbers.
  bool is_strict = false;
};

std::optional<SignTest> sign_test_in(const Tensor& test) {
  if (test->op != Op::Less && test->op != Op::LessEqual) return std::nullopt;
  const bool above = is_zeros(test->inputs[0]);
  if (!above && !is_zeros(test->inputs[1])) return std::nullopt;
  return SignTest{test->inputs[above ? 1 : 0], above, above == (test->op == Op::Less)};
}

// `passed`, but zero where the tested value is negative.
struct Gate {
  SignTest test;
  Tensor passed;
};

std::optional<Gate> gate_in(const Tensor& y) {
  if (y->op == Op::Select) {
    const auto test = sign_test_in(y->inputs[0]);
    if (!test || !is_zeros(y->inputs[test->holds_above ? 2 : 1])) return std::nullopt;
    return Gate{*test, y->inputs[test->holds_above ? 1 : 2]};
  }
  for (int side = 0; multiplies(y->op) && side < 2; ++side) {
    const Tensor& mask = y->inputs[side];
    const auto test = mask->op == Op::Cast ? sign_test_in(mask->inputs[0]) : std::nullopt;
    if (test && test->holds_above) return Gate{*test, y->inputs[1 - side]};
  }
  return std::nullopt;
}

struct Rectifier {
  // Empty if the value is no rectifier.
  Tensor x;
  // Whether the rectifier is NaN exactly where `x` is. Only then can the maxima be taken of `x`.
  bool keeps_nan = false;
};

Rectifier rectifier_in(const Tensor& y) {
  for (int side = 0; y->op == Op::Max && side < 2; ++side) {
    if (is_zeros(y->inputs[side])) return {y->inputs[1 - side], true};
  }
  const auto gate = gate_in(y);
  if (!gate || !gate->passed.is(gate->test.x)) return {};
  return {gate->passed, y->op == Op::Select && !gate->test.holds_above};
}

// The AddAtMax that `value` is made of by masks and finite factors alone. Otherwise empty.
Tensor spread_under(const Tensor& value, int depth = kDeepestMask) {
  if (value->op == Op::AddAtMax) return value;
  if (depth == 0 || (value->op != Op::Select && !multiplies(value->op))) return {};
  Tensor found;
  for (std::size_t i = value->op == Op::Select ? 1 : 0; i < value->inputs.size(); ++i) {
    const Tensor& input = value->inputs[i];
    const bool is_mask = input->op == Op::Cast && input->inputs[0].dtype() == DType::Bool;
    if (value->op == Op::Select ? is_zeros(input)
                                : is_mask || std::isfinite(graph::known_fill(input).value_or(NAN)))
      continue;
    const Tensor spread = spread_under(input, depth - 1);
    if (!spread || (found && (value->op != Op::Select || !found.is(spread)))) return {};
    found = spread;
  }
  return found;
}

// Does element-wise work on an AddAtMax, and on the signs of its keys, once for each window.
class PooledWork {
 public:
  PooledWork(const Tensor& spread, Rectifier rectifier)
      : spread_(spread), rectifier_(std::move(rectifier)) {}

  // The pooled counterpart of `value`. Empty if it depends on anything else.
  Tensor operator()(const Tensor& value, int depth = kDeepestMask + 2) const {
    if (value.is(spread_)) return values();
    if (value.is(rectifier_.x)) return picked();
    if (const auto fill = graph::known_fill(value))
      return prim::full({value.dtype(), values().shape()}, *fill);
    if (depth == 0 || !graph::is_elementwise(value->op)) return {};
    const auto test = sign_test_in(value);
    const bool maxima_tell = test && test->is_strict && (rectifier_.keeps_nan || test->holds_above);
    Tensors inputs;
    for (const Tensor& input : value->inputs) {
      inputs.push_back(maxima_tell && input.is(rectifier_.x) ? maxima()
                                                             : (*this)(input, depth - 1));
      if (!inputs.back()) return {};
    }
    return graph::record_like(value, std::move(inputs));
  }

  const Tensor& keys() const { return rectifier_.keeps_nan ? rectifier_.x : spread_->inputs[0]; }

 private:
  const Tensor& values() const { return spread_->inputs[1]; }
  const graph::Sliding& sliding() const { return spread_->attributes.sliding; }
  Tensor maxima() const { return prim::pick_at_max(keys(), keys(), sliding()); }

  // The element of `x` at each window's first rectified maximum. With none above 0, all tie.
  Tensor picked() const {
    const Tensor& x = rectifier_.x;
    if (!rectifier_.keeps_nan) return prim::pick_at_max(keys(), x, sliding());
    Shape step(x.rank(), 1);
    std::ranges::copy(sliding().strides, step.begin() + sliding().axis);
    const Tensor first = prim::slice(x, Shape(x.rank(), 0), step, values().shape());
    const Tensor most = maxima();
    return prim::select(prim::apply(Op::LessEqual, {most, prim::full_like(most, 0)}), first, most);
  }

  Tensor spread_;
  Rectifier rectifier_;
};

}  // namespace

Tensor pool_before_rectifying(const Tensor& pooled) {
  const Rectifier rectifier = rectifier_in(pooled->inputs[0]);
  if (!rectifier.keeps_nan || !pooled->inputs[1].is(pooled->inputs[0])) return {};
  const Tensor maxima = graph::record_like(pooled, {rectifier.x, rectifier.x});
  const Tensor zeros = prim::full_like(maxima, 0);
  return prim::select(prim::apply(Op::LessEqual, {maxima, zeros}), zeros, maxima);
}

Tensor mask_before_spreading(const Tensor& masked) {
  const auto gate = gate_in(masked);
  const Tensor spread = gate ? spread_under(gate->passed) : Tensor();
  if (!gate || !spread) return {};
  Rectifier rectifier = rectifier_in(spread->inputs[0]);
  if (!rectifier.x.is(gate->test.x)) return {};
  // With `x` as the keys, a window with no positive element sends its cotangent to another
  // position. That is harmless only if a Select makes it exactly zero.
  rectifier.keeps_nan = rectifier.keeps_nan && masked->op == Op::Select;
  const PooledWork pooled(spread, rectifier);
  const Tensor values = pooled(masked);
  return values ? graph::record_like(spread, {pooled.keys(), values}) : Tensor();
}

// `x == maximum(x, y)` is `y <= x`. The gradient of a maximum makes that test, and in this form the
// maximum need not be kept for it.
Tensor compare_without_extremum(const Tensor& equal) {
  const Tensor& x = equal->inputs[0];
  const Tensor& extremum = equal->inputs[1];
  if (extremum->op != Op::Max && extremum->op != Op::Min) return {};
  const Tensors& pair = extremum->inputs;
  if (!x.is(pair[0]) && !x.is(pair[1])) return {};
  const Tensor& other = pair[x.is(pair[0]) ? 1 : 0];
  return prim::apply(Op::LessEqual,
                     extremum->op == Op::Max ? Tensors{other, x} : Tensors{x, other});
}

}  // namespace steppe::compile
