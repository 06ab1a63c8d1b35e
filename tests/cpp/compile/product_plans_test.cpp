// The ways in which a product is divided among threads, or among the iterations of a loop.
#include "graph/traverse.h"
#include "runtime/device.h"
#include "runtime/plan_overrides.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

class ProductPlans : public OnEveryIsa {
 protected:
  // Compares the results with the interpreter's, and gives the program's text.
  std::string checked(const TensorFunction& fn, DType dtype, const std::vector<Shape>& shapes,
                      int memory_pressure = 0) {
    graph::Arrays arguments;
    for (const Shape& shape : shapes) arguments.push_back(random_array(random_, {dtype, shape}));
    EXPECT_TRUE(matches_reference(fn, arguments, is_half(dtype) ? 1e-2 : 1e-5));
    const compile::Program program = compiled_for_cpu(program_of(fn, arguments), memory_pressure);
    return runtime::cpu_device().load(program)->dump();
  }
};

TEST_P(ProductPlans, ThreadsShareTheDepthOfASmallResult) {
  const auto fn = [](const Tensors& x) { return Tensors{matmul(x[0], x[1]) + x[2]}; };
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const std::int64_t rows : {1, 7}) {
      const std::string text = checked(fn, dtype, {{rows, 1501}, {1501, 139}, {139}});
      EXPECT_EQ(count_of("by depth on 3 threads", text), 1) << text;
    }
  }
}

TEST_P(ProductPlans, ASharedDepthKeepsPairsOfHalvesTogether) {
  const auto fn = [](const Tensors& x) { return Tensors{matmul(x[0], x[1])}; };
  const std::string text = checked(fn, DType::BFloat16, {{3, 18001}, {18001, 5}});
  EXPECT_EQ(count_of("by depth", text), 1) << text;
}

TEST_P(ProductPlans, OperandsBeyondTheCacheAreAskedForAheadInAnyLayout) {
  const auto plain = [](const Tensors& x) { return Tensors{matmul(x[0], x[1]) + x[2]}; };
  checked(plain, DType::Float64, {{401, 530}, {530, 9}, {401, 9}});
  checked(plain, DType::Float64, {{11, 530}, {530, 401}, {401}});
  const auto turned = [](const Tensors& x) { return Tensors{einsum("km,nk->mn", x)}; };
  checked(turned, DType::Float64, {{530, 401}, {9, 530}});
  checked(turned, DType::Float64, {{530, 11}, {401, 530}});
  const auto by_heads = [](const Tensors& x) { return Tensors{einsum("hmd,hdn->mn", x)}; };
  const std::string text = checked(by_heads, DType::Float64, {{23, 401, 24}, {23, 24, 9}});
  EXPECT_EQ(count_of("in runs", text), 1) << text;
}

TEST_P(ProductPlans, AnOperandInRunsOfRowsIsCopiedForManyColumns) {
  const auto fn = [](const Tensors& x) { return Tensors{einsum("hkd,kn->hdn", x)}; };
  const std::string text = checked(fn, DType::Float64, {{2, 170, 21}, {170, 700}});
  EXPECT_EQ(count_of("in runs", text), 1) << text;
}

TEST_P(ProductPlans, ALoopsPackedWeightsMayBeSeveralBlocksDeep) {
  const auto fn = [](const Tensors& x) {
    const auto body = [&](const Tensors& carry, const Tensors&) {
      return ScanResult{{sin(matmul(matmul(carry[0], x[1]), x[2]) / 1000)}, {}};
    };
    return scan(body, {x[0]}, {}, {.length = 3}).carry;
  };
  for (const DType dtype : {DType::Float16, DType::Float64}) {
    for (const std::int64_t depth : {600, 1100}) {
      const std::string text = checked(fn, dtype, {{11, 50}, {50, depth}, {depth, 50}});
      EXPECT_EQ(count_of("pack ", text), 2) << text;
    }
  }
}

TEST_P(ProductPlans, ABlockKeepsWhatTheWholeBatchWouldMakeTwice) {
  runtime::set_plan_overrides(runtime::PlanOverrides{.cache_bytes = 16384});
  const auto loss = [](const Tensors& x) {
    return mean(square(matmul(tanh(matmul(sin(x[2] * x[3]), x[0])), x[1])));
  };
  const auto fn = [&](const Tensors& x) { return graph::part_of(grad(loss)(x), 0, 2); };
  const std::vector<Shape> shapes{{24, 200}, {200, 8}, {3072, 1}, {24}};
  EXPECT_EQ(count_of("sin", checked(fn, DType::Float32, shapes)), 1);
  EXPECT_EQ(count_of("sin", checked(fn, DType::Float32, shapes, /*memory_pressure=*/1)), 2);
  runtime::set_plan_overrides(std::nullopt);
}

TEST_P(ProductPlans, BlocksOfFewRowsCollectAWeightsGradient) {
  runtime::set_plan_overrides(runtime::PlanOverrides{.cache_bytes = 16384});
  // Each example is 20 rows of the first product, and one of the second.
  const auto loss = [](const Tensors& x) {
    const Tensor features = reshape(tanh(matmul(x[2], x[1])), {x[2].shape()[0], -1});
    return mean(square(matmul(features, x[0])));
  };
  const auto fn = [&](const Tensors& x) { return graph::part_of(grad(loss)(x), 0, 2); };
  // Blocks of one size and of two, with the last product full or not.
  for (const std::int64_t rows : {96, 101, 200}) {
    const std::string text = checked(fn, DType::Float32, {{480, 3}, {24, 24}, {rows, 20, 24}});
    EXPECT_GE(count_of(" every ", text), 1) << text;
  }
}

STEPPE_ON_EVERY_ISA(ProductPlans);

}  // namespace
}  // namespace steppe::testing
