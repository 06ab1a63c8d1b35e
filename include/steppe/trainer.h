// Training a model on arrays, as Keras's `fit`, `evaluate` and `predict` do.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "steppe/optimizers.h"
#include "steppe/tensor.h"

namespace steppe {

// From a batch's inputs to its predictions.
using Forward = std::function<Tensors(const Tensors& inputs, bool training)>;
// A loss or a metric: one value for each row, or several along further axes.
using Objective = std::function<Tensor(const Tensors& targets, const Tensors& predictions)>;

// These take one target and one prediction, with any classes along the last axis.
namespace losses {
Objective mean_squared_error();
Objective mean_absolute_error();
Objective binary_crossentropy(bool from_logits = false);
Objective categorical_crossentropy(bool from_logits = false);
Objective sparse_categorical_crossentropy(bool from_logits = false);
}  // namespace losses

namespace metrics {
// For logits, pass a threshold of 0.
Objective binary_accuracy(double threshold = 0.5);
Objective categorical_accuracy();
Objective sparse_categorical_accuracy();
}  // namespace metrics

// Borrowed arrays with the same number of rows. Floats are converted to the model's dtype, a batch
// at a time.
struct Dataset {
  std::vector<ArrayView> inputs;
  std::vector<ArrayView> targets;
  // Has the loss's leading axes, such as (rows). The loss is then the mean of the weighted values,
  // and a metric their sum over the sum of the weights.
  std::optional<ArrayView> sample_weight;
};

// "loss" and the metrics over an epoch, and with "val_" before those of the validation data.
using Logs = std::map<std::string, double>;

struct FitOptions {
  std::int64_t batch_size = 32;
  // It runs the epochs from `initial_epoch` up to `epochs`.
  std::int64_t epochs = 1;
  std::int64_t initial_epoch = 0;
  bool shuffle = true;
  // An epoch's order depends only on this and its number, so a resumed run repeats it.
  std::uint64_t seed = 0;
  std::optional<Dataset> validation;
  // Returns whether to go on.
  std::function<bool(std::int64_t epoch, const Logs& logs)> on_epoch_end;
};

// Keeps a trace for each kind of batch, so `forward` must depend only on its arguments and on
// variables. Use it from one thread at a time. If a step throws, the earlier steps keep their
// effect.
class Trainer {
 public:
  Trainer(Forward forward, Objective loss, optimizers::Optimizer optimizer,
          std::map<std::string, Objective> metrics = {});

  // From now on `fit` and `evaluate` divide each batch among the ranks of an MPI job. All ranks
  // pass the same data and options, start from rank 0's variables, and get the same logs.
  void set_data_parallel(bool on);

  // The logs of each epoch. The last batch of an epoch may be short.
  std::vector<Logs> fit(const Dataset& data, const FitOptions& options = {});
  Logs evaluate(const Dataset& data, std::int64_t batch_size = 32);
  // The batches' predictions, joined along their first axes.
  Tensors predict(const std::vector<ArrayView>& inputs, std::int64_t batch_size = 32);

 private:
  class Steps;
  std::shared_ptr<Steps> steps_;
};

}  // namespace steppe
