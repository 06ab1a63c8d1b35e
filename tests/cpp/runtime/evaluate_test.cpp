// Lazy evaluation and replay: caching, ownership and failure.
#include <atomic>
#include <thread>

#include "graph/prim.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using Floats = std::vector<float>;

const void* address_of(const Variable& variable) { return variable.value().read().get(); }

TEST(Evaluate, AChangingNumberCompilesTwiceAtMost) {
  const Variable w(floats({1, 2, 3}));
  const std::int64_t before = config::counters().programs_compiled;
  for (int step = 1; step <= 20; ++step) {
    const auto body = [&](const Tensors& carry, const Tensors&) {
      return ScanResult{{carry[0] + 2.0 * step}};
    };
    w.assign(scan(body, {w - step}, {}, {.length = 2}).carry[0]);
    evaluate();
  }
  EXPECT_EQ(config::counters().programs_compiled - before, 2);
  EXPECT_EQ(w.value().to_vector<float>(), (Floats{631, 632, 633}));
}

TEST(Evaluate, AHeldValueIsNotComputedAgain) {
  const Tensor held = exp(floats({0, 0}));
  EXPECT_EQ(sum(held).item<float>(), 2);
  const std::int64_t before = config::counters().programs_run;
  EXPECT_EQ(held.to_vector<float>(), (Floats{1, 1}));
  EXPECT_EQ(config::counters().programs_run, before);
}

TEST(Evaluate, ALoopThatNeverReadsIsCutInTheEnd) {
  const std::int64_t before = config::counters().programs_run;
  const Variable total(floats({0, 0}));
  const Tensor step = floats({1, 2});
  for (int i = 0; i < 30'000; ++i) total.assign_add(step);
  EXPECT_EQ(config::counters().programs_run - before, 1);
  EXPECT_EQ(total.value().to_vector<float>(), (Floats{30'000, 60'000}));
}

// Runs each test on plain code and on a traced function.
class Step : public ::testing::TestWithParam<bool> {
 protected:
  static void run(const TensorFunction& fn, const Tensors& arguments = {}) {
    Tensors results;
    const auto call = [&] { results = (GetParam() ? function(fn) : fn)(arguments); };
    GetParam() ? call() : atomically(call);
    evaluate(results);
  }
};
INSTANTIATE_TEST_SUITE_P(Traced, Step, ::testing::Bool());

TEST_P(Step, UpdatesInPlaceUnlessTheOldValueIsHeld) {
  const Variable w(floats({1, 2}));
  const auto doubling = [&](const Tensors&) {
    w.assign(w * 2);
    return Tensors{};
  };
  const void* const first = address_of(w);
  run(doubling);
  EXPECT_EQ(address_of(w), first);

  const Tensor not_yet_computed = w + 1;
  run(doubling);
  const std::shared_ptr<const void> already_read = w.value().read();
  run(doubling);
  EXPECT_EQ(not_yet_computed.to_vector<float>(), (Floats{3, 5}));
  EXPECT_EQ(static_cast<const float*>(already_read.get())[1], 8);
  EXPECT_EQ(w.value().to_vector<float>(), (Floats{8, 16}));
}

TEST_P(Step, VariablesCanSwapAndShareAValue) {
  const Variable a(floats({1, 2}));
  const Variable b(floats({3, 4}));
  const Variable c(floats({0, 0}));
  const auto step = [&](const Tensors&) {
    const Tensor old = a;
    a.assign(flip(b, 0));
    b.assign(old + 10);
    c.assign(b);
    return Tensors{};
  };
  run(step);
  run(step);
  EXPECT_EQ(concatenate({a, b, c}, 0).to_vector<float>(), (Floats{12, 11, 14, 13, 14, 13}));
}

TEST_P(Step, ABadIndexChangesNoVariable) {
  const Variable count(floats({0}));
  const Variable w(floats({1, 2}));
  const auto step = [&](const Tensors& index) {
    count.assign(count + 1);
    const NameScope scope("lookup");
    w.assign(w + prim::gather(floats({5, 6, 7}), index[0], {}));
    return Tensors{};
  };
  EXPECT_EQ(message_of<IndexError>([&] { run(step, {Tensor::scalar(3)}); }),
            "take: index 3 is out of range for an axis of length 3 (in lookup)");
  run(step, {Tensor::scalar(-1)});
  EXPECT_EQ(concatenate({count, w}, 0).to_vector<float>(), (Floats{1, 8, 9}));
}

TEST_P(Step, AnInterruptStopsALongLoopAndChangesNoVariable) {
  const Variable w(floats({1}));
  const auto endless = [&](const Tensors&) {
    w.assign(w + 1);
    const auto body = [](const Tensors& carry, const Tensors&) {
      return ScanResult{{cos(carry[0])}};
    };
    w.assign(scan(body, {w}, {}, {.length = std::int64_t{1} << 50}).carry[0]);
    return Tensors{};
  };
  config::set_host({.check_interrupt = [] { throw std::logic_error("interrupted"); }});
  EXPECT_THROW(run(endless), std::logic_error);
  config::set_host({});
  EXPECT_EQ(w.value().item<float>(), 1);
}

TEST_P(Step, OnlyTheTakenBranchRuns) {
  const Variable w(floats({1}));
  const auto step = [&](const Tensors& index) {
    const auto look_up = [&] {
      w.assign(w + prim::gather(floats({5, 6}), index[0], {}));
      return Tensors{};
    };
    return cond(less(index[0], 2), look_up, [] { return Tensors{}; });
  };
  run(step, {Tensor::scalar(99)});
  run(step, {Tensor::scalar(1)});
  EXPECT_EQ(w.value().item<float>(), 7);
}

TEST(Replay, SeveralThreadsMayCallOneFunction) {
  Random random(1);
  const Variable w(random_tensor(random, {DType::Float32, {64, 64}}));
  const TensorFunction fn =
      function([&](const Tensors& x) { return Tensors{sum(tanh(matmul(x[0], w)))}; });
  const Tensor x = random_tensor(random, {DType::Float32, {500, 64}});
  const auto expected = fn({x})[0].item<float>();
  std::atomic<int> differences = 0;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int call = 0; call < 200; ++call)
        differences += fn({x})[0].item<float>() != expected ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(differences, 0);
}

TEST(Replay, DenormalsAreFlushedOnlyInsideAProgram) {
  volatile float small = 1e-30F;
  EXPECT_EQ((floats({small}) * 1e-10).item<float>(), 0);
  EXPECT_GT(small * 1e-10F, 0);
}

}  // namespace
}  // namespace steppe::testing
