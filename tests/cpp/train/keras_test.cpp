// The layers, optimizers and loop against Keras. tests/data/make_keras_training.py has its side.
#include <gtest/gtest.h>

#include <map>

#include "steppe/steppe.h"

namespace steppe::testing {
namespace {

class AsKeras : public ::testing::Test {
 protected:
  static Tensor recorded(const std::string& name) {
    static const auto all = [] {
      const auto file = ExportedFunction::load(STEPPE_TEST_DATA "/keras_training.steppe");
      const Tensors values = file({});
      std::map<std::string, Tensor> named;
      for (std::size_t i = 0; i < values.size(); ++i) named[file.outputs()[i].name] = values[i];
      return named;
    }();
    return all.at(name);
  }

  static void expect_close(const Tensor& found, const std::string& name) {
    ASSERT_EQ(found.shape(), recorded(name).shape()) << name;
    EXPECT_LT(max(abs(found - recorded(name))).item<double>(), 2e-5) << name;
  }

  static ArrayView first_rows(const std::string& name, std::int64_t rows) {
    const Tensor array = recorded(name);
    ArrayView view{array.read().get(), array.dtype(), array.shape()};
    view.shape[0] = rows;
    return view;
  }

  void check(const std::string& name, Trainer trainer) const {
    const std::vector<NamedVariable>& weights = model_.all();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i].variable.assign(recorded(name + ".before_" + std::to_string(i)));
    }
    const auto data = [&](std::int64_t rows) {
      return Dataset{{first_rows(name + ".x", rows)},
                     {first_rows(name + ".y", rows)},
                     first_rows(name + ".weights", rows)};
    };
    const std::vector<Logs> history = trainer.fit(
        data(11), {.batch_size = 4, .epochs = 2, .shuffle = false, .validation = data(6)});
    for (const char* key : {"loss", "metric", "val_loss", "val_metric"}) {
      expect_close(Tensor::from_vector<double>({history[0].at(key), history[1].at(key)}, {2}),
                   name + "." + key);
    }
    for (std::size_t i = 0; i < weights.size(); ++i) {
      expect_close(weights[i].variable, name + ".after_" + std::to_string(i));
    }
    expect_close(trainer.predict(data(11).inputs, 4)[0], name + ".predictions");
  }

  VariableStore model_;
};

TEST_F(AsKeras, Optimizers) {
  using namespace optimizers;
  const layers::Dense hidden(model_, "hidden", 3, 4,
                             {.activation = [](const Tensor& x) { return tanh(x); }});
  const layers::Dense head(model_, "head", 4, 2);
  const Schedule halving = [](const Tensor& steps) { return power(0.5, steps); };
  const std::map<std::string, Optimizer> cases = {
      {"nesterov",
       sgd(model_,
           {.learning_rate = 0.1, .momentum = 0.9, .nesterov = true, .clip = {.value = 0.1}})},
      {"momentum",
       sgd(model_,
           {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.1, .schedule = halving})},
      {"amsgrad",
       adam(model_, {.learning_rate = 0.1, .beta_2 = 0.5, .amsgrad = true, .clip = {.norm = 0.3}})},
      {"adamw", adamw(model_, {.learning_rate = 0.1, .clip = {.global_norm = 0.3}})},
      {"rmsprop", rmsprop(model_)},
      {"centered", rmsprop(model_, {.learning_rate = 0.01, .momentum = 0.5, .centered = true})}};
  const Forward forward = [&](const Tensors& x, bool) { return Tensors{head(hidden(x[0]))}; };
  for (const auto& [name, optimizer] : cases) {
    check(name, {forward,
                 losses::mean_squared_error(),
                 optimizer,
                 {{"metric", losses::mean_absolute_error()}}});
  }
}

TEST_F(AsKeras, EmbeddingAndMaskedLstm) {
  const layers::Embedding embed(model_, "embed", 6, 3);
  const layers::LSTM first(model_, "first", 3, 4, {.return_sequences = true});
  const layers::LSTM second(model_, "second", 4, 2, {.go_backwards = true});
  const layers::Dense head(model_, "head", 2, 1);
  const Forward forward = [&](const Tensors& x, bool) {
    return Tensors{head(second(first(embed(x[0]), {.mask = not_equal(x[0], 0)})))};
  };
  check("lstm", {forward,
                 losses::binary_crossentropy(true),
                 optimizers::adam(model_),
                 {{"metric", metrics::binary_accuracy(0)}}});
}

TEST_F(AsKeras, Gru) {
  const layers::GRU gru(model_, "gru", 3, 4, {.return_sequences = true});
  const layers::Dense head(model_, "head", 4, 3);
  check("gru", {[&](const Tensors& x, bool) { return Tensors{head(gru(x[0]))}; },
                losses::sparse_categorical_crossentropy(true),
                optimizers::sgd(model_),
                {{"metric", metrics::sparse_categorical_accuracy()}}});
}

TEST_F(AsKeras, AttentionAndLayerNormalization) {
  const layers::MultiHeadAttention attend(model_, "attend", 4, 2, 3);
  const layers::LayerNormalization normalize(model_, "normalize", 4);
  const Forward forward = [&](const Tensors& x, bool) {
    return Tensors{normalize(x[0] + attend(x[0], x[0], {.use_causal_mask = true}))};
  };
  check("attention", {forward,
                      losses::mean_absolute_error(),
                      optimizers::sgd(model_, {.learning_rate = 0.1}),
                      {{"metric", losses::mean_squared_error()}}});
}

TEST_F(AsKeras, ConvolutionAndBatchNormalization) {
  const layers::Conv conv(
      model_, "conv", 2, 4, {3, 2},
      {.strides = {2}, .padding = nn::Padding::Same, .groups = 2, .activation = nn::relu});
  const layers::BatchNormalization normalize(model_, "normalize", 4, 0.8);
  const layers::Dense head(model_, "head", 36, 3, {.use_bias = false});
  const Forward forward = [&](const Tensors& x, bool training) {
    return Tensors{nn::softmax(head(reshape(normalize(conv(x[0]), training), {-1, 36})))};
  };
  check("convolution", {forward,
                        losses::categorical_crossentropy(),
                        optimizers::sgd(model_),
                        {{"metric", metrics::categorical_accuracy()}}});
}

}  // namespace
}  // namespace steppe::testing
