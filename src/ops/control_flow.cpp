// The part of control.h that is made of scan, while_loop, cond and slices.
#include <algorithm>
#include <span>

#include "graph/general_forms.h"
#include "graph/node.h"
#include "graph/size_log.h"
#include "graph/state_lock.h"
#include "ops/common.h"
#include "steppe/control.h"
#include "steppe/creation.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe {

using namespace ops;

// These functions call the user's code, whose errors must name the user's own ops. So no OpName may
// be open during such a call.
namespace {

using Branches = std::span<const std::function<Tensors()>>;
using Combiner = std::function<Tensors(const Tensors&, const Tensors&)>;

void require_integer_scalar(const char* op, const char* what, const Operand& x) {
  const OpName name(op);
  if (is_float(x.dtype()) || !x.shape().empty()) {
    fail<DTypeError>(what, " must be an integer scalar, not ", TensorSpec{x.dtype(), x.shape()});
  }
}

Tensors bisect_branches(const Tensor& index, Branches branches, std::size_t first) {
  if (branches.size() == 1) return branches[0]();
  const std::size_t half = branches.size() / 2;
  return cond(
      less(index, first + half),
      [&] { return bisect_branches(index, branches.first(half), first); },
      [&] { return bisect_branches(index, branches.subspan(half), first + half); });
}

// Scans pairs of neighbours, which gives every second result, and fills in those between.
class PairwiseScan {
 public:
  PairwiseScan(const Combiner& combine, int axis) : combine_(combine), axis_(axis) {}

  // Whether each result is just the sum of its two operands, so that the scan is a `cumsum`.
  bool only_adds(const Tensors& xs) const {
    if (xs[0].shape()[resolve_axis(axis_, xs[0].rank())] < 2) return false;
    const Tensors earlier = picked(xs, 0, 1, 1), later = picked(xs, 1, 1, 1);
    const Tensors results = combined(earlier, later);
    const graph::StateLock lock;
    for (std::size_t i = 0; i < xs.size(); ++i) {
      const Tensors& terms = results[i]->inputs;
      if (results[i]->op != Op::Add || xs[i].dtype() == DType::Bool ||
          !((terms[0].is(earlier[i]) && terms[1].is(later[i])) ||
            (terms[0].is(later[i]) && terms[1].is(earlier[i]))))
        return false;
    }
    return true;
  }

  Tensors operator()(const Tensors& xs) const {
    const std::int64_t length = xs[0].shape()[resolve_axis(axis_, xs[0].rank())];
    if (length < 2) return xs;
    if (is_better_sequential(xs, length)) return sequential(xs);
    const std::int64_t pairs = length / 2;
    const std::int64_t between = (length - 1) / 2;
    const Tensors odd = (*this)(combined(picked(xs, 0, 2, pairs), picked(xs, 1, 2, pairs)));
    const Tensors first = picked(xs, 0, 1, 1);
    const Tensors even =
        between == 0 ? Tensors() : combined(picked(odd, 0, 1, between), picked(xs, 2, 2, between));
    Tensors results;
    for (std::size_t i = 0; i < xs.size(); ++i) {
      results.push_back(
          interleaved(even.empty() ? first[i] : concatenate({first[i], even[i]}, axis_), odd[i]));
    }
    return results;
  }

 private:
  // A sequential scan combines half as often and interleaves nothing, which pays if each step fills
  // its vectors. Its rounding errors add up, though, so it is not for long axes or 16-bit floats.
  // The limits are estimates.
  bool is_better_sequential(const Tensors& xs, std::int64_t length) const {
    constexpr std::int64_t kLeastWidth = 128;
    constexpr std::int64_t kShortest = 4;
    constexpr std::int64_t kLongest = 1024;
    const bool pays = length >= kShortest && length <= kLongest &&
                      xs[0].size() >= kLeastWidth * length &&
                      std::ranges::none_of(xs, [](const Tensor& x) { return is_half(x.dtype()); });
    if (!pays && !graph::wants_general_forms) return false;
    const Tensors first = picked(xs, 0, 1, 1);
    return graph::specs_of(combined(first, first)) == graph::specs_of(first);
  }

  Tensors sequential(const Tensors& xs) const {
    const auto moved = [&](Tensors values, bool to_front) {
      for (Tensor& x : values) x = to_front ? moveaxis(x, {axis_}, {0}) : moveaxis(x, {0}, {axis_});
      return values;
    };
    const Tensors first = picked(xs, 0, 1, 1);
    Tensors later = moved(xs, /*to_front=*/true);
    for (Tensor& x : later) x = prim::slice_axis(x, 0, 1, x.shape()[0] - 1);
    const auto step = [&](const Tensors& earlier, const Tensors& elements) {
      Tensors current;
      for (const Tensor& x : elements)
        current.push_back(prim::reshape(x, earlier[current.size()].shape()));
      ScanResult next{combined(earlier, current)};
      for (const Tensor& x : next.carry)
        next.ys.push_back(prim::reshape(x, elements[next.ys.size()].shape()));
      return next;
    };
    Tensors results = scan(step, first, later).ys;
    const Tensors heads = moved(first, /*to_front=*/true);
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = prim::concat({heads[i], results[i]}, 0);
    return moved(results, /*to_front=*/false);
  }

