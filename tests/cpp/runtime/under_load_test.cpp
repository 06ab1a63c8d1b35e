// Results do not depend on which threads come to work, nor on when they are held up.
#include <atomic>
#include <cstring>
#include <thread>

#include "graph/traverse.h"
#include "runtime/device.h"
#include "runtime/thread_pool.h"
#include "steppe/steppe.h"
#include "support/arrays.h"
#include "support/eager_cost_model.h"

namespace steppe::testing {
namespace {

// Threads that take a core, and a share of the pool, at random times.
class RandomLoad {
 public:
  RandomLoad() {
    for (int seed = 0; seed < 2; ++seed) {
      threads_.emplace_back([seed](const std::stop_token& stop) {
        for (Random random(seed); !stop.stop_requested();) {
          const auto pause = [&] { return std::chrono::microseconds(draw(random, 0, 500)); };
          const auto end = std::chrono::steady_clock::now() + pause();
          runtime::parallel(static_cast<int>(draw(random, 1, 3)), [&](int) {
            while (std::chrono::steady_clock::now() < end) {
            }
          });
          std::this_thread::sleep_for(pause());
        }
      });
    }
  }

 private:
  std::vector<std::jthread> threads_;
};

class UnderLoad : public ::testing::TestWithParam<int> {
 protected:
  // Gives the program's text.
  std::string expect_same_bits(const TensorFunction& fn, const graph::Arrays& arguments,
                               bool in_blocks) {
    runtime::set_plan_overrides({{.cache_bytes = in_blocks ? 2048 : 1 << 20,
                                  .cycles_per_part = 16,
                                  .cost_model = in_blocks ? &kEagerCostModel : nullptr,
                                  .unplanned = !in_blocks}});
    EXPECT_TRUE(matches_reference(fn, arguments, 1e-4));
    const compile::Program program = compile::run_passes(
        program_of(fn, arguments),
        graph::joined(compile::common_passes(), runtime::cpu_device().passes(0)));
    const auto executable = runtime::cpu_device().load(program);
    std::vector<const std::byte*> parameters;
    for (const graph::Array& argument : arguments) parameters.push_back(argument.data());
    const auto run = [&](int cores) {
      const runtime::PretendCores pretended(cores);
      std::vector<std::vector<std::byte>> results;
      std::vector<std::byte*> places;
      for (const Tensor& result : program.graph.results)
        places.push_back(results.emplace_back(result->spec.bytes()).data());
      executable->run(parameters, places, {});
      return results;
    };
    const auto alone = run(1);
    const RandomLoad load;
    for (int i = 0; i < 100; ++i)
      EXPECT_TRUE(run(static_cast<int>(draw(random_, 2, GetParam() + 1))) == alone) << i;
    return executable->dump();
  }

  // The loss and gradients of a recurrent network on rows of a table.
  std::string train(bool in_blocks) {
    const auto step = [](const Tensors& x) {
      auto [loss, gradients] = value_and_grad([&](const Tensors& weights) {
        const auto cell = [&](const Tensors& carry, const Tensors& input) {
          return ScanResult{{tanh(matmul(carry[0], weights[0]) + input[0])}};
        };
        const Tensor last =
            scan(cell, {zeros({211, 12}, DType::Float32)}, {take(weights[1], x[3], 0)}).carry[0];
        return mean(square(matmul(last, weights[2])));
      })({x[0], x[1], x[2]});
      gradients.push_back(loss);
      return gradients;
    };
    return expect_same_bits(step,
                            {random_array(random_, {DType::Float32, {12, 12}}),
                             random_array(random_, {DType::Float32, {9, 12}}),
                             random_array(random_, {DType::Float32, {12, 5}}),
                             random_array(random_, {DType::Int32, {3, 211}}, 0, 9)},
                            in_blocks);
  }

  Settings settings_{config::isa(), GetParam()};
  Random random_{1};
};

TEST_P(UnderLoad, RowBlocksGiveTheSameBits) {
  const std::string text = train(/*in_blocks=*/true);
  EXPECT_GT(count_of(" copies of ", text), 0) << text;
}

TEST_P(UnderLoad, SharedStepsGiveTheSameBits) {
  const std::string text = train(/*in_blocks=*/false);
  EXPECT_GT(count_of(" threads", text), 5) << text;
}

TEST_P(UnderLoad, SumsOfManyTilesGiveTheSameBits) {
  const auto sums = [](const Tensors& x) {
    return Tensors{sum(exp(x[0])), sum(square(x[0]), {0}), sum(x[1], {0})};
  };
  expect_same_bits(sums,
                   {random_array(random_, {DType::Float32, {3000, 20}}),
                    random_array(random_, {DType::Float32, {5000, 3}})},
                   /*in_blocks=*/false);
}

INSTANTIATE_TEST_SUITE_P(Threads, UnderLoad, ::testing::Values(2, 5, 16));

}  // namespace
}  // namespace steppe::testing
