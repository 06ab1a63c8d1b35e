// The `lstm` workload of keras_models.py, on the C++ layers, timed in the same way.
#include <steppe/steppe.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

using namespace steppe;
using Clock = std::chrono::steady_clock;

int main() {
  constexpr std::int64_t kBatch = 256, kBatches = 4, kSteps = 300, kFeatures = 40, kUnits = 128;
  const Tensor x = random::normal(random::key(0), {kBatches * kBatch, kSteps, kFeatures});
  const Tensor y = astype(greater(getitem(x, {Slice{}, -1, Slice{0, 1}}), 0), DType::Float32);
  const Dataset data{{{x.read().get(), x.dtype(), x.shape()}},
                     {{y.read().get(), y.dtype(), y.shape()}}};

  VariableStore model;
  const layers::LSTM lstm(model, "lstm", kFeatures, kUnits);
  const layers::Dense head(model, "head", kUnits, 1);
  Trainer trainer([&](const Tensors& inputs, bool) { return Tensors{head(lstm(inputs[0]))}; },
                  losses::binary_crossentropy(/*from_logits=*/true), optimizers::adam(model));

  std::vector<double> step_ms;
  Clock::time_point began = Clock::now();
  const auto clock_epoch = [&](std::int64_t epoch, const Logs&) {
    const std::chrono::duration<double, std::milli> taken = Clock::now() - began;
    if (epoch > 0) step_ms.push_back(taken.count() / kBatches);
    began = Clock::now();
    return true;
  };
  const auto history =
      trainer.fit(data, {.batch_size = kBatch, .epochs = 4, .on_epoch_end = clock_epoch});
  std::sort(step_ms.begin(), step_ms.end());
  std::printf("{\"step_ms\": %.1f, \"loss\": %.4f}\n", step_ms[step_ms.size() / 2],
              history.back().at("loss"));
}
