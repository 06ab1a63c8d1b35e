#include <numeric>
#include <thread>

#include "steppe/steppe.h"
#include "support/allocations.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using Floats = std::vector<float>;

const std::vector<double> kNumbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
// Five rows of two, in Fortran order.
const ArrayView kTable{kNumbers.data(), DType::Float64, {5, 2}, {8, 40}};

Trace echo() {
  return {[](const Tensors& x) { return x; }, {{DType::Float32, {2, 2}}}};
}

TEST(Batches, RowsAreGatheredInOrderAndConverted) {
  const std::vector<std::int64_t> order{1, 4, 0, 3, 2};
  Floats out(8);
  const BatchOutcome outcome = run_batches(echo(), {kTable}, {order, 1, 2}, {{out.data(), 32}});
  EXPECT_EQ(outcome.batches_run, 2);
  EXPECT_EQ(out, (Floats{4, 9, 0, 5, 3, 8, 2, 7}));
  EXPECT_EQ(outcome.last_results[0].to_vector<float>(), (Floats{3, 8, 2, 7}));
}

TEST(Batches, ArraysThatAreStoredByColumnsComeInRowOrder) {
  // No length is a whole number of tiles, and the middle axis runs backwards.
  const Shape shape{131, 3, 19};
  std::vector<double> numbers(element_count(shape));
  std::iota(numbers.begin(), numbers.end(), 0);
  const ArrayView array{&numbers[262], DType::Float64, shape, {8, -1048, 3144}};
  Floats expected;
  for (int i = 0; i < 131; ++i) {
    for (int j = 2; j >= 0; --j) {
      for (int k = 0; k < 19; ++k) expected.push_back(static_cast<float>(i + 131 * j + 393 * k));
    }
  }
  EXPECT_EQ(Tensor::copy_of(array, DType::Float32).to_vector<float>(), expected);
  const Trace step([](const Tensors& x) { return x; }, {{DType::Float32, {130, 3, 19}}});
  EXPECT_EQ(run_batches(step, {array}, {.first_row = 1}).last_results[0].to_vector<float>(),
            Floats(expected.begin() + 57, expected.end()));
}

TEST(Batches, AStepRunsWithoutTheCallerAndComesBeforeItsReads) {
  const Variable total(ones({2}, DType::Float32));
  const auto add = [&](const Tensors& x) {
    total.assign_add(x[0]);
    return x;
  };
  const Trace step(add, {total.spec()});
  const Tensor one = ones({2}, DType::Float32);
  evaluate({one});
  const auto before = config::counters().programs_run;
  run_step_while(step, {one}, [&] {
    while (config::counters().programs_run == before) std::this_thread::yield();
  });
  Floats seen;
  run_step_while(step, {one}, [&] { seen = total.value().to_vector<float>(); });
  EXPECT_EQ(seen, (Floats{3, 3}));
  EXPECT_THROW(run_step_while(step, {}, [] {}), ValueError);
  EXPECT_THROW(run_step_while(step, {one}, [] { throw std::range_error(""); }), std::range_error);
}

TEST(Batches, ItReturnsWhenItsTimeIsUp) {
  EXPECT_EQ(run_batches(echo(), {kTable}, {.batches = 2, .seconds = 0}).batches_run, 1);
}

TEST(Batches, RowsAndSinksThatDoNotFitAreRefused) {
  const std::vector<std::int64_t> order{0, 5};
  Floats out(4);
  EXPECT_THROW(run_batches(echo(), {kTable}, {.batches = 3}), IndexError);
  EXPECT_THROW(run_batches(echo(), {kTable}, {order}), IndexError);
  EXPECT_THROW(run_batches(echo(), {kTable}, {.batches = 2}, {{out.data(), 16}}), ShapeError);
  EXPECT_THROW(run_batches(echo(), {{kNumbers.data(), DType::Float64, {2, 5}}}, {}), ShapeError);
}

class Training : public ::testing::Test {
 protected:
  Trace step() {
    const auto fn = [this](const Tensors& x) {
      GradientTape tape;
      tape.start();
      const Tensor loss = mean(square(tanh(matmul(tanh(matmul(x[0], weights_)), weights_)) - x[0]));
      tape.stop();
      weights_.assign_sub(tape.gradient({loss}, {weights_})[0]);
      return Tensors{loss};
    };
    return {fn, {{DType::Float32, {1000, 32}}}};
  }

  Settings settings_{config::isa(), 3};
  Random random_{5};
  Tensor initial_ = random_tensor(random_, {DType::Float32, {32, 32}}, -0.2, 0.2);
  Variable weights_{initial_};
  graph::Array rows_ = random_array(random_, {DType::Float32, {20'000, 32}});
  ArrayView data_{rows_.data(), DType::Float32, rows_.spec.shape};
};

TEST_F(Training, ASteadyStepAllocatesNothing) {
  const Trace trace = step();
  const auto count_for = [&](std::int64_t batches) {
    const std::int64_t before = allocation_count();
    run_batches(trace, {data_}, {.batches = batches});
    return allocation_count() - before;
  };
  count_for(2);
  EXPECT_EQ(count_for(20), count_for(1));
}

TEST_F(Training, TheSameStartGivesTheSameBits) {
  const auto train = [&] {
    weights_.assign(initial_);
    run_batches(step(), {data_}, {.batches = 20});
    return weights_.value().to_vector<float>();
  };
  const Floats first = train();
  EXPECT_NE(first, initial_.to_vector<float>());
  EXPECT_EQ(train(), first);
}

}  // namespace
}  // namespace steppe::testing
