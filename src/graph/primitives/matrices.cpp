#include "graph/primitives/matrices.h"

#include <algorithm>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe {
namespace prim {

using graph::record;

LuParts::LuParts(const Tensor& packed) {
  const int last = packed.rank() - 1;
  const std::int64_t n = packed.shape()[last] - 2;
  const auto integers = [&](std::int64_t column) {
    return cast(
        reshape(slice_axis(packed, last, column, 1), graph::part_of(packed.shape(), 0, last)),
        DType::Int64);
  };
  factors = slice_axis(packed, last, 0, n);
  pivots = slice_axis(integers(n), last - 1, 0, std::min(packed.shape()[last - 1], n));
  order = integers(n + 1);
}

SpectrumParts::SpectrumParts(const Tensor& packed, std::int64_t rows) {
  const int axis = packed.rank() - 2;
  values = slice_axis(packed, axis, 0, 1);
  left = slice_axis(packed, axis, 1, rows);
  right = slice_axis(packed, axis, 1 + rows, packed.shape()[axis] - 1 - rows);
}

namespace {

SpectrumParts spectrum(Op op, const Tensor& a) {
  const Tensor packed = record(op, {a});
  return {packed, a.shape()[a.rank() - 2]};
}

}  // namespace

Tensor cholesky(const Tensor& a) { return record(Op::Cholesky, {a}); }
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool lower) {
  return record(lower ? Op::SolveLower : Op::SolveUpper, {a, b});
}
Tensor solve(const Tensor& a, const Tensor& b) { return record(Op::Solve, {a, b}); }
LuParts lu(const Tensor& a) { return LuParts(record(Op::Lu, {a})); }
SpectrumParts eigh(const Tensor& a) { return spectrum(Op::Eigh, a); }
SpectrumParts eig(const Tensor& a) { return spectrum(Op::Eig, a); }
SpectrumParts svd(const Tensor& a) { return spectrum(Op::Svd, a); }

}  // namespace prim

namespace graph {
namespace {

bool is_solver(Op op) { return op >= Op::SolveLower && op <= Op::Solve; }

void check_matrices(const Node& node) {
  const std::string_view name = primitive(node.op).name;
  const std::size_t count = is_solver(node.op) ? 2 : 1;
  if (node.inputs.size() != count) throw ValueError(message(name, ": takes ", count, " operands"));
  const TensorSpec& a = node.inputs.front().spec();
  const TensorSpec& b = node.inputs.back().spec();
  const bool takes_dtype = a.dtype == DType::Float64;
  if (!takes_dtype || b.dtype != a.dtype) {
    throw DTypeError(message(name, ": does not take ", takes_dtype ? b.dtype : a.dtype));
  }
  const std::size_t rank = a.shape.size();
  const auto fits = [&] {
    return node.op == Op::Lu || node.op == Op::Svd || a.shape[rank - 2] == a.shape[rank - 1];
  };
  if (rank < 2 || b.shape.size() != rank || !fits() ||
      !std::equal(a.shape.begin(), a.shape.end() - 1, b.shape.begin())) {
    throw ShapeError(message(name, ": does not take shape ", a.shape,
                             count == 2 ? message(" with ", b.shape) : ""));
  }
}

TensorSpec matrix_spec(const Node& node) {
  check_matrices(node);
  TensorSpec spec = node.inputs.back().spec();
  std::int64_t& rows = spec.shape.end()[-2];
  std::int64_t& columns = spec.shape.back();
  if (node.op == Op::Lu) columns += 2;
  if (node.op == Op::Eigh || node.op == Op::Eig) rows += 1;
  if (node.op == Op::Svd) {
    const std::int64_t values = std::min(rows, columns);
    rows += 1 + columns;
    columns = values;
  }
  return spec;
}

numerics::Kernel kernel_of(const Node& node) {
  switch (node.op) {
    case Op::Cholesky: return numerics::cholesky;
    case Op::SolveLower: return numerics::solve_lower;
    case Op::SolveUpper: return numerics::solve_upper;
    case Op::Solve: return numerics::solve;
    case Op::Lu: return numerics::lu;
    case Op::Eigh: return numerics::eigh;
    case Op::Eig: return numerics::eig;
    default: return numerics::svd;
  }
}

// A rough estimate from the count of operations: a start-up cost, 4 multiply-adds a cycle, and 20
// times as much for the iterative methods. It only decides how work is divided.
double matrix_cycles(const Node& node) {
  const auto rows = static_cast<double>(node.inputs[0].shape().end()[-2]);
  const auto columns = static_cast<double>(node.inputs[0].shape().back());
  const bool substitutes = node.op == Op::SolveLower || node.op == Op::SolveUpper;
  const double passes =
      substitutes ? static_cast<double>(node.spec.shape.back()) : std::min(rows, columns);
  const bool iterates = node.op >= Op::Eigh && node.op <= Op::Svd;
  return (50 + rows * columns * passes / 4) * (iterates ? 20 : 1);
}

Cost matrix_cost(const Node& node) {
  const Shape& shape = node.inputs[0].shape();
  return {.elements =
              static_cast<double>(product_of(shape, 0, shape.size() - 2)) * matrix_cycles(node)};
}

void matrix_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const Array& a = inputs.front();
  const Array& b = inputs.back();
  const MatrixBatch batch(node, {Layout::c_order(a.spec.shape), Layout::c_order(b.spec.shape)});
  const Array scratch = Array::uninitialised({DType::UInt8, {batch.scratch_bytes()}});
  batch.run(0, batch.count(), a.data(), b.data(), out.data(), scratch.data());
}

std::vector<Split> matrix_splits(const Node& node) {
  const int rank = static_cast<int>(node.spec.shape.size());
  return aligned_splits(node, {rank - 2, rank - 1});
}

}  // namespace

