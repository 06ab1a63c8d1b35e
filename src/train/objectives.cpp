// The losses and metrics of trainer.h.
#include "graph/message.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/reduction.h"
#include "steppe/trainer.h"

namespace steppe {
namespace {

enum class Targets : std::uint8_t { LikePredictions, Labels };

Shape without_last_one(Shape shape) {
  if (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  return shape;
}

// As in Keras, a last axis of length 1 may be left out. Any other difference is an error, since
// broadcasting would pair each target with every prediction.
Objective of_one_pair(const char* name, Targets kind,
                      std::function<Tensor(const Tensor& target, const Tensor& prediction)> fn) {
  return [name, kind, fn = std::move(fn)](const Tensors& targets, const Tensors& predictions) {
    if (targets.size() != 1 || predictions.size() != 1) {
      throw ValueError(graph::message(name, ": takes one target and one prediction, not ",
                                      targets.size(), " and ", predictions.size()));
    }
    const Tensor prediction =
        predictions[0].rank() == 1 ? expand_dims(predictions[0], {1}) : predictions[0];
    Shape shape = prediction.shape();
    if (kind == Targets::Labels && !shape.empty()) shape.pop_back();
    if (targets[0].shape() != shape &&
        without_last_one(targets[0].shape()) != without_last_one(shape)) {
      throw ShapeError(graph::message(name, ": targets of shape ", targets[0].shape(),
                                      " do not fit predictions of shape ", predictions[0].shape()));
    }
    const Tensor target = reshape(targets[0], shape);
    return fn(kind == Targets::Labels ? target : astype(target, prediction.dtype()), prediction);
  };
}

}  // namespace

Objective losses::mean_squared_error() {
  return of_one_pair("mean_squared_error", Targets::LikePredictions,
                     [](const Tensor& y, const Tensor& p) { return mean(square(y - p), -1); });
}

Objective losses::mean_absolute_error() {
  return of_one_pair("mean_absolute_error", Targets::LikePredictions,
                     [](const Tensor& y, const Tensor& p) { return mean(abs(y - p), -1); });
}

Objective losses::binary_crossentropy(bool from_logits) {
  return of_one_pair("binary_crossentropy", Targets::LikePredictions,
                     [=](const Tensor& y, const Tensor& p) {
                       return mean(nn::binary_crossentropy(y, p, from_logits), -1);
                     });
}

Objective losses::categorical_crossentropy(bool from_logits) {
  return of_one_pair("categorical_crossentropy", Targets::LikePredictions,
                     [=](const Tensor& y, const Tensor& p) {
                       return nn::categorical_crossentropy(y, p, from_logits);
                     });
}

Objective losses::sparse_categorical_crossentropy(bool from_logits) {
  return of_one_pair("sparse_categorical_crossentropy", Targets::Labels,
                     [=](const Tensor& y, const Tensor& p) {
                       return nn::sparse_categorical_crossentropy(y, p, from_logits);
                     });
}

Objective metrics::binary_accuracy(double threshold) {
  return of_one_pair(
      "binary_accuracy", Targets::LikePredictions, [=](const Tensor& y, const Tensor& p) {
        return mean(astype(equal(y, astype(greater(p, threshold), y.dtype())), y.dtype()), -1);
      });
}

Objective metrics::categorical_accuracy() {
  return of_one_pair(
      "categorical_accuracy", Targets::LikePredictions,
      [](const Tensor& y, const Tensor& p) { return equal(argmax(y, -1), argmax(p, -1)); });
}

Objective metrics::sparse_categorical_accuracy() {
  return of_one_pair("sparse_categorical_accuracy", Targets::Labels,
                     [](const Tensor& y, const Tensor& p) { return equal(y, argmax(p, -1)); });
}

}  // namespace steppe