  Tensors picked(Tensors xs, std::int64_t start, std::int64_t step, std::int64_t count) const {
    for (Tensor& x : xs) {
      const int axis = resolve_axis(axis_, x.rank());
      x = prim::slice(x, with_length(Shape(x.rank(), 0), axis, start),
                      with_length(Shape(x.rank(), 1), axis, step),
                      with_length(x.shape(), axis, count));
    }
    return xs;
  }

  Tensors combined(const Tensors& earlier, const Tensors& later) const {
    Tensors results = combine_(earlier, later);
    const OpName name("associative_scan");
    if (results.size() != later.size()) {
      fail<ValueError>("the function turns ", later.size(), " tensors into ", results.size());
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].shape() == later[i].shape()) continue;
      fail<ShapeError>("the function turns shape ", later[i].shape(), " into ", results[i].shape());
    }
    return results;
  }

  // `even` may have one element more.
  Tensor interleaved(const Tensor& even, const Tensor& odd) const {
    const int axis = resolve_axis(axis_, odd.rank());
    const std::int64_t pairs = odd.shape()[axis];
    const Tensors parts = split_at(even, {pairs}, axis);
    const Tensor woven =
        prim::reshape(stack({parts[0], odd}, axis + 1), with_length(odd.shape(), axis, 2 * pairs));
    return even.shape()[axis] == pairs ? woven : concatenate({woven, parts[1]}, axis);
  }

  const Combiner& combine_;
  int axis_;
};

}  // namespace

Tensors fori_loop(const Operand& lower, const Operand& upper,
                  const std::function<Tensors(const Tensor&, const Tensors&)>& body,
                  const Tensors& carry) {
  for (const Operand& bound : {lower, upper}) require_integer_scalar("fori_loop", "a bound", bound);
  const DType dtype = result_type({lower, upper, 0});
  const Tensor first = lower.as(dtype);
  const Tensor end = upper.as(dtype);
  // The index comes last, so that errors number the carries as the caller does.
  const auto step = [&](const Tensors& state) {
    return joined(body(state.back(), {state.begin(), state.end() - 1}), {state.back() + 1});
  };
  Tensors state = joined(carry, {first});
  if (first.is_symbolic() || end.is_symbolic()) {
    state = while_loop([&](const Tensors& now) { return less(now.back(), end); }, step, state);
  } else {
    const auto value_of = [](const Operand& bound) {
      const std::optional<double> number = bound.number();
      return number ? static_cast<std::int64_t>(*number) : bound.tensor().item<std::int64_t>();
    };
    const std::int64_t steps = value_of(upper) - value_of(lower);
    graph::depend_on_sign(steps);
    state = scan([&](const Tensors& now, const Tensors&) { return ScanResult{step(now)}; }, state,
                 {}, {.length = std::max<std::int64_t>(steps, 0)})
                .carry;
  }
  state.pop_back();
  return state;
}

Tensors switch_case(const Tensor& index, const std::vector<std::function<Tensors()>>& branches) {
  require_integer_scalar("switch", "the index", index);
  if (branches.empty()) throw ValueError("switch: needs at least one branch");
  return bisect_branches(index, branches, 0);
}

Tensors associative_scan(const Combiner& combine, const Tensors& elements, bool reverse, int axis) {
  Shape lengths;
  for (const Tensor& x : elements) {
    const OpName name("associative_scan");
    lengths.push_back(x.shape()[resolve_axis(axis, x.rank())]);
    if (lengths.back() != lengths[0]) {
      fail<ShapeError>(
          "the elements must agree in their first dimension, or the one that `axis` names, but "
          "have shapes ",
          elements[0].shape(), " and ", x.shape());
    }
  }
  if (elements.empty()) return {};
  const auto in_order = [&](Tensors xs) {
    for (Tensor& x : xs) x = reverse ? flip(x, axis) : unchanged(x);
    return xs;
  };
  const PairwiseScan pairwise(combine, axis);
  Tensors xs = in_order(elements);
  if (!pairwise.only_adds(xs)) return in_order(pairwise(xs));
  for (Tensor& x : xs) x = cumsum(x, axis, x.dtype());
  return in_order(xs);
}

}  // namespace steppe