MatrixBatch::MatrixBatch(const Node& node, const std::vector<Layout>& operands)
    : kernel_(kernel_of(node)),
      a_(operands.front()),
      b_(operands.back()),
      element_bytes_(size_of(node.spec.dtype)),
      cycles_each_(matrix_cycles(node)) {
  const Shape& shape = node.spec.shape;
  const std::size_t rank = shape.size();
  result_bytes_ = product_of(shape, rank - 2, rank) * element_bytes_;
  count_ = result_bytes_ == 0 ? 0 : product_of(shape, 0, rank - 2);
  if (is_solver(node.op)) {
    scratch_bytes_ = product_of(a_.shape, rank - 2, rank) * element_bytes_ + result_bytes_;
  }
}

void MatrixBatch::run(std::int64_t first, std::int64_t end, const std::byte* a, const std::byte* b,
                      std::byte* out, std::byte* scratch) const {
  const std::size_t row_axis = a_.shape.size() - 2;
  const auto matrix = [&](const Layout& layout, const std::byte* start, std::int64_t position) {
    for (std::size_t axis = row_axis; axis-- > 0 && position > 0; position /= layout.shape[axis]) {
      start += position % layout.shape[axis] * layout.strides[axis] * element_bytes_;
    }
    return numerics::Matrix{start, layout.shape[row_axis], layout.shape.back(),
                            layout.strides[row_axis], layout.strides.back()};
  };
  for (std::int64_t i = first; i < end; ++i) {
    kernel_({matrix(a_, a, i), matrix(b_, b, i), out + i * result_bytes_,
             reinterpret_cast<double*>(scratch)});
  }
}

void define_matrices(PrimitiveTable& table) {
  const auto enter = [&](Op op, std::string_view name, Tensor (*gradient)(const Backward&)) {
    const int operands = is_solver(op) ? 2 : 1;
    table[op] = {name,          matrix_spec,         matrix_reference, gradient,
                 matrix_splits, vectorize_by_fields, {1, operands},    matrix_cost};
  };
  enter(Op::Cholesky, "cholesky", cholesky_gradient);
  enter(Op::SolveLower, "solve_lower", solve_lower_gradient);
  enter(Op::SolveUpper, "solve_upper", solve_upper_gradient);
  enter(Op::Solve, "solve", solve_gradient);
  enter(Op::Lu, "lu", lu_gradient);
  enter(Op::Eigh, "eigh", eigh_gradient);
  enter(Op::Eig, "eig", eig_gradient);
  enter(Op::Svd, "svd", svd_gradient);
}

}  // namespace graph
}  // namespace steppe
