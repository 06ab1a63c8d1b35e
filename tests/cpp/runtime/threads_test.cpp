// Several threads in the engine at once. These are meant for ThreadSanitizer too.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "steppe/config.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

constexpr int kCallers = 4;

void on_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kCallers);
  for (int i = 0; i < kCallers; ++i) threads.emplace_back(work, i);
}

bool is_uniform(const Tensor& x) { return equal(max(x), min(x)).item<bool>(); }

std::vector<float> trained_weights(int seed) {
  Random random(seed);
  const Tensor x = random_tensor(random, {DType::Float32, {200, 32}});
  const Variable w(random_tensor(random, {DType::Float32, {32, 32}}));
  const TensorFunction plain = [&](const Tensors&) {
    GradientTape tape;
    tape.start();
    const NameScope scope("model " + std::to_string(seed));
    const Tensor loss = mean(square(tanh(matmul(x, w))));
    w.assign_sub(tape.gradient({loss}, {w})[0] * 0.1);
    return Tensors{};
  };
  const TensorFunction step = seed % 2 == 0 ? plain : function(plain);
  for (int i = 0; i < 20; ++i) step({});
  return w.value().to_vector<float>();
}

TEST(Threads, SeparateModelsGetTheBitsThatTheyWouldAlone) {
  std::vector<std::vector<float>> together(kCallers);
  on_threads([&](int i) { together[i] = trained_weights(i); });
  for (int i = 0; i < kCallers; ++i) EXPECT_EQ(together[i], trained_weights(i));
}

TEST(Threads, NoUpdateOfASharedVariableIsLostOrSeenInPart) {
  const Variable total(zeros({3000}, DType::Int32));
  const TensorFunction plain = [&](const Tensors&) {
    total.assign_add(ones({3000}, DType::Int32));
    return Tensors{};
  };
  const TensorFunction traced = function(plain);
  on_threads([&](int i) {
    for (int step = 0; step < 100; ++step) {
      (i % 2 == 0 ? plain : traced)({});
      if (step % 3 == 0) {
        EXPECT_TRUE(is_uniform(total));
      }
    }
  });
  EXPECT_EQ(min(total).item<int>(), 100 * kCallers);
}

TEST(Threads, MayAllReadAndBuildOnOneUncomputedTensor) {
  for (int round = 0; round < 30; ++round) {
    const Tensor shared = astype(ones({8, 8}, DType::Int8) + round % 2, DType::Int32);
    const int value = 1 + round % 2;
    on_threads([&](int i) {
      const Tensor result = i % 2 == 0 ? shared : matmul(shared, shared);
      EXPECT_EQ(result.to_vector<int>()[9], i % 2 == 0 ? value : 8 * value * value);
    });
  }
}

TEST(Threads, OneThreadsFailureLeavesAnothersAssignments) {
  const Variable w(Tensor::scalar(1.0F));
  w.assign(w + 1);
  on_threads([](int) {
    EXPECT_THROW(take(ones({3}, DType::Float32), Tensor::scalar(5)).item<float>(), IndexError);
  });
  EXPECT_EQ(w.value().item<float>(), 2);
}

TEST(Threads, SettingsMayChangeWhileOthersCompile) {
  const int threads = config::threads();
  const std::string isa = config::isa();
  const std::vector<std::string> isas = config::available_isas();
  on_threads([&](int i) {
    for (int rows = 30; rows < 45; ++rows) {
      if (i == 0) config::set_isa(isas[rows % isas.size()]);
      if (i == 1) config::set_threads(1 + rows % 3);
      const Tensor x = Variable(ones({rows, 50}, DType::Float32));
      EXPECT_EQ(sum(matmul(x, transpose(x))).item<float>(), 50 * rows * rows);
      EXPECT_GT(config::counters().programs_run, 0);
    }
  });
  config::set_threads(threads);
  config::set_isa(isa);
}

TEST(Threads, AFunctionMayWaitForAnotherThreadWhileItIsTraced) {
  const TensorFunction fn = function([](const Tensors& x) {
    float factor = 0;
    std::jthread([&] { factor = (ones({1}, DType::Float32) * 3).item<float>(); }).join();
    return Tensors{x[0] * factor};
  });
  EXPECT_EQ(fn({Tensor::scalar(2.0F)})[0].item<float>(), 6);
}

TEST(Threads, AForkedChildGetsWholeSteps) {
  const Variable first(zeros({2000}, DType::Float32));
  const Variable second(zeros({3000}, DType::Float32));
  const TensorFunction step = function([&](const Tensors&) {
    first.assign(first + 1);
    second.assign(second + 1);
    return Tensors{};
  });
  const auto is_whole = [&] {
    const Tensor both = concatenate({first, second}, 0);
    return is_uniform(both);
  };
  step({});
  ASSERT_TRUE(is_whole());
  const std::jthread trainer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) step({});
  });
  for (int round = 0; round < 10; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      step({});
      _exit(is_whole() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace steppe::testing
