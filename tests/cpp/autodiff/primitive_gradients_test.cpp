// Every primitive's first and second derivatives against finite differences, in float64.
#include <set>

#include "graph/interpreter.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/collectives.h"
#include "graph/primitives/windows.h"
#include "graph/traverse.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Arrays;
using graph::Op;

struct Case {
  std::string name;
  std::vector<Shape> shapes;
  ScalarFunction fn;
  double low = -2;
  double high = 2;
};

// 0, 2, 1, 0, 2, 1, ...: indices that repeat.
Tensor indices(const Shape& shape) {
  return prim::reshape(prim::iota(DType::Int32, element_count(shape)) * 2 % 3, shape);
}

void add_elementwise(std::vector<Case>& cases) {
  for (Op op = Op::Neg; op <= Op::Atan2; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (op == Op::Not) continue;
    const bool needs_positive =
        op == Op::Log || op == Op::Log1p || op == Op::Sqrt || op == Op::Pow || op == Op::Lgamma;
    const bool divides = graph::divides(op) || op == Op::Mod || op == Op::FloorDiv;
    cases.push_back({std::string(graph::primitive(op).name),
                     std::vector<Shape>(op < Op::Add ? 1 : 2, {7}),
                     [op](const Tensors& x) { return prim::apply(op, x); },
                     op == Op::Erfinv            ? -0.8
                     : needs_positive || divides ? 0.3
                                                 : -2,
                     op == Op::Erfinv ? 0.8 : 2});
  }
  cases.push_back({"digamma", {{7}}, [](const Tensors& x) { return digamma(x[0]); }, 0.7});
  // In its first operand, the incomplete gamma function has only one derivative.
  for (const Op op : {Op::Gammainc, Op::GammaincSlope}) {
    cases.push_back({std::string(graph::primitive(op).name),
                     {{7}},
                     [op](const Tensors& x) {
                       return prim::apply(op, {prim::full_like(x[0], 1.7), x[0]});
                     },
                     0.3});
  }
  cases.push_back({"where", {{7}, {7}}, [](const Tensors& x) {
                     return where(less(x[0], 0), x[0] * x[1], x[1]);
                   }});
  // Differences are too fine for a narrower dtype, so this casts to the same one.
  cases.push_back({"cast", {{7}}, [](const Tensors& x) {
                     return graph::record(Op::Cast, {x[0]}, {.dtype = DType::Float64});
                   }});
}

void add_layout(std::vector<Case>& cases) {
  cases.push_back({"broadcast", {{3, 1}}, [](const Tensors& x) {
                     return prim::broadcast(x[0], {2, 3, 4});
                   }});
  cases.push_back({"reshape", {{3, 4}}, [](const Tensors& x) {
                     return prim::reshape(x[0], {2, 6});
                   }});
  cases.push_back({"transpose", {{2, 3, 4}}, [](const Tensors& x) {
                     return prim::transpose(x[0], {2, 0, 1});
                   }});
  cases.push_back({"slice", {{5, 6}}, [](const Tensors& x) {
                     return prim::slice(x[0], {1, 5}, {2, -2}, {2, 3});
                   }});
  cases.push_back({"overlapping_slices", {{2, 9}}, [](const Tensors& x) {
                     const auto part = [&](std::int64_t start) {
                       return prim::slice_axis(x[0], 1, start, 2);
                     };
                     return part(6) * part(0) + part(1) * part(4);
                   }});
  cases.push_back({"pad", {{2, 3}}, [](const Tensors& x) {
                     return prim::pad(x[0], {1, 5}, {2, -2}, {5, 6});
                   }});
  cases.push_back({"concat", {{2, 3}, {2, 1}}, [](const Tensors& x) {
                     return prim::concat({x[0], x[1], x[0]}, 1);
                   }});
}

