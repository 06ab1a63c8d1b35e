"""Single layers: their results, and the gradients for their weights and inputs."""

from functools import partial

import keras
import numpy as np
from keras import layers, ops

from .common import normal, results_and_gradients, with_fixed_weights

SEQUENCE, IMAGE = (4, 5, 6), (2, 4, 4, 3)
# Padded right, padded left, holes, and an empty row.
MASK = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1], [1, 0, 1, 0, 1], [0, 0, 0, 0, 0]], bool)


class LeakyCell(layers.Layer):
    """Its output is not its state."""

    state_size = output_size = 3

    def build(self, shape):
        self.kernel = self.add_weight((shape[-1], 3))

    def call(self, x, states):
        state = 0.5 * states[0] + ops.tanh(x @ self.kernel)
        return ops.sin(state), [state]


def differentiate(make, *shapes, **arguments):
    layer = make()
    inputs = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    layer.build(list(shapes) if len(shapes) > 1 else shapes[0])
    with_fixed_weights(layer)

    def call(*x):
        return layer(list(x) if len(x) > 1 else x[0], **arguments)

    return results_and_gradients(call, inputs, layer.trainable_variables)


def case(layer, *options, on=(SEQUENCE,), call=None, **named_options):
    return partial(differentiate, lambda: layer(*options, **named_options), *on, **call or {})


ALL = {"return_sequences": True, "return_state": True}
MASKED, TRAINING, PAIR = {"mask": MASK}, {"training": True}, (SEQUENCE, SEQUENCE)

CASES = {
    "simple_rnn": case(layers.SimpleRNN, 3, **ALL),
    "lstm_backwards": case(layers.LSTM, 3, go_backwards=True, use_bias=False, **ALL),
    "lstm_masked": case(layers.LSTM, 3, call=MASKED, **ALL),
    "lstm_masked_to_zero": case(layers.LSTM, 3, zero_output_for_mask=True, call=MASKED, **ALL),
    "gru_unrolled": case(layers.GRU, 3, unroll=True, reset_after=False, **ALL),
    "gru_masked_backwards": case(layers.GRU, 3, go_backwards=True, call=MASKED, **ALL),
    "own_cell": case(lambda: layers.RNN(LeakyCell(), **ALL)),
    "own_cell_masked": case(lambda: layers.RNN(LeakyCell(), **ALL), call=MASKED),
    "stacked_cells": case(lambda: layers.RNN([layers.LSTMCell(3), layers.GRUCell(2)], **ALL)),
    "bidirectional": case(lambda: layers.Bidirectional(layers.LSTM(3, **ALL), merge_mode="ave")),
    "time_distributed": case(lambda: layers.TimeDistributed(layers.Dense(2))),
    "einsum_dense": case(layers.EinsumDense, "abc,cde->abde", (5, 2, 3), bias_axes="de"),
    "masking": case(layers.Masking),
    "add": case(layers.Add, on=(SEQUENCE, (4, 1, 6))),
    "subtract": case(layers.Subtract, on=PAIR),
    "multiply": case(layers.Multiply, on=PAIR),
    "average": case(layers.Average, on=PAIR),
    "maximum": case(layers.Maximum, on=PAIR),
    "minimum": case(layers.Minimum, on=PAIR),
    "concatenate": case(layers.Concatenate, 1, on=PAIR),
    "dot": case(layers.Dot, 2, normalize=True, on=PAIR),
    "flatten": case(layers.Flatten),
    "reshape": case(layers.Reshape, (-1, 3)),
    "permute": case(layers.Permute, (2, 1)),
    "repeat_vector": case(layers.RepeatVector, 3, on=[(4, 2)]),
    "cropping": case(layers.Cropping2D, ((1, 0), (1, 2)), on=[IMAGE]),
    "zero_padding": case(layers.ZeroPadding2D, ((1, 0), (2, 1)), on=[IMAGE]),
    "up_sampling_1d": case(layers.UpSampling1D, 2),
    "up_sampling_2d": case(layers.UpSampling2D, (2, 3), on=[IMAGE]),
    "relu": case(layers.ReLU, max_value=1.0, negative_slope=0.1, threshold=0.2),
    "leaky_relu": case(layers.LeakyReLU),
    "prelu": case(layers.PReLU),
    "elu": case(layers.ELU, 0.5),
    "softmax_masked": case(layers.Softmax, on=[(3, 5)], call={"mask": MASK[:3]}),
    "softmax_two_axes": case(layers.Softmax, (1, 2)),
    "batch_normalization": case(layers.BatchNormalization, call=TRAINING),
    "batch_normalization_masked": case(layers.BatchNormalization, call=TRAINING | MASKED),
    "batch_normalization_inference": case(layers.BatchNormalization, 1),
    "layer_normalization": case(layers.LayerNormalization, (1, 2)),
    "group_normalization": case(layers.GroupNormalization, 2),
    "rms_normalization": case(layers.RMSNormalization),
    "layer_normalization_last_axis": case(layers.LayerNormalization, center=False, epsilon=1e-12),
    "group_normalization_image": case(layers.GroupNormalization, 2, on=[(2, 3, 3, 4)]),
    "instance_normalization": case(layers.GroupNormalization, -1, axis=1, on=[IMAGE]),
    "rms_normalization_two_axes": case(layers.RMSNormalization, [1, 2]),
    "unit_normalization": case(layers.UnitNormalization),
    "normalization": case(layers.Normalization, mean=0.5, variance=2.0),
    "rescaling": case(layers.Rescaling, 0.5, 1.0),
    "global_average_masked": case(
        layers.GlobalAveragePooling1D, on=[(3, 5, 2)], call={"mask": MASK[:3]}
    ),
}


def activation(name):
    return results_and_gradients(getattr(keras.activations, name), [3 * normal(4, 6)])


def threshold():
    return results_and_gradients(lambda x: keras.activations.threshold(x, 0.5, -1), [normal(4, 6)])


# The results of Keras 3.15's sparsemax on JAX do not sum to 1. test_backend.py checks ours.
LEFT_OUT = {"get", "serialize", "deserialize", "threshold", "sparsemax"}
CASES |= {"activation_threshold": threshold} | {
    f"activation_{name}": partial(activation, name)
    for name in dir(keras.activations)
    if not name.startswith("_") and name not in LEFT_OUT
}
