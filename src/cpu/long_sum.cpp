#include "cpu/long_sum.h"

#include <algorithm>

#include "cpu/steps/matrix_product.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/indexing.h"

namespace steppe::cpu {
namespace {

using graph::Op;

std::int64_t additions_in_a_round(const graph::Node& loop, std::size_t index);

std::int64_t additions_of_product(const Tensor& dot) {
  const graph::DotAxes axes(*dot.node());
  return std::min(axes.m, axes.n) == 1 ? axes.k : 1 + axes.k / kDepthBlock;
}

// In the worst case all updates have the same index. But a spill visits the whole table, so a large
// table is allowed more additions between spills.
std::int64_t additions_of_scatter(const Tensor& scatter) {
  constexpr std::int64_t kRowsPerWait = 1024, kLongestWait = 16;
  const graph::IndexedRows rows(*scatter.node());
  return 1 + rows.count / std::clamp<std::int64_t>(rows.length / kRowsPerWait, 1, kLongestWait);
}

// An inner loop adds straight into the outer loop's sum, unless it has a LongSum of its own.
std::int64_t additions_of_loop(const graph::Node& loop, std::size_t index) {
  const graph::Attributes& a = loop.attributes;
  const bool has_steps = loop.op == Op::Scan || loop.op == Op::While;
  const bool is_sum = loop.op == Op::RowBlocks ? a.blocks.split.results[index] < 0
                                               : has_steps && index >= a.scan.first_sum();
  if (!is_sum || (has_steps && LongSum::is_needed(loop, index, a.scan.length))) return 1;
  const std::int64_t rounds = has_steps ? a.scan.length : a.blocks.blocks;
  return std::min(rounds, kMostAdditions) * additions_in_a_round(loop, index);
}

// About how many additions an element of a sum takes when `term` is added into it.
std::int64_t additions_of(const Tensor& term) {
  constexpr std::int64_t kTermsOfAFold = 32;
  switch (term->op) {
    case Op::Reshape:
    case Op::Transpose: return additions_of(term->inputs[0]);
    case Op::Concat: {
      std::int64_t most = 1;
      for (const Tensor& part : term->inputs) most = std::max(most, additions_of(part));
      return most;
    }
    case Op::Dot: return additions_of_product(term);
    case Op::Scatter: return additions_of_scatter(term);
    case Op::SumProducts:
      return 1 + term->inputs[0].size() / std::max<std::int64_t>(term.size(), 1) / kTermsOfAFold;
    case Op::Result: return additions_of_loop(*term->inputs[0].node(), term->attributes.index);
    default: return 1;
  }
}

std::int64_t additions_in_a_round(const graph::Node& loop, std::size_t index) {
  return std::clamp<std::int64_t>(additions_of(loop.attributes.bodies[0]->results[index]), 1,
                                  kMostAdditions);
}

// A Scatter that adds straight into a sum of row blocks limits its own rounding with BusyRows,
// which needs no pass over the table.
std::int64_t additions_to_spill(const graph::Node& loop, std::size_t index) {
  const Tensor& term = loop.attributes.bodies[0]->results[index];
  return loop.op == Op::RowBlocks && term->op == Op::Scatter ? 1
                                                             : additions_in_a_round(loop, index);
}

}  // namespace

bool LongSum::is_needed(const graph::Node& loop, std::size_t index, std::int64_t rounds) {
  return loop.results[index].dtype == DType::Float32 &&
         rounds > kMostAdditions / additions_to_spill(loop, index);
}

LongSum::LongSum(Builder& builder, const graph::Node& loop, std::size_t index, const Place& running)
    : elements_(element_count(running.shape())),
      running_(builder.use(running, 0)),
      totals_(builder.use(builder.allocate_for_loop({DType::Float64, running.shape()}), 0)) {
  constexpr std::int64_t kFewElements = 4096;
  const std::int64_t additions = elements_ <= kFewElements ? kAdditionsPerSpill : kMostAdditions;
  period_ = std::max<std::int64_t>(additions / additions_to_spill(loop, index), 1);
}

}  // namespace steppe::cpu
