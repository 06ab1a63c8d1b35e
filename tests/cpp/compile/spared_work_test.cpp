// Work that the passes spare on a table's untouched rows, and on transposed values.
#include "graph/context.h"
#include "graph/interpreter.h"
#include "graph/labels.h"
#include "graph/prim.h"
#include "graph/traverse.h"
#include "runtime/device.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

class SparedWork : public ::testing::Test {
 protected:
  graph::Array floats_of(const Shape& shape, double low = -1) {
    return random_array(random_, {DType::Float32, shape}, low, 1);
  }

  // Compares the compiled results with the interpreter's, and gives the elements computed.
  static std::int64_t checked_elements(const TensorFunction& fn, const graph::Arrays& arguments,
                                       const std::vector<int>& updates = {}) {
    compile::Program program = program_of(fn, arguments);
    if (!updates.empty()) program.updates = updates;
    const compile::Program compiled = compiled_for_cpu(program);
    const graph::Arrays expected = graph::interpret(program.graph, arguments);
    EXPECT_TRUE(are_close(run_on_cpu(compiled, arguments), expected, 1e-5));
    return runtime::cpu_device().load(compiled)->work().elements;
  }

  // A table, its accumulator, and the indices and cotangents of two lookups, with repeats.
  graph::Arrays table_and_lookups() {
    return {floats_of({kRows, kWidth}),
            floats_of({kRows, kWidth}, 0.1),
            random_array(random_, {DType::Int32, {4, 5}}, -6, 6),
            floats_of({4, 5, kWidth}),
            random_array(random_, {DType::Int64, {7}}, 0, 9),
            floats_of({7, kWidth})};
  }

  static Tensor table_gradient(const Tensors& x) {
    const graph::LabelScope as_autodiff_does(graph::backward_label(nullptr));
    const Tensor first = prim::scatter(graph::Op::Add, zeros_like(x[0]), x[2], x[3], {});
    return first + prim::scatter(graph::Op::Add, zeros_like(x[0]), x[4], x[5], {});
  }

  static constexpr std::int64_t kRows = 2000;
  static constexpr std::int64_t kWidth = 16;
  Settings settings_{config::isa(), 2};
  Random random_{1};
};

TEST_F(SparedWork, AClippedGradientTouchesOnlyItsRows) {
  const auto step = [](const Tensors& x) {
    const Tensor gradient = table_gradient(x);
    const Tensor scaled = gradient / maximum(sqrt(sum(square(gradient))), 1);
    return Tensors{x[0] - 0.5 * minimum(maximum(scaled, -0.01), 0.01)};
  };
  EXPECT_LT(checked_elements(step, table_and_lookups(), {0}), kRows * kWidth / 2);
}

TEST_F(SparedWork, AdagradTouchesOnlyItsRows) {
  const auto step = [](const Tensors& x) {
    const Tensor gradient = table_gradient(x);
    const Tensor total = x[1] + square(gradient);
    return Tensors{x[0] - 0.1 * gradient / sqrt(total + 1e-7), total};
  };
  EXPECT_LT(checked_elements(step, table_and_lookups(), {0, 1}), kRows * kWidth / 2);
}

TEST_F(SparedWork, RowsThatChangeAreNotSkipped) {
  const TensorFunction steps[] = {
      [](const Tensors& x) { return Tensors{x[0] - exp(table_gradient(x))}; },
      [](const Tensors& x) { return Tensors{0.9 * x[0] + square(table_gradient(x))}; },
      [](const Tensors& x) { return Tensors{x[0] + sum(cos(table_gradient(x)))}; },
      // Nothing keeps this divisor from zero, so the other rows become NaN.
      [](const Tensors& x) { return Tensors{x[0] - table_gradient(x) / abs(table_gradient(x))}; }};
  for (const TensorFunction& step : steps)
    EXPECT_GE(checked_elements(step, table_and_lookups(), {0}), kRows * kWidth);
}

// The other rows come from a plain copy, which counts no elements.
TEST_F(SparedWork, RowsAddedToAnotherTableBringItsOtherRows) {
  const auto step = [](const Tensors& x) { return Tensors{x[1] + square(table_gradient(x))}; };
  EXPECT_LT(checked_elements(step, table_and_lookups(), {0}), kRows * kWidth / 2);
}

TEST_F(SparedWork, ChannelsFirstArithmeticCopiesNothing) {
  const auto in_order = [](const std::vector<int>& order, const Shape& bias_shape) {
    return [=](const Tensors& x) {
      const Tensor y = tanh(prim::transpose(x[0], order) + reshape(x[1], bias_shape));
      return Tensors{sum(square(y)), max(y)};
    };
  };
  const graph::Arrays arguments{floats_of({3, 5, 7, 40}), floats_of({40})};
  EXPECT_EQ(checked_elements(in_order({0, 3, 1, 2}, {40, 1, 1}), arguments),
            checked_elements(in_order({0, 1, 2, 3}, {40}), arguments));
}

TEST_F(SparedWork, TheLargestValueOfAProductOrGatherIsNotReordered) {
  const auto fn = [](const Tensors& x) {
    const Tensor wide = prim::transpose(x[0], {1, 0, 2});
    return Tensors{prim::dot(wide, x[1], 0, 1), prim::dot(x[2], wide, 0, 2),
                   prim::gather(wide, x[3], {.batch = 2})};
  };
  const graph::Arrays arguments{floats_of({6, 5, 200}), floats_of({200, 3}), floats_of({2, 5, 6}),
                                random_array(random_, {DType::Int32, {5, 6, 1}}, 0, 200)};
  EXPECT_LT(checked_elements(fn, arguments), 6 * 5 * 200 / 4);
}

TEST_F(SparedWork, ShortGroupsOfChannelsAreNormalisedInWholeRows) {
  const auto fn = [](const Tensors& x) {
    return Tensors{x[0] - prim::reduce(graph::Op::Add, x[0], {1, 3}) / 256};
  };
  const graph::Arrays arguments{floats_of({2, 64, 8, 4})};
  checked_elements(fn, arguments);
  const Trace trace(fn, {arguments[0].spec});
  EXPECT_EQ(count_of("map (2, 64, 32)", trace.dump()), 1) << trace.dump();
}

}  // namespace
}  // namespace steppe::testing
