// Eigenvalues and singular values, with their vectors.
#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "graph/numerics/matrices.h"

namespace steppe::graph::numerics {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

MatrixXd loaded(const Matrix& a) {
  MatrixXd copy(a.rows, a.columns);
  for (Index j = 0; j < a.columns; ++j) {
    for (Index i = 0; i < a.rows; ++i) copy(i, j) = a.at(i, j);
  }
  return copy;
}

// Whether Q' Q maps one irregular vector to itself. That costs far less than forming Q' Q.
bool seems_orthonormal(const MatrixXd& q) {
  const auto probe = [](Index j) { return 2 + std::sin(static_cast<double>(j)); };
  std::vector<double> image(q.rows());
  for (Index j = 0; j < q.cols(); ++j) {
    const double weight = probe(j);
    for (Index i = 0; i < q.rows(); ++i) image[i] += q(i, j) * weight;
  }
  for (Index j = 0; j < q.cols(); ++j) {
    const double back = std::inner_product(image.begin(), image.end(), &q(0, j), 0.0);
    if (!(std::abs(back - probe(j)) < 1e-10)) return false;
  }
  return true;
}

// The result, with one column for each value: the value, and below it its vectors. It starts as
// NaN, and stays so where an iteration fails.
class Spectrum {
 public:
  Spectrum(void* out, Index values, Index vector_elements)
      : out_(static_cast<double*>(out)), values_(values) {
    std::fill_n(out_, values * (1 + vector_elements), kNan);
  }

  // Scales the vectors so that the first has length 1, and its largest element is positive.
  void put(Index column, double value, const double* first, Index first_size,
           const double* second = nullptr, Index second_size = 0) const {
    const double* largest = std::max_element(
        first, first + first_size, [](double x, double y) { return std::abs(x) < std::abs(y); });
    const double length = std::sqrt(std::inner_product(first, first + first_size, first, 0.0));
    const double scale = std::copysign(1 / length, *largest);
    double* to = out_ + column;
    *to = value;
    for (Index i = 0; i < first_size; ++i) *(to += values_) = first[i] * scale;
    for (Index i = 0; i < second_size; ++i) *(to += values_) = second[i] * scale;
  }

 private:
  double* out_;
  Index values_;
};

}  // namespace

void eigh(const Task& task) {
  const Index n = task.a.rows;
  const Spectrum spectrum(task.out, n, n);
  MatrixXd a = loaded(task.a);
  for (Index j = 0; j < n; ++j) {
    for (Index i = j + 1; i < n; ++i) a(i, j) = a(i, j) / 2 + a(j, i) / 2;
  }
  if (!a.allFinite()) return;
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(a);
  if (solver.info() != Eigen::Success) return;
  for (Index j = 0; j < n; ++j) {
    spectrum.put(j, solver.eigenvalues()[j], &solver.eigenvectors()(0, j), n);
  }
}

void eig(const Task& task) {
  const Index n = task.a.rows;
  const MatrixXd a = loaded(task.a);
  if (a == a.transpose()) return eigh(task);
  const Spectrum spectrum(task.out, n, n);
  if (!a.allFinite()) return;
  const Eigen::EigenSolver<MatrixXd> solver(a);
  if (solver.info() != Eigen::Success) return;
  // Rounding can turn a repeated value into a complex pair, whose real vectors then serve.
  const double rounding = 8 * static_cast<double>(n) * kEpsilon * a.cwiseAbs().maxCoeff();
  std::vector<std::pair<double, Index>> real;
  for (Index j = 0; j < n; ++j) {
    const std::complex<double> value = solver.eigenvalues()[j];
    if (std::abs(value.imag()) <= rounding) real.emplace_back(value.real(), j);
  }
  std::sort(real.begin(), real.end());
  for (Index j = 0; j < std::ssize(real); ++j) {
    spectrum.put(j, real[j].first, &solver.pseudoEigenvectors()(0, real[j].second), n);
  }
}

void svd(const Task& task) {
  const Index m = task.a.rows;
  const Index n = task.a.columns;
  const Spectrum spectrum(task.out, std::min(m, n), m + n);
  const MatrixXd a = loaded(task.a);
  if (!a.allFinite()) return;
  constexpr unsigned kThin = Eigen::ComputeThinU | Eigen::ComputeThinV;
  Eigen::BDCSVD<MatrixXd> solver(a, kThin);
  // Dividing and conquering loses orthogonality where squares underflow. Jacobi's method, which the
  // solver takes below its switch size, is slower but never does.
  if (solver.info() != Eigen::Success || !seems_orthonormal(solver.matrixU()) ||
      !seems_orthonormal(solver.matrixV())) {
    solver.setSwitchSize(std::numeric_limits<int>::max());
    solver.compute(a, kThin);
  }
  if (solver.info() != Eigen::Success) return;
  for (Index j = 0; j < std::min(m, n); ++j) {
    spectrum.put(j, solver.singularValues()[j], &solver.matrixU()(0, j), m, &solver.matrixV()(0, j),
                 n);
  }
}

}  // namespace steppe::graph::numerics
