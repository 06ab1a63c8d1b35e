#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <numeric>

#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

// Every layer that draws random numbers, on 10 sequences of 3 steps.
struct NoisyModel {
  explicit NoisyModel(std::uint64_t seed) : store(seed) {}

  Tensors forward(const Tensors& x, bool training) const {
    const Tensor mixed = attend(x[0], x[0], {.training = training});
    return {head(dropout(gru(mixed, {.training = training}), training))};
  }
  std::vector<float> weights() const { return store.at("gru/kernel").value().to_vector<float>(); }

  VariableStore store;
  layers::MultiHeadAttention attend{store, "attend", 2, 1, 2, 0.2};
  layers::GRU gru{store, "gru", 2, 4, {.dropout = 0.2, .recurrent_dropout = 0.2}};
  layers::Dropout dropout{store, "dropout", 0.2};
  layers::Dense head{store, "head", 4, 1};
  optimizers::Optimizer optimizer = optimizers::adam(store, {.learning_rate = 0.05});
  Trainer trainer{std::bind_front(&NoisyModel::forward, this), losses::mean_squared_error(),
                  optimizer};
};

class Fitting : public ::testing::Test {
 protected:
  Fitting() {
    for (int i = 0; i < 60; ++i) x_[i] = std::sin(i);
    std::iota(y_.begin(), y_.end(), 0);
  }
  ~Fitting() override { std::filesystem::remove(path_); }

  std::vector<double> x_ = std::vector<double>(60);
  std::vector<std::int32_t> y_ = std::vector<std::int32_t>(10);
  Dataset data_{{{x_.data(), DType::Float64, {10, 3, 2}}}, {{y_.data(), DType::Int32, {10}}}};
  std::filesystem::path path_ = ::testing::TempDir() + "checkpoint-" + std::to_string(getpid());
};

TEST_F(Fitting, AResumedRunGivesTheSameBits) {
  NoisyModel whole(1), first(1), second(2);
  whole.trainer.fit(data_, {.batch_size = 4, .epochs = 4});
  const auto save_and_stop = [&](std::int64_t epoch, const Logs&) {
    save_variables(path_, {first.store, first.optimizer.state()});
    return epoch < 1;
  };
  EXPECT_EQ(first.trainer.fit(data_, {.batch_size = 4, .epochs = 4, .on_epoch_end = save_and_stop})
                .size(),
            2);
  load_variables(path_, {second.store, second.optimizer.state()});
  EXPECT_EQ(second.optimizer.steps(), 6);
  EXPECT_NE(second.weights(), whole.weights());
  second.trainer.fit(data_, {.batch_size = 4, .epochs = 4, .initial_epoch = 2});
  EXPECT_EQ(second.weights(), whole.weights());
}

TEST_F(Fitting, DropoutDrawsAfreshOnlyInTraining) {
  NoisyModel model(1);
  const Tensors x{Tensor::copy_of(data_.inputs[0])};
  const auto output = [&](bool training) {
    return model.forward(x, training)[0].to_vector<float>();
  };
  EXPECT_NE(output(true), output(true));
  EXPECT_EQ(output(false), output(false));
}

TEST_F(Fitting, ANewLearningRateNeedsNoNewTrace) {
  NoisyModel model(1);
  model.trainer.fit(data_);
  const std::vector<float> before = model.weights();
  const std::int64_t traces = config::counters().traces;
  model.optimizer.set_learning_rate(0);
  model.trainer.fit(data_);
  EXPECT_EQ(model.weights(), before);
  EXPECT_EQ(config::counters().traces, traces);
}

