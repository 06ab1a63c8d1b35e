#include "compile/sparse/sparse_rows.h"

#include <algorithm>

#include "compile/rules.h"
#include "graph/prim.h"
#include "graph/unspecified.h"

namespace steppe::compile {
namespace {

using graph::is_zeros;
using graph::Op;

graph::Attributes unchecked_indexing(Op fold) {
  graph::Attributes attributes{.fold = fold, .wrap_negative = false};
  attributes.caller = graph::intern("take");
  attributes.in_range = true;
  return attributes;
}

Tensor gather_in_range(const Tensor& table, const Tensor& indices) {
  return graph::record(Op::Gather, {table, indices}, unchecked_indexing(Op::Identity));
}

Tensor scatter_in_range(Op fold, const Tensor& table, const Tensor& indices, const Tensor& rows) {
  return graph::record(Op::Scatter, {table, indices, rows}, unchecked_indexing(fold));
}

Tensor all_indices(const std::vector<Term>& terms, std::int64_t length) {
  Tensors parts;
  for (const Term& term : terms) {
    const Tensor indices = checked(term, length).indices;
    parts.push_back(prim::cast(prim::reshape(indices, {indices.size()}), DType::Int64));
  }
  return prim::concat(parts, 0);
}

Tensor all_rows(const std::vector<Term>& terms, Shape table) {
  Tensors parts;
  for (const Term& term : terms) {
    table[0] = term.indices.size();
    parts.push_back(prim::reshape(term.rows, table));
  }
  return prim::concat(parts, 0);
}

bool are_gradients(const std::vector<Term>& terms) {
  return std::ranges::all_of(terms, &Term::is_gradient);
}

// Whether the divisor has an optimizer's guard against zero, such as sqrt(x + epsilon).
bool is_guarded(const Tensor& divisor) {
  const Tensor& sum = divisor->op == Op::Sqrt ? divisor->inputs[0] : divisor;
  return (sum->op == Op::Add || sum->op == Op::Max) &&
         (graph::known_fill(sum->inputs[0]) > 0 || graph::known_fill(sum->inputs[1]) > 0);
}

// Whether the op gives zero in the rows where its operand number `zero` is zero. A gradient's other
// rows count as absent, so they stay zero whatever number scales them.
bool keeps_zero(const Tensor& node, int zero, const Tensor& other_rest, bool is_of_gradient) {
  const Op op = node->op;
  if (op == Op::MulAbsorbing || (zero == 0 && (op == Op::MulOrZero || op == Op::DivOrZero)))
    return true;
  if (!is_of_gradient || (!multiplies(op) && !(op == Op::Div && zero == 0))) return false;
  const Tensor& other = node->inputs[1 - zero];
  if (other_rest && other_rest.rank() == 0 && number_in(other)) return true;
  return op == Op::Div
             ? is_guarded(other)
             : other->op == Op::Div && number_in(other->inputs[0]) && is_guarded(other->inputs[1]);
}

}  // namespace

bool are_few(double indices, const TensorSpec& table) {
  // With fewer table rows for each index, a pass over the whole table is as quick. So it is for a
  // table whose pass takes less time than starting a few kernels.
  constexpr double kLeastRowsPerIndex = 4;
  constexpr std::int64_t kLeastElements = 4096;
  return indices > 0 && element_count(table.shape) >= kLeastElements &&
         indices * kLeastRowsPerIndex <= static_cast<double>(table.shape[0]);
}

bool RowSum::is_few_in(const TensorSpec& table, std::int64_t times) const {
  double indices = 0;
  for (const Term& term : terms) {
    if (term.scatter.batch != 0) return false;
    indices += static_cast<double>(term.indices.size());
  }
  return are_few(indices * static_cast<double>(times), table);
}

Term RowSum::as_one_term(const Shape& table) const {
  return {all_indices(terms, table[0]), all_rows(terms, table), unchecked_indexing(Op::Add),
          are_gradients(terms)};
}

Tensor RowSum::dense(const TensorSpec& table) const {
  // Only a single Scatter can update a variable in place.
  const bool joins = base && terms.size() > 1 && is_few_in(table);
  Tensor total = base ? base : prim::full(table, 0);
  for (const Term& term : joins ? std::vector{as_one_term(table.shape)} : terms)
    total = graph::record(Op::Scatter, {total, term.indices, term.rows}, term.scatter);
  return total;
}

Term checked(Term term, std::int64_t length) {
  if (term.scatter.in_range) return term;
  const prim::Indexing indexing{0, term.scatter.wrap_negative, *term.scatter.caller};
  return {prim::check_index(term.indices, length, 1, indexing), term.rows,
          unchecked_indexing(Op::Add), term.is_gradient};
}

void append(Tensors& values, const std::vector<Term>& terms) {
  for (const Term& term : terms) values.insert(values.end(), {term.indices, term.rows});
}

std::vector<Term> moved(std::vector<Term> terms, const Tensors& values, std::size_t& next) {
  for (Term& term : terms) {
    term.indices = values[next++];
    term.rows = values[next++];
  }
  return terms;
}

Lookup::Lookup(const std::vector<Term>& terms, std::int64_t length)
    : length(length), indices(all_indices(terms, length)), is_of_gradient(are_gradients(terms)) {
  // Only the entries that are written here are read.
  const Tensor positions =
      scatter_in_range(Op::Identity, graph::unspecified({DType::Int32, {length}}), indices,
                       prim::iota(DType::Int32, indices.size()));
  leaders = gather_in_range(positions, indices);
}

Shape Lookup::rows_of(const Shape& value) const {
  if (value[0] != length) return {indices.size(), element_count(value) / length};
  return graph::joined(Shape{indices.size()}, graph::part_of(value, 1));
}

Tensor Lookup::take(const Tensor& table) const { return gather_in_range(table, indices); }

Tensor Lookup::totals(const std::vector<Term>& terms, const Shape& table) const {
  const Tensor rows = all_rows(terms, table);
  return scatter_in_range(Op::Add, prim::full_like(rows, 0), leaders, rows);
}

Tensor Lookup::of_leaders(const Tensor& rows) const {
  Shape column(rows.rank(), 1);
  column[0] = leaders.size();
  const Tensor leads = prim::equal(leaders, prim::iota(DType::Int32, leaders.size()));
  return prim::select(prim::broadcast(prim::reshape(leads, column), rows.shape()), rows,
                      prim::full_like(rows, 0));
}

Term Lookup::term(const Tensor& rows) const {
  return {indices, rows, unchecked_indexing(Op::Add), is_of_gradient};
}

// The leader comes last, and so wins.
Tensor Lookup::put(const Tensor& table, const Tensor& rows) const {
  return scatter_in_range(Op::Identity, table, indices, rows);
}

Tensor number_in(const Tensor& value) {
  if (value->op != Op::Broadcast || value->inputs[0].size() != 1) return {};
  return graph::known_fill(value) ? refill(value, {}) : prim::reshape(value->inputs[0], {});
}

Tensor rest_of(const Tensor& node, const Tensors& rests, bool is_of_gradient) {
  const auto is_constant = [](const Tensor& rest) { return rest && rest->op == Op::Constant; };
  const auto is_zero = [&](int i) { return is_constant(rests[i]) && is_zeros(rests[i]); };
  if (std::ranges::all_of(rests, is_constant)) {
    const Tensor scalar = graph::record_like(node, rests);
    const Tensor folded = apply_rules(scalar);
    return is_constant(folded) ? folded : scalar;
  }
  if (rests.size() == 2) {
    for (const int i : {0, 1}) {
      if (is_zero(i) && keeps_zero(node, i, rests[1 - i], is_of_gradient)) return rests[i];
      if (is_zero(i) && (node->op == Op::Add || (node->op == Op::Sub && i == 1)))
        return rests[1 - i];
    }
  }
  if (node->op == Op::Select) {
    if (is_constant(rests[0])) return rests[is_zero(0) ? 2 : 1];
    if ((rests[1] && rests[2] && rests[1].is(rests[2])) || (is_zero(1) && is_zero(2)))
      return rests[1];
  }
  const bool is_uniform =
      std::ranges::all_of(rests, [](const Tensor& rest) { return rest && rest.rank() == 0; });
  return is_uniform ? graph::record_like(node, rests) : Tensor();
}

}  // namespace steppe::compile
