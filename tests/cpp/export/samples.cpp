#include "samples.h"

#include "export/op_codes.h"
#include "graph/prim.h"
#include "graph/primitives/elementwise_definition.h"
#include "graph/primitives/fourier.h"
#include "graph/primitives/matrices.h"
#include "graph/primitives/windows.h"
#include "steppe/steppe.h"

namespace steppe::testing {
namespace {

using graph::Op;

std::int64_t rows_of(const Tensor& x) { return x.shape()[0]; }

Tensor elementwise(Op op, const Tensor& x) {
  if (op == Op::Select) return prim::select(less(x, 0.5), x, -x);
  const bool takes_words = op == Op::Not || op >= Op::And;
  const Tensor first = takes_words ? astype(x * 9, DType::UInt32) : x;
  if (op == Op::Polygamma) return prim::apply(op, {prim::full_like(x, 1), x + 1});
  Tensors operands(graph::elementwise::arity(op), flip(first, 1));
  operands[0] = first;
  return prim::apply(op, operands);
}

Tensors views_and_joins(const Tensors& xs) {
  const Tensor cube = prim::reshape(xs[0], {rows_of(xs[0]), 2, 2});
  const Tensor wide = prim::pad(xs[0], {0, 1}, {1, 2}, {rows_of(xs[0]), 9});
  return {prim::concat({prim::transpose(cube, {0, 2, 1}), stop_gradient(cube)}, 1),
          wide + prim::iota(DType::Float32, 9), prim::bitcast(xs[0], DType::Int32),
          astype(xs[0], DType::BFloat16) * 2};
}

Tensors sliding_windows(const Tensors& xs) {
  const graph::Sliding pairs{1, {2}, {1}, {2}};
  const Tensor x = prim::reshape(xs[0], {rows_of(xs[0]), 4, 1});
  const Tensor picked = prim::pick_at_max(x, x * 2, pairs);
  return {prim::add_windows(prim::windows(x, pairs), pairs, x.shape()),
          prim::add_at_max(x, picked, pairs)};
}

Tensors lanes_and_indices(const Tensors& xs) {
  const Tensor& x = xs[0];
  const Tensor order = prim::arg_sort(x, 1);
  return {prim::reduce(Op::Max, x, {1}), prim::arg_max(x, 1, /*smallest=*/true), prim::cumsum(x, 1),
          prim::gather(x, order, {.batch = 1}), prim::scatter(Op::Mul, x, order, x, {.batch = 1})};
}

// Only what does not depend on the signs of vectors.
Tensors whole_matrices(const Tensors& xs) {
  const Tensor m = prim::reshape(astype(xs[0], DType::Float64), {rows_of(xs[0]), 2, 2});
  const Tensor a = prim::dot(m, prim::transpose(m, {0, 2, 1}), 1, 1) + eye(2);
  const Tensor line = prim::reshape(xs[0], {rows_of(xs[0]), 1, 4});
  return {prim::cholesky(a),
          prim::solve_triangular(a, m, true),
          prim::solve_triangular(a, m, false),
          prim::solve(a, m),
          prim::lu(a).factors,
          prim::eigh(a).values,
          sum(prim::eig(a).values, -1),
          prim::svd(a).values,
          prim::fft(line, line * 2),
          prim::rfft(line),
          prim::rfft_transposed(line, line * 2, 2 * line.shape().back() - 1)};
}

// A zero that is not known beforehand, so that a loop which counts from it stays a While.
Tensor first_count() { return astype(sum(zeros({2})), DType::Int32); }

Tensors loops_and_branches(const Tensors& xs) {
  const Tensor& x = xs[0];
  const auto step = [&](const Tensors& carry, const Tensors& column) {
    const Tensor next = tanh(carry[0] + column[0]);
    return ScanResult{{next}, {next * 2}};
  };
  const ScanResult scanned =
      scan(step, {zeros({rows_of(x)}, DType::Float32)}, {transpose(x)}, {.reverse = true});
  const auto halve = [&](const Tensors& carry) {
    const Tensors next = cond(
        equal(carry[0], 1), [&] { return Tensors{carry[1] / 2}; },
        [&] { return Tensors{carry[1] + x}; });
    return Tensors{carry[0] + 1, next[0]};
  };
  const auto unfinished = [](const Tensors& carry) { return less(carry[0], 3); };
  return {scanned.carry[0], transpose(scanned.ys[0]),
          while_loop(unfinished, halve, {first_count(), x}, 10)[1]};
}

// A loop's gradient has sums over its steps.
Tensors gradient_of_a_loop(const Tensors& xs) {
  return grad([](const Tensors& x) {
    const auto step = [&](const Tensors& carry, const Tensors&) {
      return ScanResult{{sin(carry[0] * x[0])}};
    };
    return sum(scan(step, {x[0]}, {}, {.length = 3}).carry[0]);
  })(xs);
}

// With no limit, it has checkpoints.
Tensors gradient_of_a_while(const Tensors& xs) {
  return grad([](const Tensors& x) {
    const auto unfinished = [](const Tensors& now) { return less(now[0], 3); };
    const auto step = [&](const Tensors& now) { return Tensors{now[0] + 1, sin(now[1] * x[0])}; };
    return sum(while_loop(unfinished, step, {first_count(), x[0]})[1]);
  })(xs);
}

Tensors reversed_gradient(const Tensors& xs) {
  return custom_gradient(xs, {sin(xs[0])},
                         [&](const Tensors& up) { return Tensors{-up[0] * xs[0]}; });
}

TensorFunction dense_layer() {
  const Variable kernel(sample_batch(4));
  const Tensor bias = Tensor::from_vector<float>({1, -2, 3, -4}, {4});
  return [=](const Tensors& xs) { return Tensors{nn::softmax(matmul(xs[0], kernel) + bias)}; };
}

TensorFunction running_total() {
  const Variable total(zeros({4}, DType::Float32));
  return [=](const Tensors& xs) {
    total.assign_add(sum(xs[0], 0));
    return Tensors{total};
  };
}

}  // namespace

std::vector<ExportSample> export_samples() {
  std::vector<ExportSample> samples = {
      {"views", views_and_joins},    {"windows", sliding_windows},
      {"lanes", lanes_and_indices},  {"matrices", whole_matrices},
      {"loops", loops_and_branches}, {"gradient", gradient_of_a_loop},
      {"dense", dense_layer()},      {"state", running_total()},
      {"custom", reversed_gradient}, {"while", gradient_of_a_while}};
  for (const exporting::OpCode& code : exporting::op_codes()) {
    if (!graph::is_elementwise(code.op) || code.fields != 0) continue;
    samples.push_back({std::string(code.name), [op = code.op](const Tensors& xs) {
                         return Tensors{elementwise(op, xs[0])};
                       }});
  }
  return samples;
}

std::vector<Port> sample_ports() { return {{"x", DType::Float32, {kBatchAxis, 4}}}; }

Tensor sample_batch(std::int64_t rows) {
  std::vector<float> values;
  for (std::int64_t i = 1; i <= rows * 4; ++i)
    values.push_back(static_cast<float>(i * 37 % 127 + 1) / 129);
  return Tensor::from_vector(values, {rows, 4});
}

}  // namespace steppe::testing
