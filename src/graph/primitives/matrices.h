// The primitives that work on whole matrices: the last two axes. The axes before those are a batch,
// the same in all operands. They take float64 only.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/node.h"
#include "graph/numerics/matrices.h"
#include "graph/primitives/views.h"

namespace steppe::prim {

// The lower factor of the symmetric part of `a`. All NaN if that is not positive definite.
Tensor cholesky(const Tensor& a);
// The x with a x = b, for (n, n) and (n, k). The first reads only one triangle of `a`.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool lower);
Tensor solve(const Tensor& a, const Tensor& b);

// Each factorisation is one node whose result packs all its parts into one matrix. The structs
// below slice the parts out.

// The node gives (m, n + 2) for (m, n): the factors, the pivots and the row order.
struct LuParts {
  explicit LuParts(const Tensor& packed);

  // U, and below the diagonal L, whose own diagonal is 1.
  Tensor factors;
  // Of int64. Row i was exchanged with row pivots[i], and row i of L U is row order[i] of `a`.
  Tensor pivots;
  Tensor order;
};
LuParts lu(const Tensor& a);
// What the gradient of `lu` divides by where a pivot is 0.
inline constexpr double kTinyPivot = 0x1p-200;

// The node gives (1 + m + n, k): a row of values, and below them their vectors. Each left vector
// has length 1, and its largest element is positive. All is NaN if an element of `a` is not finite.
struct SpectrumParts {
  SpectrumParts(const Tensor& packed, std::int64_t rows);

  // (1, k), (m, k), and (n, k) for singular values or else (0, k).
  Tensor values;
  Tensor left;
  Tensor right;
};
// The eigenvalues of the symmetric part of `a`, in ascending order.
SpectrumParts eigh(const Tensor& a);
// The real eigenvalues in ascending order, and then NaN for each complex one.
SpectrumParts eig(const Tensor& a);
// The min(m, n) singular values, in descending order.
SpectrumParts svd(const Tensor& a);

}  // namespace steppe::prim

namespace steppe::graph {

struct Backward;
Tensor cholesky_gradient(const Backward& b);
Tensor solve_gradient(const Backward& b);
Tensor solve_lower_gradient(const Backward& b);
Tensor solve_upper_gradient(const Backward& b);
Tensor lu_gradient(const Backward& b);
Tensor eigh_gradient(const Backward& b);
Tensor eig_gradient(const Backward& b);
Tensor svd_gradient(const Backward& b);

// Runs a node's kernel on some of its matrices, wherever its operands lie.
class MatrixBatch {
 public:
  MatrixBatch(const Node& node, const std::vector<Layout>& operands);

  std::int64_t count() const { return count_; }
  std::int64_t scratch_bytes() const { return scratch_bytes_; }
  // A rough estimate of the cycles for one matrix.
  double cycles_each() const { return cycles_each_; }

  // `a` and `b` are the operands' first elements, and `out` that of the result, in C order.
  void run(std::int64_t first, std::int64_t end, const std::byte* a, const std::byte* b,
           std::byte* out, std::byte* scratch) const;

 private:
  numerics::Kernel kernel_;
  Layout a_, b_;
  std::int64_t element_bytes_, result_bytes_, count_;
  std::int64_t scratch_bytes_ = 0;
  double cycles_each_;
};

}  // namespace steppe::graph
