// Two ways to describe a table that differs from a simple one in only a few rows, as the gradient
// of a lookup does. Linear ops keep a RowSum a RowSum. Other ops need each row's total, which a
// RowPatch has.
#pragma once

#include <memory>
#include <vector>

#include "graph/traverse.h"

namespace steppe::compile {

// The operands of a Scatter that adds.
struct Term {
  Tensor indices;
  Tensor rows;
  graph::Attributes scatter;
  // Only a gradient's other rows count as absent, and so stay zero if a divisor there is NaN.
  bool is_gradient = false;
};

// Rows added to a table. Indices may repeat.
struct RowSum {
  // Empty for zeros.
  Tensor base;
  std::vector<Term> terms;

  // Whether `times` as many rows are so few that work on them beats a pass over the table.
  bool is_few_in(const TensorSpec& table, std::int64_t times = 1) const;
  // Only for terms without batch axes.
  Term as_one_term(const Shape& table) const;
  Tensor dense(const TensorSpec& table) const;
};

// Whether so many indices along the first axis are few enough that work on their rows beats a pass
// over the table.
bool are_few(double indices, const TensorSpec& table);

// The term with indices that have been checked, so that nothing made from it can fail.
Term checked(Term term, std::int64_t length);

// Terms cross a body's boundary as their indices and rows. This appends those to `values`.
void append(Tensors& values, const std::vector<Term>& terms);
// The same terms on the other side of the boundary, where their values start at `next`, which is
// advanced.
std::vector<Term> moved(std::vector<Term> terms, const Tensors& values, std::size_t& next);

// The indices of some terms, checked and in one vector. Among equal indices, the last one is their
// *leader*.
struct Lookup {
  Lookup(const std::vector<Term>& terms, std::int64_t length);

  // The shape of the looked-up rows of a value that is the table or a reshape of it.
  Shape rows_of(const Shape& value) const;
  Tensor take(const Tensor& table) const;
  // The terms' sum for each leader, and zeros for the rest.
  Tensor totals(const std::vector<Term>& terms, const Shape& table) const;
  // The leaders' own rows, and zeros for the rest.
  Tensor of_leaders(const Tensor& rows) const;
  Term term(const Tensor& rows) const;
  Tensor put(const Tensor& table, const Tensor& rows) const;

  std::int64_t length;
  Tensor indices;
  // For each index, the position of its leader.
  Tensor leaders;
  bool is_of_gradient;
};

// A table, as its rows at the indices of a lookup and its rest.
struct RowPatch {
  std::shared_ptr<const Lookup> lookup;
  // One row for each index. A leader has the table's row. Any other index has what that row would
  // hold if it had not been looked up. Element-wise ops preserve this.
  Tensor rows;
  // The rows that were not looked up: a scalar for all, a table that has them, or empty if unknown.
  Tensor rest;

  bool has_uniform_rest() const { return rest && rest.rank() == 0; }
};

// The scalar that fills `value`, if it is the broadcast of one.
Tensor number_in(const Tensor& value);

// The rest of an element-wise node, from those of its operands.
Tensor rest_of(const Tensor& node, const Tensors& rests, bool is_of_gradient);

}  // namespace steppe::compile
