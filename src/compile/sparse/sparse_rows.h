// The two forms of a table that differs from something simple only in a few rows, as the gradient
// of a lookup does. Linear ops keep the first. Others need each row's total, which the second has.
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

// Whether so many indices along the first axis are that few.
bool are_few(double indices, const TensorSpec& table);

// The term with indices that have been checked, so that nothing made from it can fail.
Term checked(Term term, std::int64_t length);

// Terms cross a body's boundary as their indices and rows. These list them,
void append(Tensors& values, const std::vector<Term>& terms);
// and give the same terms on the other side, where they start at `next`.
std::vector<Term> moved(std::vector<Term> terms, const Tensors& values, std::size_t& next);

// The indices of some terms, checked and in one vector. The last of equal ones leads them.
struct Lookup {
  Lookup(const std::vector<Term>& terms, std::int64_t length);

  // The shape of the rows of a value with the table's elements, even if its axes are others.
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

// A table's values at a lookup.
struct RowPatch {
  std::shared_ptr<const Lookup> lookup;
  // A leader has the value of its row, and any other index what the row would have if it had not
  // been looked up. Element-wise ops keep that so.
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
