// Folds, products and solvers on elements. All operands and results are in C order.
#pragma once

#include "cpu/unrolled/elements.h"
#include "graph/primitives/dot.h"

namespace steppe::cpu::unrolled {

// Folds pairwise, which gives the shortest chain of dependent instructions.
Elements fold(Lanes& lanes, graph::Op op, TensorSpec spec, Elements x,
              const std::vector<int>& axes);
// Whether a product has so few results that its vectors had better run along the depth.
bool is_deep(const Lanes& lanes, DType dtype, const graph::DotAxes& axes);
// `term` has the meaning of a Dot's `fold`.
Elements product(Lanes& lanes, DType dtype, const graph::DotAxes& axes, graph::Op term,
                 const Elements& a, const Elements& b);

// These take one float64 matrix with n rows. They round as the reference kernels do, so that the
// same matrices are singular.
Elements cholesky(Lanes& lanes, std::int64_t n, const Elements& a);
// `op` is Solve, SolveLower or SolveUpper.
Elements solve(Lanes& lanes, graph::Op op, std::int64_t n, const Elements& a, const Elements& b);

}  // namespace steppe::cpu::unrolled