void add_sums_and_indexing(std::vector<Case>& cases) {
  for (const Op fold : {Op::Add, Op::Mul, Op::Max, Op::Min, Op::Identity}) {
    const std::string name(graph::primitive(fold).name);
    cases.push_back({"scatter_" + name, {{2, 4, 2}, {2, 5, 2}}, [fold](const Tensors& x) {
                       return prim::scatter(fold, x[0], indices({2, 5}), x[1], {.batch = 1});
                     }});
    if (fold == Op::Identity) continue;
    cases.push_back({"reduce_" + name, {{2, 3, 2}}, [fold](const Tensors& x) {
                       return prim::reduce(fold, x[0], {0, 2});
                     }});
  }
  const auto corner = [] { return prim::Corner{{1, 0}, {1}, {Tensor::scalar(2, DType::Int64)}}; };
  cases.push_back({"slice_at", {{3, 5}}, [=](const Tensors& x) {
                     return prim::slice_at(x[0], corner(), {2, 2});
                   }});
  for (const Op fold : {Op::Add, Op::Identity}) {
    cases.push_back(
        {"update_slice_" + std::string(graph::primitive(fold).name),
         {{3, 5}, {2, 2}},
         [=](const Tensors& x) { return prim::update_slice(fold, x[0], x[1], corner()); }});
  }
  cases.push_back({"product_at_zero", {{4}}, [](const Tensors& x) {
                     return prim::reduce(
                         Op::Mul, prim::concat({x[0], prim::full({DType::Float64, {1}}, 0)}, 0),
                         {0});
                   }});
  cases.push_back({"cumsum", {{3, 4}}, [](const Tensors& x) { return prim::cumsum(x[0], 1); }});
  cases.push_back({"dot", {{2, 3, 2, 2, 3}, {2, 2, 3, 2}}, [](const Tensors& x) {
                     return prim::dot(x[0], x[1], 1, 2);
                   }});
  cases.push_back({"gather", {{2, 4, 2}}, [](const Tensors& x) {
                     return prim::gather(x[0], indices({2, 5}), {.batch = 1});
                   }});
}

void add_windows(std::vector<Case>& cases) {
  const graph::Sliding sliding{1, {2, 3}, {2, 1}, {2, 1}};
  const Shape source{1, 5, 4, 2};
  const Shape windows{1, 2, 2, 2, 3, 2};
  cases.push_back(
      {"windows", {source}, [=](const Tensors& x) { return prim::windows(x[0], sliding); }});
  cases.push_back({"add_windows", {windows}, [=](const Tensors& x) {
                     return prim::add_windows(x[0], sliding, source);
                   }});
  cases.push_back({"add_windows_of_products", {windows, windows}, [=](const Tensors& x) {
                     return graph::record(Op::AddWindows, x, {.shape = source, .sliding = sliding});
                   }});
  cases.push_back({"pick_at_max", {source}, [=](const Tensors& x) {
                     return prim::pick_at_max(x[0], sin(x[0]), sliding);
                   }});
  cases.push_back({"add_at_max", {source, {1, 2, 2, 2}}, [=](const Tensors& x) {
                     return prim::add_at_max(x[0], x[1], sliding) + x[0];
                   }});
  cases.push_back({"depthwise_conv", {source, {2, 2, 2, 2}}, [](const Tensors& x) {
                     return nn::depthwise_conv(x[0], x[1], {.strides = {2}});
                   }});
  cases.push_back({"grouped_conv", {{1, 5, 4}, {3, 2, 4}}, [](const Tensors& x) {
                     return nn::conv(x[0], x[1], {.padding = nn::Padding::Same});
                   }});
}

