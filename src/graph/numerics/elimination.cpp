// Cholesky and LU factors, and the solvers.
#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "graph/numerics/matrices.h"

namespace steppe::graph::numerics {
namespace {

using Eigen::Dynamic;
using Eigen::Index;
using Stride = Eigen::OuterStride<>;
using RowMajor = Eigen::Matrix<double, Dynamic, Dynamic, Eigen::RowMajor>;
using Rows = Eigen::Map<RowMajor, 0, Stride>;

// Up to this many columns, plain loops are faster than Eigen's blocked ones are to start.
constexpr Index kNarrow = 16;

Rows rows_at(void* data, Index rows, Index columns, Index stride) {
  return {static_cast<double*>(data), rows, columns, Stride(stride)};
}

Rows part(Rows& m, Index row, Index column, Index rows, Index columns) {
  return rows_at(m.data() + row * m.outerStride() + column, rows, columns, m.outerStride());
}

Rows copied(const Matrix& from, void* to, Index stride) {
  Rows copy = rows_at(to, from.rows, from.columns, stride);
  for (Index i = 0; i < from.rows; ++i) {
    for (Index j = 0; j < from.columns; ++j) copy(i, j) = from.at(i, j);
  }
  return copy;
}

template <int kTriangle>
void substitute_plainly(const Matrix& a, Rows& x) {
  const Index n = a.rows;
  for (Index count = 0; count < n; ++count) {
    const Index j = kTriangle == Eigen::Lower ? count : n - 1 - count;
    const Index first = kTriangle == Eigen::Lower ? j + 1 : 0;
    for (Index column = 0; column < x.cols(); ++column) {
      const double known = x(j, column) /= a.at(j, j);
      for (Index i = first; i < first + n - 1 - count; ++i) x(i, column) -= a.at(i, j) * known;
    }
  }
}

template <int kTriangle, class Order>
void substitute_vector(const Matrix& a, Index stride, double* x) {
  const Eigen::Map<const Order, 0, Stride> matrix(static_cast<const double*>(a.data), a.rows,
                                                  a.rows, Stride(stride));
  matrix.template triangularView<kTriangle>().solveInPlace(Eigen::Map<Eigen::VectorXd>(x, a.rows));
}

template <int kTriangle>
void substitute(const Matrix& a, Rows x, double* scratch) {
  const Index n = a.rows;
  if (n * x.cols() <= 4 * kNarrow && n <= kNarrow) {
    substitute_plainly<kTriangle>(a, x);
  } else if (x.cols() == 1 && a.column_stride == 1 && a.row_stride >= n) {
    substitute_vector<kTriangle, RowMajor>(a, a.row_stride, x.data());
  } else if (x.cols() == 1 && a.row_stride == 1 && a.column_stride >= n) {
    substitute_vector<kTriangle, Eigen::MatrixXd>(a, a.column_stride, x.data());
  } else {
    const bool is_in_order = a.column_stride == 1 && a.row_stride >= n;
    const Rows matrix = is_in_order ? rows_at(const_cast<void*>(a.data), n, n, a.row_stride)
                                    : copied(a, scratch, n);
    matrix.triangularView<kTriangle>().solveInPlace(x);
  }
}

// Applies the elimination of columns [first, middle) to columns [middle, last).
void catch_up(Rows& m, Index first, Index middle, Index last) {
  const Index done = middle - first;
  const Index below = m.rows() - middle;
  const Rows factor = part(m, first, first, done, done);
  Rows top = part(m, first, middle, done, last - middle);
  factor.triangularView<Eigen::UnitLower>().solveInPlace(top);
  part(m, middle, middle, below, last - middle).noalias() -=
      part(m, middle, first, below, done) * top;
}

// Gaussian elimination with row exchanges, of the columns [first, last). It also updates the later
// columns up to `end`. `pivots`, unless null, gets the row that each row was exchanged with, at the
// matrix's stride.
void eliminate(Rows& m, Index first, Index last, Index end, double* pivots) {
  if (last - first > kNarrow) {
    const Index middle = (first + last) / 2;
    eliminate(m, first, middle, last, pivots);
    eliminate(m, middle, last, last, pivots);
    if (last < end) catch_up(m, first, last, end);
    return;
  }
  const Index reach = end - first <= 2 * kNarrow ? end : last;
  for (Index k = first; k < last; ++k) {
    Index pivot = k;
    for (Index i = k + 1; i < m.rows(); ++i) {
      if (std::abs(m(i, k)) > std::abs(m(pivot, k))) pivot = i;
    }
    if (pivots != nullptr) pivots[k * m.outerStride()] = static_cast<double>(pivot);
    if (pivot != k) std::swap_ranges(&m(k, 0), &m(k, 0) + m.cols(), &m(pivot, 0));
    if (m(k, k) == 0) continue;
    for (Index i = k + 1; i < m.rows(); ++i) {
      const double multiple = m(i, k) /= m(k, k);
      for (Index j = k + 1; j < reach; ++j) m(i, j) -= multiple * m(k, j);
    }
  }
  if (reach < end && first < last) catch_up(m, first, last, end);
}

bool cholesky_plainly(Rows& m) {
  for (Index j = 0; j < m.rows(); ++j) {
    for (Index i = j; i < m.rows(); ++i) {
      double rest = m(i, j);
      for (Index k = 0; k < j; ++k) rest -= m(i, k) * m(j, k);
      if (i == j && !(rest > 0)) return false;
      m(i, j) = i == j ? std::sqrt(rest) : rest / m(j, j);
    }
  }
  return true;
}

}  // namespace

void cholesky(const Task& task) {
  const Index n = task.a.rows;
  Rows factor = rows_at(task.out, n, n, n);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j <= i; ++j) factor(i, j) = task.a.at(i, j) / 2 + task.a.at(j, i) / 2;
    std::fill_n(&factor(i, i) + 1, n - 1 - i, 0.0);
  }
  const bool is_definite = n <= 2 * kNarrow
                               ? cholesky_plainly(factor)
                               : Eigen::LLT<Eigen::Ref<RowMajor>>(factor).info() == Eigen::Success;
  if (!is_definite || std::isnan(factor(n - 1, n - 1))) {
    factor.fill(std::numeric_limits<double>::quiet_NaN());
  }
}

