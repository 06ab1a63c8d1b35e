// How products and row blocks are divided among many threads.
#include "compile/tiling.h"

#include "graph/traverse.h"
#include "runtime/device.h"
#include "runtime/plan_overrides.h"
#include "steppe/steppe.h"
#include "support/arrays.h"
#include "support/eager_cost_model.h"

namespace steppe::testing {
namespace {

compile::ProductShape shape_of(std::int64_t rows, std::int64_t depth, std::int64_t columns) {
  return {
      .count = 1, .rows = rows, .depth = depth, .columns = columns, .lanes = 8, .panel_vectors = 2};
}

TEST(Tiling, FewRowsLeaveEachThreadColumnsOfItsOwn) {
  compile::ProductShape shape = shape_of(32, 1024, 4096);
  shape.packs_ahead = true;
  for (const int threads : {2, 6, 16, 64})
    EXPECT_EQ(compile::tile_product(shape, threads).threads.columns, threads);
}

TEST(Tiling, ManyThreadsCutBothSidesOfASquareResult) {
  const compile::Grid grid = compile::tile_product(shape_of(768, 768, 768), 64).threads;
  EXPECT_EQ(grid.rows, 8);
  EXPECT_EQ(grid.columns, 8);
}

TEST(Tiling, NoCountOfThreadsIsWastedOrExceeded) {
  for (int threads = 1; threads <= 64; ++threads) {
    const int used = compile::tile_product(shape_of(1000, 500, 900), threads).threads.size();
    EXPECT_LE(used, threads);
    EXPECT_GE(used, threads * 0.89) << threads;
    EXPECT_LE(compile::tile_product(shape_of(1, 500, 9), threads).threads.size(), 4);
  }
}

TEST(Tiling, LongSharesComeInSeveralTiles) {
  EXPECT_GE(compile::tile_product(shape_of(1024, 768, 3072), 2).tiles.size(), 4);
  EXPECT_EQ(compile::tile_product(shape_of(32, 128, 512), 2).tiles.size(), 1);
}

class ManyThreads : public OnEveryIsa {
 protected:
  // Compares the results with the interpreter's, and gives the program's text.
  std::string checked_on(int threads, const TensorFunction& fn, const std::vector<Shape>& shapes) {
    config::set_threads(threads);
    graph::Arrays arguments;
    for (const Shape& shape : shapes)
      arguments.push_back(random_array(random_, {DType::Float64, shape}));
    EXPECT_TRUE(matches_reference(fn, arguments, 1e-10)) << threads;
    const compile::Program program = compiled_for_cpu(program_of(fn, arguments));
    return runtime::cpu_device().load(program)->dump();
  }
};

TEST_P(ManyThreads, ShareAProductAlongSeveralAxes) {
  runtime::set_plan_overrides(runtime::PlanOverrides{.cycles_per_part = 1, .unplanned = true});
  const auto fn = [](const Tensors& x) { return Tensors{matmul(x[0], x[1]) + x[2]}; };
  for (const int threads : {12, 35, 64}) {
    EXPECT_EQ(count_of(" as ", checked_on(threads, fn, {{45, 19}, {19, 70}, {70}})), 1);
    EXPECT_EQ(count_of(" by depth", checked_on(threads, fn, {{5, 500}, {500, 70}, {70}})), 1);
    checked_on(threads, fn, {{6, 21, 9}, {6, 9, 37}, {21, 37}});
  }
}

TEST_P(ManyThreads, TeamsTakeFewRowsThroughALoop) {
  runtime::set_plan_overrides(runtime::PlanOverrides{
      .cache_bytes = 4096, .cycles_per_part = 16, .cost_model = &kEagerCostModel});
  const auto loss = [](const Tensors& x) {
    const auto step = [&](const Tensors& state, const Tensors& input) {
      return ScanResult{{tanh(matmul(state[0], x[0]) + input[0])}, {}};
    };
    return mean(square(scan(step, {x[1]}, {x[2]}).carry[0]));
  };
  for (const int threads : {8, 18, 64}) {
    const std::string text = checked_on(threads, grad(loss), {{40, 40}, {3, 40}, {7, 3, 40}});
    EXPECT_GE(count_of(" teams of ", text), 1) << text;
  }
}

TEST_P(ManyThreads, ASmallStepIsSharedWhereItsOperandIs) {
  runtime::set_plan_overrides(runtime::PlanOverrides{.cycles_per_part = 20000, .unplanned = true});
  const auto alone = [](const Tensors& x) { return Tensors{exp(x[0])}; };
  const auto after = [](const Tensors& x) { return Tensors{exp(matmul(x[0], x[1]))}; };
  EXPECT_EQ(count_of("on 2 threads", checked_on(2, alone, {{200, 200}})), 0);
  EXPECT_EQ(count_of("{exp} on 2 threads", checked_on(2, after, {{200, 200}, {200, 200}})), 1);
}

STEPPE_ON_EVERY_ISA(ManyThreads);

}  // namespace
}  // namespace steppe::testing