void add_matrices(std::vector<Case>& cases) {
  using namespace linalg;
  // Well conditioned, with real eigenvalues that lie apart, and with pivots off the diagonal.
  const auto apart = [](const Tensor& x) { return x * 0.3 + diag(arange(2.0, 9.0, 3.0)); };
  const auto flat = [](const Tensors& parts) { return concatenate(parts, std::nullopt); };
  const Shape square{2, 3, 3};
  cases.push_back({"cholesky", {square}, [=](const Tensors& x) { return cholesky(apart(x[0])); }});
  cases.push_back({"solve", {square, {2, 3, 2}}, [=](const Tensors& x) {
                     return solve(flip(apart(x[0]), -2), x[1]);
                   }});
  cases.push_back({"solve_triangular", {square, {2, 3, 2}}, [=](const Tensors& x) {
                     return solve_triangular(apart(x[0]),
                                             solve_triangular(apart(x[0]), x[1], true));
                   }});
  cases.push_back({"eigh", {square}, [=](const Tensors& x) {
                     const auto [values, vectors] = eigh(apart(x[0]));
                     return flat({values, vectors});
                   }});
  cases.push_back({"eig", {square}, [=](const Tensors& x) {
                     const auto [values, vectors] = eig(apart(x[0]));
                     return flat({values, vectors});
                   }});
  for (const Shape& shape : {Shape{3, 3}, Shape{4, 2}, Shape{2, 4}}) {
    const std::string rows = std::to_string(shape[0]);
    cases.push_back(
        {"lu_" + rows, {shape}, [](const Tensors& x) { return lu_factor(x[0]).first; }});
    cases.push_back({"svd_" + rows, {shape}, [=](const Tensors& x) {
                       const Svd parts = svd(x[0], false);
                       return flat({parts.u, parts.s, parts.vh});
                     }});
  }
  cases.push_back({"pinv", {{4, 2}}, [](const Tensors& x) { return pinv(x[0]); }});
  for (const std::int64_t length : {5, 6}) {
    cases.push_back({length == 5 ? "rfft_odd" : "rfft_even", {{2, length}}, [=](const Tensors& x) {
                       const auto [real, imaginary] = fft::rfft(x[0]);
                       return flat({real, imaginary});
                     }});
    cases.push_back(
        {length == 5 ? "irfft_odd" : "irfft_even", {{2, 4}, {2, 4}}, [=](const Tensors& x) {
           return fft::irfft({x[0], x[1]}, length);
         }});
  }
  cases.push_back({"fft", {{2, 5}, {2, 5}}, [=](const Tensors& x) {
                     const auto [real, imaginary] = fft::fft({x[0], x[1]});
                     return flat({real, imaginary});
                   }});
}

Tensor recurrence(const Tensors& x, bool reverse) {
  const ScanResult out = scan(
      [&](const Tensors& carry, const Tensors& step) {
        const Tensor next = tanh(matmul(carry[0], x[2] * 0.5) + step[0]);
        return ScanResult{{next * carry[1], nn::sigmoid(carry[0]), carry[2] + 1},
                          {next * carry[2]}};
      },
      {x[0], prim::full_like(x[0], 1), Tensor::scalar(0.0)}, {x[1]}, {.reverse = reverse});
  return out.ys[0] + out.carry[0];
}

void add_control(std::vector<Case>& cases) {
  const std::vector<Shape> shapes{{2, 3}, {4, 2, 3}, {3, 3}};
  cases.push_back({"scan", shapes, [](const Tensors& x) { return recurrence(x, false); }});
  cases.push_back({"reverse_scan", shapes, [](const Tensors& x) { return recurrence(x, true); }});
  cases.push_back({"nested_scan", shapes, [](const Tensors& x) {
                     const auto body = [&](const Tensors& carry, const Tensors&) {
                       return ScanResult{{mean(recurrence({carry[0], x[1], x[2]}, false), 0)}};
                     };
                     return scan(body, {x[0]}, {}, {.length = 2}).carry[0];
                   }});
  cases.push_back({"cond_in_scan", {{3}, {6, 3}}, [](const Tensors& x) {
                     const auto body = [&](const Tensors& carry, const Tensors& step) {
                       return ScanResult{cond(
                           less(sum(step[0]), 0), [&] { return Tensors{sin(carry[0] * step[0])}; },
                           [&] { return Tensors{carry[0] + x[0]}; })};
                     };
                     return scan(body, {x[0]}, {x[1]}).carry[0];
                   }});
  cases.push_back({"while_loop", {{3}, {3}}, [](const Tensors& x) {
                     return while_loop([](const Tensors& now) { return less(now[1], 3); },
                                       [&](const Tensors& now) {
                                         return Tensors{sin(now[0] * x[1]), now[1] + 1};
                                       },
                                       {x[0], Tensor::scalar(0)}, 5)[0];
                   }});
  cases.push_back({"remat", {{2, 3}, {4, 2, 3}, {3, 3}}, [](const Tensors& x) {
                     return remat([&] { return Tensors{recurrence(x, false)}; })[0];
                   }});
  cases.push_back({"custom_gradient", {{5}}, [](const Tensors& x) {
                     return custom_gradient(
                         x, {stop_gradient(sin(x[0]))},
                         [x](const Tensors& given) { return Tensors{given[0] * cos(x[0])}; })[0];
                   }});
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  add_elementwise(cases);
  add_layout(cases);
  add_sums_and_indexing(cases);
  add_windows(cases);
  add_matrices(cases);
  add_control(cases);
  // On one rank. tests/cpp/train/distributed_test.cpp has several.
  cases.push_back({"all_reduce", {{5}}, [](const Tensors& x) {
                     return prim::all_reduce(Op::Add, x[0]) * prim::all_reduce(Op::Max, x[0]) +
                            prim::all_reduce(Op::Identity, x[0]);
                   }});
  return cases;
}

