// These hold on any number of ranks. `make mpi-check` runs them on three.
#include <gtest/gtest.h>

#include <algorithm>

#include "steppe/steppe.h"

namespace steppe {
namespace {

Tensor rows_of(const Tensor& x, const distributed::Share& share) {
  return take(x, arange(share.first, share.first + share.count, 1, DType::Int64), 0);
}

TEST(Distributed, CombinesAndBroadcasts) {
  using distributed::Reduction;
  const int size = distributed::size();
  const Tensor own = Tensor::scalar(distributed::rank() + 1.0);
  EXPECT_EQ(distributed::all_reduce(own).item<double>(), size * (size + 1) / 2.0);
  EXPECT_EQ(distributed::all_reduce(own, Reduction::Max).item<double>(), size);
  EXPECT_EQ(distributed::broadcast(own, size - 1).item<double>(), size);
  EXPECT_EQ(distributed::all_gather({own}).back().at(0).item<double>(), size);
  EXPECT_THROW(distributed::broadcast(own, size), ValueError);
}

TEST(Distributed, SharesCoverAllRowsOnce) {
  for (const std::int64_t total : {0, 1, 2, 7}) {
    const distributed::Share share = distributed::share_of(total);
    const Tensor own = rows_of(arange(1, total + 1, 1, DType::Int64), share);
    EXPECT_EQ(distributed::all_reduce(sum(own)).item<std::int64_t>(), total * (total + 1) / 2);
  }
}

TEST(Distributed, AStepGivesTheResultsOfTheWholeBatch) {
  const Tensor weights = random::normal(random::key(1), {4, 4}, 0, 1, DType::Float64);
  const auto fn = [&](const Tensors& xs) {
    const Tensor h = tanh(matmul(xs[0] - mean(xs[0], 0), weights));
    const Tensor dropped = random::dropout(random::key(2), h, 0.5);
    return Tensors{sum(dropped, 0), max(h, 0), cumsum(h, 0), matmul(h, transpose(h)),
                   sum(astype(greater(h, 0), DType::Int32))};
  };
  for (const std::int64_t rows : {1, 2, 5, 6}) {
    const Tensor x = random::normal(random::key(3), {rows, 4}, 0, 1, DType::Float64);
    const Trace whole(fn, std::vector{x.spec()});
    const distributed::Share share = distributed::share_of(rows);
    const Tensors found = distributed::data_parallel(whole, share)({rows_of(x, share)});
    const Tensors expected = whole({x});
    for (std::size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(found[i].spec(), expected[i].spec());
      EXPECT_LT(max(abs(found[i] - expected[i])).item<double>(), 1e-12) << rows << " " << i;
    }
  }
}

TEST(Distributed, TrainerGivesTheWeightsOfOneProcess) {
  const auto x = random::normal(random::key(1), {25, 3}).to_vector<float>();
  const auto y = random::normal(random::key(2), {25, 1}).to_vector<float>();
  const Dataset data{{{x.data(), DType::Float32, {25, 3}}}, {{y.data(), DType::Float32, {25, 1}}}};
  const auto train = [&](bool is_shared) {
    VariableStore store(is_shared ? distributed::rank() : 0);
    const layers::Dense dense(store, "dense", 3, 1);
    Trainer trainer([&](const Tensors& inputs, bool) { return Tensors{dense(inputs[0])}; },
                    losses::mean_squared_error(), optimizers::adam(store));
    trainer.set_data_parallel(is_shared);
    const double loss = trainer.fit(data, {.batch_size = 8, .epochs = 3}).back().at("loss");
    return std::pair(loss, store.all().front().variable.value());
  };
  const auto [loss, weights] = train(true);
  const auto [expected_loss, expected_weights] = train(false);
  EXPECT_NEAR(loss, expected_loss, 1e-5);
  EXPECT_LT(max(abs(weights - expected_weights)).item<double>(), 1e-5);
}

TEST(Distributed, TrainerRefusesRowsThatRanksHoldInOtherOrders) {
  std::vector<float> x{0, 1, 2, 3, 4, 5};
  std::rotate(x.begin(), x.begin() + distributed::rank() % 6, x.end());
  const ArrayView column{x.data(), DType::Float32, {6, 1}};
  VariableStore store(0);
  const layers::Dense dense(store, "dense", 1, 1);
  Trainer trainer([&](const Tensors& inputs, bool) { return Tensors{dense(inputs[0])}; },
                  losses::mean_squared_error(), optimizers::adam(store));
  trainer.set_data_parallel(true);
  const auto is_refused = [](const auto& call) {
    try {
      call();
    } catch (const RankError&) {
      return true;
    }
    return false;
  };
  const Dataset data{{column}, {column}};
  EXPECT_EQ(is_refused([&] { trainer.fit(data); }), distributed::size() > 1);
  EXPECT_EQ(is_refused([&] { trainer.evaluate(data, 6); }), distributed::size() > 1);
}

}  // namespace
}  // namespace steppe
