#include "gpu/sweeps/softmax.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/prim.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

// A term as a product and quotient of values, which is 0 unless some conditions hold.
struct Monomial {
  explicit Monomial(const Tensor& term) { take(term); }

  void take(const Tensor& x) {
    constexpr int kMostSteps = 64;
    const Tensors& in = x->inputs;
    const bool goes_on = ++steps < kMostSteps;
    if (goes_on && x->op == Op::Cast && is_float(in[0].dtype()) && is_float(x.dtype())) {
      take(in[0]);
    } else if (goes_on && graph::multiplies(x->op)) {
      take(in[0]);
      take(in[1]);
    } else if (goes_on && graph::divides(x->op)) {
      take(in[0]);
      divisors.push_back(without_casts(in[1]));
    } else if (goes_on && x->op == Op::Select && graph::is_zeros(in[1]) != graph::is_zeros(in[2])) {
      const bool holds = graph::is_zeros(in[2]);
      conditions.push_back(in[0]);
      senses.emplace(in[0]->id, holds);
      take(in[holds ? 1 : 2]);
    } else {
      factors.push_back(x);
    }
  }

  Tensors factors, divisors, conditions;
  std::set<std::pair<std::uint64_t, bool>> senses;
  int steps = 0;
};

// Removes each of `some` once, if all are there.
bool remove(Tensors& values, const Tensors& some) {
  return std::ranges::all_of(some, [&](const Tensor& x) {
    const auto found = std::ranges::find_if(values, [&](const Tensor& y) { return y.is(x); });
    if (found == values.end()) return false;
    values.erase(found);
    return true;
  });
}

bool is_fold(const Scores::Total& total, Op fold) {
  return total.value->op == Op::Reduce && total.value->attributes.fold == fold &&
         total.value.shape().back() == 1 && !total.is_partial;
}

// Whether the value is a broadcast of that total.
bool repeats(const Scores& scores, const Tensor& value, std::size_t total) {
  const Tensor bare = without_casts(value);
  if (bare->op != Op::Broadcast) return false;
  const auto found = scores.total_in.find(key(bare->inputs[0]));
  return found != scores.total_in.end() && found->second == total;
}

Tensor exponential_in(const Scores::Total& sum) { return without_casts(sum.value->inputs[0]); }

// Computes a Shortcut: the dot product of each row of `result` with that of the Parameter `own`,
// divided by the divisors of `rest`. A 0 in `own` masks a NaN in `result` if it came from the
// weights, which a divisor then shows too. It does not mask any other NaN that the sweep's sum
// would certainly have met.
Tensor sum_from(const Tensor& result, const Tensor& own, const Monomial& rest,
                const Scores& scores) {
  const auto wide = [&](const Tensor& parameter) {
    return prim::cast(scores.stored.at(key(parameter)), DType::Float32);
  };
  Tensors divisors;
  for (const Tensor& divisor : rest.divisors) {
    const Tensor rows = wide(divisor->inputs[0]);
    divisors.push_back(prim::reshape(
        rows, graph::joined(graph::part_of(rows.shape(), 0, result.rank() - 1), Shape{1})));
  }
  const Tensor a = wide(own), b = prim::cast(result, DType::Float32);
  Tensor sum = prim::reduce(Op::Add, prim::mul_or_zero(a, b), {a.rank() - 1});
  if (!divisors.empty() && rest.conditions.empty()) {
    const Tensor unguarded = prim::reduce(Op::Add, prim::mul(a, b), {a.rank() - 1});
    const Tensor divisor = prim::broadcast(divisors[0], sum.shape());
    sum = prim::select(prim::equal(divisor, divisor), unguarded, sum);
  }
  for (const Tensor& divisor : divisors)
    sum = prim::div_or_zero(sum, prim::broadcast(divisor, sum.shape()));
  return sum;
}

}  // namespace

std::vector<Softmax> softmaxes_in(const Scores& scores) {
  std::vector<Softmax> found;
  for (std::size_t maximum = 0; maximum < scores.totals.size(); ++maximum) {
    const Scores::Total& largest = scores.totals[maximum];
    if (!is_fold(largest, Op::Max)) continue;
    const auto is_its_sum = [&](const Scores::Total& sum) {
      if (!is_fold(sum, Op::Add) || sum.side != largest.side) return false;
      const Tensor e = exponential_in(sum);
      if (e->op != Op::Exp || e->inputs[0]->op != Op::Sub) return false;
      const Tensors& difference = e->inputs[0]->inputs;
      return without_casts(difference[0]).is(without_casts(largest.value->inputs[0])) &&
             repeats(scores, difference[1], maximum);
    };
    const std::size_t sum = std::ranges::find_if(scores.totals, is_its_sum) - scores.totals.begin();
    if (sum < scores.totals.size()) found.push_back({maximum, sum});
  }
  return found;
}

