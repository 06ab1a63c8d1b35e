// Trains an LSTM to tell whether a noisy sequence drifts upwards, and exports it.
//
//   train_lstm FOLDER
//
// It saves a checkpoint there after each epoch, and goes on from that if it is started again.
#include <steppe/steppe.h>

#include <cstdio>
#include <filesystem>
#include <random>
#include <vector>

using namespace steppe;

namespace {

constexpr std::int64_t kSteps = 20;
constexpr std::int64_t kEpochs = 5;

struct Sequences {
  Sequences(std::int64_t count, unsigned seed) : rows(count) {
    std::mt19937 random(seed);
    std::normal_distribution<float> noise;
    for (std::int64_t row = 0; row < rows; ++row) {
      rises.push_back(static_cast<float>(random() % 2));
      for (int step = 0; step < kSteps; ++step)
        values.push_back(noise(random) + rises.back() - 0.5F);
    }
  }

  Dataset dataset() const {
    return {.inputs = {{values.data(), DType::Float32, {rows, kSteps, 1}}},
            .targets = {{rises.data(), DType::Float32, {rows}}}};
  }

  std::int64_t rows;
  std::vector<float> values;
  std::vector<float> rises;
};

void train(const std::filesystem::path& folder) {
  VariableStore model(/*seed=*/0);
  const layers::LSTM lstm(model, "lstm", /*inputs=*/1, /*units=*/32);
  const layers::Dropout dropout(model, "dropout", 0.1);
  const layers::Dense head(model, "head", 32, 1);
  const Forward logits = [&](const Tensors& x, bool training) {
    return Tensors{head(dropout(lstm(x[0]), training))};
  };
  const auto optimizer =
      optimizers::adam(model, {.learning_rate = 0.01, .clip = {.global_norm = 1}});

  VariableStore progress;
  const Variable epochs_done = progress.add("epochs_done", Tensor::scalar(0));
  const std::vector<VariableStore> everything = {model, optimizer.state(), progress};
  const std::filesystem::path checkpoint = folder / "checkpoint.steppe";
  if (std::filesystem::exists(checkpoint)) load_variables(checkpoint, everything);

  const auto report_and_save = [&](std::int64_t epoch, const Logs& logs) {
    std::printf("epoch %d: loss %.3f, validation accuracy %.3f\n", static_cast<int>(epoch + 1),
                logs.at("loss"), logs.at("val_accuracy"));
    epochs_done.assign(epochs_done + 1);
    save_variables(checkpoint, everything);
    return true;
  };
  const Sequences training(2000, 1), validation(500, 2);
  Trainer trainer(logits, losses::binary_crossentropy(/*from_logits=*/true), optimizer,
                  {{"accuracy", metrics::binary_accuracy(/*threshold=*/0)}});
  trainer.fit(training.dataset(), {.batch_size = 64,
                                   .epochs = kEpochs,
                                   .initial_epoch = epochs_done.value().item<std::int64_t>(),
                                   .validation = validation.dataset(),
                                   .on_epoch_end = report_and_save});
  std::printf("accuracy %.3f\n", trainer.evaluate(validation.dataset()).at("accuracy"));

  export_function([&](const Tensors& x) { return Tensors{nn::sigmoid(logits(x, false)[0])}; },
                  folder / "lstm.steppe", {{"sequence", DType::Float32, {kBatchAxis, kSteps, 1}}},
                  {.output_names = {"probability"}});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: train_lstm FOLDER\n", stderr);
    return 2;
  }
  std::filesystem::create_directories(argv[1]);
  train(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
