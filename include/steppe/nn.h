// Activations, losses and normalisation, under Keras's names.
#pragma once

#include <optional>
#include <utility>

#include "steppe/operand.h"

namespace steppe::nn {

// NaN passes, and the gradient at 0 is 0.
Tensor relu(const Tensor& x);
Tensor relu6(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.2);
Tensor elu(const Tensor& x, double alpha = 1);
Tensor celu(const Tensor& x, double alpha = 1);
Tensor selu(const Tensor& x);
// `approximate` takes the tanh form instead of the erf form.
Tensor gelu(const Tensor& x, bool approximate = true);
Tensor sigmoid(const Tensor& x);
Tensor log_sigmoid(const Tensor& x);
Tensor hard_sigmoid(const Tensor& x);
Tensor sparse_sigmoid(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor hard_silu(const Tensor& x);
Tensor mish(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor sparse_plus(const Tensor& x);
Tensor squareplus(const Tensor& x, double b = 4);
Tensor softsign(const Tensor& x);
Tensor hard_tanh(const Tensor& x);
Tensor tanh_shrink(const Tensor& x);
Tensor soft_shrink(const Tensor& x, double threshold = 0.5);
Tensor hard_shrink(const Tensor& x, double threshold = 0.5);
// `x` where it exceeds `limit`, and `value` elsewhere.
Tensor threshold(const Tensor& x, double limit, double value);
Tensor glu(const Tensor& x, int axis = -1);

Tensor softmax(const Tensor& x, const Axes& axes = -1);
Tensor log_softmax(const Tensor& x, const Axes& axes = -1);
Tensor sparsemax(const Tensor& x, int axis = -1);

// `output` holds logits or probabilities. Probabilities are normalised along the class axis, and
// kept `epsilon` away from 0 and 1. The result has no class axis.
Tensor categorical_crossentropy(const Tensor& target, const Tensor& output,
                                bool from_logits = false, int axis = -1, double epsilon = 1e-7);
// A label outside [0, classes) raises IndexError.
Tensor sparse_categorical_crossentropy(const Tensor& labels, const Tensor& output,
                                       bool from_logits = false, int axis = -1,
                                       double epsilon = 1e-7);
// Element by element.
Tensor binary_crossentropy(const Tensor& target, const Tensor& output, bool from_logits = false,
                           double epsilon = 1e-7);
// The peak signal-to-noise ratio over all elements, in decibels. `max_value` is the peak.
Tensor psnr(const Tensor& a, const Tensor& b, const Operand& max_value);

// The mean and the variance. A float16 variance saturates at the largest finite value instead of
// overflowing.
std::pair<Tensor, Tensor> moments(const Tensor& x, const Axes& axes, bool keepdims = false);
// The statistics, `offset` and `scale` are vectors along `axis`.
Tensor batch_normalization(const Tensor& x, const Tensor& mean, const Tensor& variance, int axis,
                           const std::optional<Tensor>& offset = {},
                           const std::optional<Tensor>& scale = {}, double epsilon = 1e-3);

}  // namespace steppe::nn