TEST_F(Fitting, ShufflingTakesEachRowOnceInANewOrder) {
  VariableStore store;
  const Variable unused = store.add("unused", Tensor::scalar(0.0));
  const Variable digits = store.add("digits", Tensor::scalar(0, DType::Int64));
  const Forward note_row = [&](const Tensors& row, bool) {
    digits.assign(digits * 10 + sum(row[0]));
    return Tensors{row[0] * unused};
  };
  std::vector<std::string> orders;
  const auto note_order = [&](std::int64_t, const Logs&) {
    orders.push_back(std::to_string(digits.value().item<std::int64_t>() + 10'000'000'000));
    digits.assign(zeros_like(digits));
    return true;
  };
  Trainer(note_row, losses::mean_squared_error(), optimizers::sgd(store))
      .fit({data_.targets, data_.targets},
           {.batch_size = 1, .epochs = 2, .on_epoch_end = note_order});
  EXPECT_NE(orders[0], orders[1]);
  for (std::string& order : orders) {
    std::sort(order.begin() + 1, order.end());
    EXPECT_EQ(order, "10123456789");
  }
}

TEST_F(Fitting, AFileThatDoesNotFitChangesNothing) {
  NoisyModel saved(1), other(2);
  save_variables(path_, {saved.store, saved.optimizer.state()});
  const std::vector<float> before = other.weights();
  VariableStore wider;
  const layers::Dense head(wider, "head", 4, 2);
  const auto refusal = [&](const std::vector<VariableStore>& stores, bool ignore_others) {
    return message_of<ValueError>([&] { load_variables(path_, stores, ignore_others); });
  };
  EXPECT_EQ(count_of("no store has its", refusal({other.store}, false)), 1);
  EXPECT_EQ(count_of("its head/bias is float32(1,), not float32(2,)", refusal({wider}, true)), 1);
  EXPECT_EQ(count_of("has no variable",
                     refusal({other.store, optimizers::sgd(other.store).state()}, true)),
            1);
  EXPECT_EQ(other.weights(), before);
  EXPECT_THROW(ExportedFunction::load(path_), FormatError);
  load_variables(path_, {other.store}, /*ignore_others=*/true);
  EXPECT_EQ(other.weights(), saved.weights());
}

TEST_F(Fitting, BadDataIsRefusedBeforeTheFirstStep) {
  NoisyModel model(1);
  Dataset narrow = data_, short_targets = data_, wide_targets = data_;
  narrow.inputs[0].shape = {10, 6, 1};
  short_targets.targets[0].shape = {9};
  wide_targets.targets = data_.inputs;
  EXPECT_EQ(message_of<ShapeError>([&] { model.trainer.fit(data_, {.validation = narrow}); }),
            "attend: takes 3 axes with a last axis of length 2, not shape (10, 6, 1)");
  EXPECT_THROW(model.trainer.fit(short_targets), ShapeError);
  EXPECT_THROW(model.trainer.fit(wide_targets), ShapeError);
  EXPECT_THROW(model.trainer.fit(data_, {.batch_size = 0}), ValueError);
  EXPECT_EQ(model.optimizer.steps(), 0);
}

TEST(Layers, StartAsKerasLayersDo) {
  VariableStore store;
  const layers::LSTM lstm(store, "lstm", 200, 25);
  const Tensor recurrent = store.at("lstm/recurrent_kernel");
  EXPECT_LT(max(abs(matmul(recurrent, transpose(recurrent)) - eye(25))).item<double>(), 1e-5);
  EXPECT_NEAR(var(store.at("lstm/kernel")).item<double>() * (200 + 100) / 2, 1, 0.03);
  EXPECT_EQ(sum(reshape(store.at("lstm/bias"), {4, 25}), 1).to_vector<int>(),
            (std::vector<int>{0, 25, 0, 0}));
}

TEST(Layers, ARecurrentLayerGoesOnFromItsStates) {
  const layers::LSTM lstm(VariableStore(), "lstm", 2, 3);
  Random random(1);
  const Tensor x = random_tensor(random, {DType::Float32, {2, 6, 2}});
  const Tensors halves = split(x, 2, 1);
  const Tensors first = lstm.with_states(halves[0]);
  EXPECT_LT(
      max(abs(lstm(halves[1], {.initial_states = {first[1], first[2]}}) - lstm(x))).item<double>(),
      1e-6);
}

TEST(Layers, AttentionIgnoresMaskedKeys) {
  const layers::MultiHeadAttention attend(VariableStore(), "attend", 2, 2, 3);
  Random random(1);
  const Tensor x = random_tensor(random, {DType::Float32, {2, 4, 2}});
  const Tensor masked = attend(x, x, {.mask = less(arange(0, 4), 2)});
  EXPECT_LT(max(abs(masked - attend(x, split(x, 2, 1)[0]))).item<double>(), 1e-6);
}

TEST(Layers, RefuseSettingsOutOfRange) {
  VariableStore store;
  EXPECT_THROW(optimizers::adam(store), ValueError);
  const layers::Embedding embed(store, "embed", 3, 2);
  EXPECT_THROW(embed(Tensor::scalar(-1)).read(), IndexError);
  EXPECT_THROW(layers::Embedding(store, "embed", 3, 2), ValueError);
  EXPECT_THROW(layers::Dense(store, "dense", 3, 0), ValueError);
  EXPECT_THROW(layers::Conv(store, "conv", 3, 4, {3}, {.groups = 2}), ValueError);
  EXPECT_THROW(layers::Dropout(store, "dropout", 1), ValueError);
  EXPECT_THROW(optimizers::sgd(store, {.learning_rate = -1}), ValueError);
  EXPECT_THROW(optimizers::sgd(store, {.clip = {.value = 1, .norm = 1}}), ValueError);
}

}  // namespace
}  // namespace steppe::testing
