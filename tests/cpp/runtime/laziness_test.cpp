// A program has the values, errors and memory that running each statement at once would give.
#include <algorithm>
#include <thread>

#include "graph/storage.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using Floats = std::vector<float>;

constexpr std::int64_t kWidth = 64;
constexpr std::int64_t kMatrixBytes = kWidth * kWidth * 4;

Tensor fresh_matrix() { return Tensor::from_vector(Floats(kWidth * kWidth, 1), {kWidth, kWidth}); }

// How many more bytes exist after 100 rounds than after 10.
std::int64_t growth_of(const std::function<void()>& round) {
  for (int i = 0; i < 10; ++i) round();
  const std::int64_t before = graph::all_storage.bytes;
  for (int i = 10; i < 100; ++i) round();
  return graph::all_storage.bytes - before;
}

class Loop : public ::testing::Test {
 protected:
  Tensor step() const {
    return optimizer_.minimize([&] { return mean(square(layer_(fresh_matrix()))); });
  }

  VariableStore model_{0};
  layers::Dense layer_{model_, "dense", kWidth, kWidth};
  optimizers::Optimizer optimizer_ = optimizers::adam(model_, {});
  Variable weights_ = model_.all()[0].variable;
};

TEST_F(Loop, ARunningTotalKeepsNoOldWeights) {
  Tensor total = Tensor::scalar(0.F);
  EXPECT_EQ(growth_of([&] { total = total + step(); }), 0);
}

TEST_F(Loop, KeptValuesKeepOnlyThemselves) {
  Tensors kept;
  const auto round = [&] {
    kept.push_back(step() * 2);
    kept.push_back(sum(square(weights_.value())));
    kept.push_back(slice(weights_, {0, 0}, {1, 2}));
  };
  EXPECT_LT(growth_of(round), kMatrixBytes);
}

TEST_F(Loop, ASumOfAFunctionsResultsKeepsNoneOfThem) {
  const TensorFunction predict = function([&](const Tensors& x) { return Tensors{layer_(x[0])}; });
  Tensor total = fresh_matrix();
  EXPECT_EQ(growth_of([&] { total = total + predict({fresh_matrix()})[0]; }), 0);
}

TEST_F(Loop, ATotalThatIsNeverReadKeepsFewBatchesWhileOtherValuesAre) {
  Tensor total = Tensor::scalar(0.F);
  const auto round = [&] {
    total = total + sum(layer_(fresh_matrix()));
    sum(floats({1, 2})).item<float>();
  };
  EXPECT_LE(growth_of(round), 4 * kMatrixBytes);
}

TEST_F(Loop, ValuesOfThreadsThatHaveEndedKeepNoOldWeights) {
  Tensors kept;
  const auto round = [&] {
    std::thread([&] { kept.push_back(sum(weights_)); }).join();
    step();
  };
  EXPECT_LT(growth_of(round), kMatrixBytes);
}

Tensor megabyte_of_ones() { return Tensor::from_vector(Floats(1 << 18, 1), {1 << 18}); }

// Keeps 200 ones, each made from a megabyte, and reads none of them before the end.
void expect_bounded_memory(const std::function<Tensor()>& one) {
  const std::int64_t before = graph::all_storage.bytes;
  Tensors kept;
  for (int i = 0; i < 200; ++i) {
    kept.push_back(one());
    ASSERT_LT(graph::all_storage.bytes - before, std::int64_t{70} << 20);
  }
  EXPECT_EQ(sum(stack(kept)).item<float>(), 200);
}

TEST(Laziness, ALoopThatReadsNothingKeepsABoundedShareOfItsArrays) {
  expect_bounded_memory([] { return mean(megabyte_of_ones()); });
  expect_bounded_memory([] { return slice(megabyte_of_ones(), {7}, {1}); });
}

TEST(Laziness, NorDoesItKeepEveryValueThatAnotherThreadAssigns) {
  const Variable shared(megabyte_of_ones());
  expect_bounded_memory([&] {
    std::thread([&] { shared.assign(megabyte_of_ones()); }).join();
    return mean(shared);
  });
}

TEST(Laziness, AKeptHistoryIsComputedOnceInWhateverOrderItIsRead) {
  constexpr int kSteps = 50;
  const Tensor weights = fresh_matrix() / kWidth;
  for (const bool backwards : {false, true}) {
    const std::int64_t before = config::counters().product_flops;
    Tensors outputs;
    Tensor state = fresh_matrix();
    for (int i = 0; i < kSteps; ++i) {
      state = matmul(state, weights);
      outputs.push_back(mean(state));
    }
    if (backwards) std::ranges::reverse(outputs);
    for (const Tensor& output : outputs) EXPECT_EQ(output.item<float>(), 1);
    const std::int64_t once = kWidth * kWidth * kWidth * 2 * kSteps;
    EXPECT_LE(config::counters().product_flops - before, once + once / 10);
  }
}

TEST(Laziness, ABadIndexAffectsOnlyWhatDependsOnIt) {
  const Variable before(floats({1}));
  const Variable hit(floats({2}));
  const Variable after(floats({3}));
  before.assign(before * 10);
  const Tensor bad = take(floats({5, 6}), Tensor::from_vector<int>({2}, {1}));
  const Tensor good = before + 1;
  EXPECT_THROW(hit.assign(hit + bad), IndexError);
  after.assign(after + hit);
  EXPECT_THROW(bad.read(), IndexError);
  EXPECT_EQ(concatenate({before, hit, after, good}).to_vector<float>(), (Floats{10, 2, 5, 11}));
  EXPECT_THROW((bad + 1).read(), IndexError);
}

TEST(Laziness, AnInterruptedReadLosesNoAssignment) {
  const Variable w(floats({1}));
  w.assign(w + 1);
  config::set_host(
      {.check_interrupt = [] { throw std::logic_error("stop"); }, .interrupt_period_ms = 0});
  EXPECT_THROW((w * 2).read(), std::logic_error);
  config::set_host({});
  EXPECT_EQ(w.value().item<float>(), 2);
}

TEST(Atomically, UndoesWhatAReadOrACallInItsMiddleCarriedOut) {
  const Variable a(floats({1}));
  const Variable b(floats({2}));
  const TensorFunction doubling = function([&](const Tensors&) {
    b.assign(b * 2);
    return Tensors{};
  });
  a.assign(a + 1);
  const auto body = [&] {
    a.assign(a + 1);
    EXPECT_EQ(a.value().item<float>(), 3);
    doubling({});
    throw std::logic_error("stop");
  };
  EXPECT_THROW(atomically(body), std::logic_error);
  EXPECT_EQ(concatenate({a, b}).to_vector<float>(), (Floats{2, 2}));
}

}  // namespace
}  // namespace steppe::testing
