// Whether a table's gradient is finite, as loss scaling asks at every step. Rows with one index may
// overflow as they are added up, so the answer needs their totals, unless a bound rules that out.
#pragma once

#include <optional>

#include "compile/sparse/sparse_rows.h"

namespace steppe::compile {

// A value of booleans that are all `if_finite` where all of `table` is finite.
struct FiniteTest {
  Tensor table;
  bool if_finite;
};

// For isfinite, isinf and isnan, and what logic and reshaping make of them.
std::optional<FiniteTest> finite_test_in(const Tensor& flags);

// A scalar that is true only if every total of the terms is finite.
Tensor cannot_overflow(const std::vector<Term>& terms);

}  // namespace steppe::compile
