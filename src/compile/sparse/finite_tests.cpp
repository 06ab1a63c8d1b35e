#include "compile/sparse/finite_tests.h"

#include <cmath>
#include <numeric>

#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::Op;

std::optional<FiniteTest> test_within(const Tensor& flags, int depth) {
  if (depth == 0 || flags.dtype() != DType::Bool || flags->inputs.empty()) return std::nullopt;
  const Op op = flags->op;
  const Tensor& a = flags->inputs.front();
  const Tensor& b = flags->inputs.back();
  if (is_float(a.dtype())) {
    const bool holds = op == Op::Equal || op == Op::Less;
    if ((op == Op::Equal || op == Op::NotEqual) && a.is(b)) return FiniteTest{a, holds};
    if ((!holds && op != Op::NotEqual) || a->op != Op::Abs || graph::known_fill(b) != INFINITY)
      return std::nullopt;
    return FiniteTest{a->inputs[0], op != Op::Equal};
  }
  if (op != Op::Reshape && op != Op::Not && op != Op::And && op != Op::Or) return std::nullopt;
  std::optional<FiniteTest> left = test_within(a, depth - 1);
  if (!left || op == Op::Reshape) return left;
  if (op == Op::Not) return FiniteTest{left->table, !left->if_finite};
  const std::optional<FiniteTest> right = test_within(b, depth - 1);
  if (!right || !right->table.is(left->table)) return std::nullopt;
  return FiniteTest{left->table, op == Op::And ? left->if_finite && right->if_finite
                                               : left->if_finite || right->if_finite};
}

}  // namespace

std::optional<FiniteTest> finite_test_in(const Tensor& flags) {
  constexpr int kMostOps = 6;
  return test_within(flags, kMostOps);
}

// A sum of magnitudes is at least the largest, and a rounded addition adds at most twice its term.
Tensor cannot_overflow(const std::vector<Term>& terms) {
  Tensor bound;
  for (const Term& term : terms) {
    Tensor rows = term.rows;
    while (rows->op == Op::Broadcast || rows->op == Op::Reshape || rows->op == Op::Transpose)
      rows = Tensor(rows->inputs[0]);
    std::vector<int> axes(rows.rank());
    std::iota(axes.begin(), axes.end(), 0);
    const Tensor sum = prim::reshape(prim::reduce(Op::Add, prim::apply(Op::Abs, {rows}), axes), {});
    const Tensor own =
        prim::mul(sum, prim::full_like(sum, 2 * static_cast<double>(term.indices.size())));
    bound = bound ? prim::add(bound, own) : own;
  }
  return prim::less(bound, prim::full_like(bound, INFINITY));
}

}  // namespace steppe::compile