void solve_lower(const Task& task) {
  substitute<Eigen::Lower>(task.a, copied(task.b, task.out, task.b.columns), task.scratch);
}

void solve_upper(const Task& task) {
  substitute<Eigen::Upper>(task.a, copied(task.b, task.out, task.b.columns), task.scratch);
}

void solve(const Task& task) {
  const Index n = task.a.rows;
  const Index sides = task.b.columns;
  const Index width = n + sides;
  copied(task.a, task.scratch, width);
  copied(task.b, task.scratch + n, width);
  Rows both = rows_at(task.scratch, n, width, width);
  eliminate(both, 0, n, width, nullptr);
  substitute<Eigen::Upper>({task.scratch, n, n, width, 1},
                           copied({task.scratch + n, n, sides, width, 1}, task.out, sides),
                           nullptr);
}

void lu(const Task& task) {
  const Index n = task.a.columns;
  Rows factors = copied(task.a, task.out, n + 2);
  Rows packed = rows_at(task.out, task.a.rows, n + 2, n + 2);
  for (Index i = 0; i < packed.rows(); ++i)
    packed(i, n) = packed(i, n + 1) = static_cast<double>(i);
  eliminate(factors, 0, std::min(factors.rows(), n), n, &packed(0, n));
  for (Index i = 0; i < packed.rows(); ++i) {
    std::swap(packed(i, n + 1), packed(static_cast<Index>(packed(i, n)), n + 1));
  }
}

}  // namespace steppe::graph::numerics
