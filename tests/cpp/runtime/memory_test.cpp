// What a step keeps in memory, and what happens when it does not fit.
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

class Memory : public ::testing::Test {
 protected:
  ~Memory() override { config::set_memory_limit(limit_); }

  // One step of a long recurrence, whose residuals take nearly all of its memory.
  Trace recurrent_step() {
    const auto fn = [this](const Tensors& x) {
      const NameScope scope("cell");
      const auto loss = [&](const Tensors& w) {
        const auto body = [&](const Tensors& carry, const Tensors&) {
          return ScanResult{{tanh(matmul(carry[0], w[0]) + x[0])}};
        };
        return mean(scan(body, x, {}, {.length = 400}).carry[0]);
      };
      weights_.assign_sub(grad(loss)({weights_})[0]);
      return Tensors{};
    };
    return {fn, {rows_.spec()}};
  }

  std::int64_t limit_ = config::memory_limit();
  Settings settings_{config::isa(), 2};
  Random random_{4};
  Tensor initial_ = random_tensor(random_, {DType::Float64, {32, 32}}, -0.1, 0.1);
  Variable weights_{initial_};
  Tensor rows_ = random_tensor(random_, {DType::Float64, {128, 32}});
};

TEST_F(Memory, ALimitMakesBlocksSmallerAndKeepsTheResult) {
  const Trace step = recurrent_step();
  const std::int64_t unlimited = step.peak_bytes();
  step({rows_});
  const Tensor expected = weights_;

  config::set_memory_limit(unlimited / 3);
  weights_.assign(initial_);
  step({rows_});
  EXPECT_LE(step.peak_bytes(), unlimited / 3);
  EXPECT_LT(max(abs(weights_ - expected)).item<double>(), 1e-14);
}

TEST_F(Memory, AStepThatCannotFitIsRefusedAndChangesNothing) {
  config::set_memory_limit(300'000);
  const std::string text = message_of<MemoryError>([&] { recurrent_step()({rows_}); });
  EXPECT_EQ(count_of("this step needs", text), 1) << text;
  EXPECT_EQ(count_of("memory_limit is 0.3 MB", text), 1) << text;
  EXPECT_GE(count_of("float64(400, 2, 32), cell", text), 1) << text;
  EXPECT_EQ(weights_.value().to_vector<double>(), initial_.to_vector<double>());
}

TEST_F(Memory, ATablesUpdateTouchesOnlyItsRowsAndIsAllOrNothing) {
  const Variable first(ones({100'000, 2}, DType::Float32));
  const Variable second(ones({4, 2}, DType::Float32));
  const auto fn = [&](const Tensors& ids) {
    GradientTape tape;
    tape.start();
    const Tensor loss = sum(take(first, ids[0], 0)) + sum(take(second, ids[1], 0));
    tape.stop();
    const Tensors gradients = tape.gradient({loss}, {first, second});
    first.assign_sub(gradients[0] * 0.25);
    second.assign_sub(0.25 * gradients[1]);
    return Tensors{};
  };
  const Tensor small = Tensor::from_vector<int>({1, 1, 3}, {3});
  const Tensor large = Tensor::from_vector<int>({1, 1, 4}, {3});
  const Trace step(fn, {small.spec(), small.spec()});
  EXPECT_THROW(step({small, large}), IndexError);

  const std::int64_t before = config::counters().elements;
  step({small, small});
  EXPECT_LT(config::counters().elements - before, 100);
  EXPECT_LT(config::last_workspace_bytes(), 10'000);
  const std::vector<float> expected{1, 1, 0.5, 0.5, 1, 1, 0.75, 0.75};
  EXPECT_EQ(second.value().to_vector<float>(), expected);
  EXPECT_EQ(take(first, arange(0, 4, 1, DType::Int32), 0).to_vector<float>(), expected);
}

TEST_F(Memory, RematTradesProductsForMemory) {
  // The rows are mixed, so that every layer's values exist for all rows at once.
  const auto layer = [&](const Tensor& x) { return tanh(matmul(x - mean(x, 0), weights_)); };
  const auto gradient_with = [&](bool recomputing) {
    GradientTape tape;
    tape.start();
    Tensor h = tile(rows_, {20, 1});
    for (int block = 0; block < 6; ++block) {
      const auto layers = [&] { return Tensors{layer(layer(layer(layer(h))))}; };
      h = (recomputing ? remat(layers) : layers())[0];
    }
    const Tensor loss = sum(h * h);
    tape.stop();
    Tensor gradient = tape.gradient({loss}, {weights_})[0];
    evaluate({gradient});
    return std::pair{gradient, config::last_workspace_bytes()};
  };
  const auto [kept, kept_bytes] = gradient_with(false);
  const auto [recomputed, recomputed_bytes] = gradient_with(true);
  EXPECT_LT(recomputed_bytes, kept_bytes * 2 / 3);
  EXPECT_LT((max(abs(recomputed - kept)) / max(abs(kept))).item<double>(), 1e-12);
}

}  // namespace
}  // namespace steppe::testing