std::optional<Tensors> online_results(const Scores& scores, const Softmax& softmax,
                                      const std::vector<std::size_t>& products,
                                      const std::function<bool(const Tensor&)>& is_free) {
  const Scores::Total& sum = scores.totals[softmax.sum];
  const Tensor& maximum = scores.totals[softmax.maximum].value;
  Tensors values{maximum, sum.value};
  std::vector<Op> divisions(2, Op::Identity);
  for (const std::size_t i : products) {
    const Scores::Total& product = scores.totals[i];
    if (product.value->op != Op::Dot || product.side != sum.side) return {};
    Monomial term(product.value->inputs[0]);
    const auto by_sum = std::erase_if(term.divisors, [&](const Tensor& divisor) {
      return repeats(scores, divisor, softmax.sum);
    });
    if (by_sum > 1 || !remove(term.factors, {exponential_in(sum)})) return {};
    for (const Tensor& node : graph::sorted_nodes(graph::joined(
             term.factors, term.divisors, term.conditions, Tensors{product.value->inputs[1]}))) {
      if (node->op == Op::Parameter && !is_free(node)) return {};
    }
    values.push_back(product.value);
    // Weights that are all set to 0 give 0, even if their sum is NaN.
    divisions.push_back(by_sum == 0               ? Op::Identity
                        : term.conditions.empty() ? Op::Div
                                                  : Op::DivOrZero);
  }
  values = rewritten(values, [&](const Tensor& old, const Tensor& copy) {
    if (old->op == Op::Broadcast && repeats(scores, old, softmax.maximum))
      return prim::broadcast(maximum, old.shape());
    const bool normalises = graph::divides(old->op) && repeats(scores, old->inputs[1], softmax.sum);
    return normalises ? copy->inputs[0] : copy;
  });
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (divisions[i] == Op::Identity) continue;
    Shape column = values[i].shape();
    column.back() = 1;
    values[i] = prim::apply(
        divisions[i],
        {values[i], prim::broadcast(prim::reshape(values[1], column), values[i].shape())});
  }
  return values;
}

std::optional<Shortcut> shortcut_to(const Scores& scores, std::size_t total) {
  const Scores::Total& sum = scores.totals[total];
  if (!is_fold(sum, Op::Add)) return {};
  const SweepAxes& axes = scores.axes[sum.side];
  const auto is_of_rows = [&](const Tensor& x) {
    return x->op == Op::Broadcast && x->inputs[0]->op == Op::Parameter && axes.sides_of(x) == kOwn;
  };
  for (std::size_t i = 0; i < scores.totals.size(); ++i) {
    const Tensor& product = scores.totals[i].value;
    if (product->op != Op::Dot || scores.totals[i].side != sum.side) continue;
    const Monomial weight(product->inputs[0]);
    Monomial rest(sum.value->inputs[0]);
    if (rest.senses != weight.senses || !remove(rest.factors, weight.factors) ||
        !remove(rest.divisors, weight.divisors) || rest.factors.size() != 1 ||
        !std::ranges::all_of(rest.divisors, is_of_rows)) {
      continue;
    }
    const Tensor source = rest.factors[0];
    if (source->op != Op::Dot || !other_operand(source).is(product->inputs[1])) continue;
    return Shortcut{i, [&scores, source, rest, shape = sum.value.shape()](const Tensor& result) {
                      return prim::reshape(sum_from(result, source->inputs[0], rest, scores),
                                           shape);
                    }};
  }
  return {};
}

Tensors with_reciprocals(const Tensors& results, const Scores& scores,
                         const std::vector<Softmax>& softmaxes) {
  const bool is_coarse = is_half(scores.sources[0]->inputs[0].dtype());
  graph::NodeMap<Tensor> reciprocals;
  return rewritten(results, [&](const Tensor& old, const Tensor& copy) {
    if (!graph::divides(old->op)) return copy;
    const Tensor divisor = without_casts(old->inputs[1]);
    const auto is_its_sum = [&](const Softmax& x) { return repeats(scores, divisor, x.sum); };
    // With 16-bit operands, the rounding of a moderate constant's reciprocal is negligible, so
    // divisions by those are replaced too.
    const double number = is_coarse ? std::abs(graph::known_fill(divisor).value_or(0)) : 0;
    if (!std::ranges::any_of(softmaxes, is_its_sum) && !(number > 1e-4 && number < 1e4))
      return copy;
    Tensor& reciprocal = reciprocals[key(divisor)];
    if (!reciprocal) {
      const Tensor wide = prim::cast(divisor->inputs[0], DType::Float32);
      reciprocal = prim::broadcast(prim::div(prim::full_like(wide, 1), wide), old.shape());
    }
    const Tensor factor =
        is_half(old.dtype())
            ? graph::record(Op::Cast, {reciprocal}, {.dtype = old.dtype(), .provisional = true})
            : reciprocal;
    return prim::apply(old->op == Op::Div ? Op::Mul : Op::MulOrZero, {copy->inputs[0], factor});
  });
}

}  // namespace steppe::gpu