// A scalar that weighs each element differently, and bends, so that cotangents vary too.
Tensor score(const Tensor& y) {
  return sum(sin(y * 0.3 + prim::reshape(prim::iota(DType::Float64, y.size()), y.shape())));
}

void check_gradient(const ScalarFunction& fn, const Arrays& point) {
  constexpr double kStep = 1e-6;
  const graph::Graph value =
      program_of([&](const Tensors& x) { return Tensors{fn(x)}; }, point).graph;
  Arrays differences;
  for (const graph::Array& argument : point) {
    differences.push_back(graph::Array::uninitialised(argument.spec));
    for (std::int64_t i = 0; i < element_count(argument.spec.shape); ++i) {
      const double original = argument.as<double>()[i];
      const auto at = [&](double offset) {
        argument.as<double>()[i] = original + offset;
        return *graph::interpret(value, point)[0].as<double>();
      };
      differences.back().as<double>()[i] = (at(kStep) - at(-kStep)) / (2 * kStep);
      argument.as<double>()[i] = original;
    }
  }
  EXPECT_TRUE(
      are_close(graph::interpret(program_of(grad(fn), point).graph, point), differences, 1e-7));
  EXPECT_TRUE(matches_reference(grad(fn), point, 1e-12));
}

class Gradient : public ::testing::TestWithParam<Case> {
 protected:
  Arrays point() {
    Random random(7);
    Arrays arguments;
    for (const Shape& shape : GetParam().shapes) {
      arguments.push_back(
          random_array(random, {DType::Float64, shape}, GetParam().low, GetParam().high));
    }
    return arguments;
  }
  ScalarFunction scored_ = [](const Tensors& x) { return score(GetParam().fn(x)); };
};

INSTANTIATE_TEST_SUITE_P(Primitives, Gradient, ::testing::ValuesIn(all_cases()),
                         [](const auto& instance) { return instance.param.name; });

TEST_P(Gradient, First) { check_gradient(scored_, point()); }

TEST_P(Gradient, Second) {
  const auto slope = [&](const Tensors& x) {
    Tensor total = Tensor::scalar(0.0);
    for (const Tensor& gradient : grad(scored_)(x)) total = total + score(gradient);
    return total;
  };
  check_gradient(slope, point());
}

TEST(Gradients, TheCasesCoverEveryPrimitiveThatHasOne) {
  std::set<Op> covered;
  for (const Case& each : all_cases()) {
    Tensors arguments;
    for (const Shape& shape : each.shapes)
      arguments.push_back(Tensor::placeholder({DType::Float64, shape}));
    for (const Tensor& node : graph::sorted_nodes({each.fn(arguments)})) covered.insert(node->op);
  }
  for (int i = 0; i < graph::kOpCount; ++i) {
    const graph::Primitive& rules = graph::primitive(static_cast<Op>(i));
    EXPECT_TRUE(rules.gradient == nullptr || covered.contains(static_cast<Op>(i))) << rules.name;
  }
}

}  // namespace
}  // namespace steppe::testing
