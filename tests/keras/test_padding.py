"""Padding that a mask hides changes no output, loss, metric or gradient."""

import keras
import numpy as np
import pytest
from keras import layers, metrics, ops
from reference_cases.common import with_fixed_weights

SHORT = np.random.default_rng(0).integers(1, 9, (6, 4))
ALL = {"return_sequences": True}
# With 6 steps there are as many steps as rows, and a mask broadcasts along the wrong axis.
PADDINGS = pytest.mark.parametrize("padding", [(0, 2), (3, 0)], ids=["right", "left"])


def padded(array, padding):
    return np.pad(array, [(0, 0), padding] + [(0, 0)] * (array.ndim - 2))


def embedded(*stack):
    head = [keras.Input((None,), dtype="int32"), layers.Embedding(9, 5, mask_zero=True)]
    return with_fixed_weights(keras.Sequential([*head, *stack]))


class Attending(keras.Layer):
    def __init__(self, attention):
        super().__init__()
        self.attention, self.supports_masking = attention, True

    def build(self, shape):
        self.attention.build(shape, shape)

    def call(self, x):
        return x + self.attention(x, x)


STACKS = {
    "stacked": lambda: [layers.LSTM(4, **ALL), layers.GRU(4, **ALL), layers.SimpleRNN(3)],
    "cells": lambda: [layers.RNN([layers.GRUCell(3), layers.LSTMCell(3)], **ALL), layers.GRU(2)],
    "backwards": lambda: [layers.GRU(4, go_backwards=True, **ALL), layers.LSTM(3)],
    "bidirectional": lambda: [
        layers.Bidirectional(layers.GRU(4, **ALL)),
        layers.Bidirectional(layers.LSTM(4, **ALL), merge_mode="sum"),
        layers.GlobalAveragePooling1D(),
    ],
    "group_normalization": lambda: [layers.Dense(6), layers.GroupNormalization(2), layers.GRU(3)],
    "time_distributed": lambda: [layers.TimeDistributed(layers.Dense(4)), layers.LSTM(3)],
    "attention": lambda: [
        layers.GRU(4, **ALL),
        Attending(layers.MultiHeadAttention(2, 3)),
        layers.LayerNormalization(),
        layers.GlobalAveragePooling1D(),
    ],
}


@PADDINGS
@pytest.mark.parametrize("name", STACKS)
def test_outputs(name, padding):
    model = embedded(*STACKS[name]())
    expected = model.predict_on_batch(SHORT)
    np.testing.assert_allclose(model.predict_on_batch(padded(SHORT, padding)), expected, atol=1e-5)


@PADDINGS
@pytest.mark.parametrize("go_backwards", [False, True])
def test_convolutional_lstms(go_backwards, padding):
    first = layers.ConvLSTM1D(2, 1, go_backwards=go_backwards, **ALL)
    second, x = layers.ConvLSTM1D(2, 1), SHORT[..., None, None] / 9
    short, long = (
        second(first(padded(x, amount), mask=padded(SHORT, amount) != 0))
        for amount in ((0, 0), padding)
    )
    np.testing.assert_allclose(long, short, atol=1e-6)


def test_a_stateful_bidirectional_layer_returns_its_states_and_its_mask():
    x = layers.Embedding(9, 5, mask_zero=True)(tokens := padded(SHORT, (0, 2)))
    layer = layers.Bidirectional(layers.LSTM(3, stateful=True, return_state=True, **ALL))
    outputs, *states = layer(x)
    np.testing.assert_equal(np.asarray(outputs._keras_mask), tokens != 0)
    assert len(states) == 4 and not any(hasattr(state, "_keras_mask") for state in states)


def assert_same_training(make, y, padding, pad_targets=True):
    outcomes = []
    for amount in ((0, 0), padding):
        model = make()
        targets = padded(y, amount) if pad_targets else y
        logs = model.train_on_batch(padded(SHORT, amount), targets)
        outcomes.append([logs, *model.get_weights()])
    for found, expected in zip(*outcomes, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@PADDINGS
def test_a_taggers_loss_metrics_and_gradients(padding):
    def make():
        model = embedded(layers.LSTM(4, **ALL), layers.Dense(9, "softmax"))
        scores = ["accuracy", metrics.MeanIoU(9, sparse_y_pred=False)]
        model.compile("sgd", "sparse_categorical_crossentropy", metrics=scores)
        return model

    assert_same_training(make, SHORT, padding)


@PADDINGS
def test_metrics_that_count(padding):
    def make():
        model = embedded(layers.GRU(4, **ALL), layers.Dense(1, "sigmoid"))
        scores = [
            *(metrics.AUC(), metrics.Precision(), metrics.Recall(), metrics.TrueNegatives()),
            *(metrics.FalsePositives(), metrics.BinaryIoU(), metrics.RootMeanSquaredError()),
            metrics.PrecisionAtRecall(0.5),
        ]
        model.compile("sgd", "binary_crossentropy", metrics=scores)
        return model

    assert_same_training(make, (SHORT % 2)[..., None].astype("float32"), padding)


@PADDINGS
def test_ctc(padding):
    def make():
        model = embedded(layers.Bidirectional(layers.LSTM(4, **ALL)), layers.Dense(5))
        model.compile("sgd", keras.losses.CTC(), metrics=[keras.losses.ctc])
        return model

    assert_same_training(make, SHORT[:, :2] % 4 + 1, padding, pad_targets=False)


@PADDINGS
def test_ctc_on_16_bit_logits_and_its_decoding(padding):
    model = embedded(layers.GRU(4, **ALL), layers.Dense(5, dtype="mixed_float16"))
    logits = [model(padded(SHORT, amount)) for amount in ((0, 0), padding)]
    np.testing.assert_allclose(*(keras.losses.CTC()(SHORT[:, :2] % 4 + 1, x) for x in logits), 1e-5)
    short, long = (ops.ctc_decode(x, np.full(6, x.shape[1]))[0] for x in logits)
    np.testing.assert_equal(np.asarray(long)[..., :4], np.asarray(short))


@PADDINGS
def test_a_loss_for_each_element(padding):
    def make():
        model = embedded(layers.GRU(3, **ALL))
        model.compile("sgd", lambda y, p: (y - p) ** 2)
        return model

    assert_same_training(make, np.ones((6, 4, 3), "float32"), padding)


@PADDINGS
@pytest.mark.parametrize("regularizer", ["l1", lambda y: ops.sum(y * y)], ids=["l1", "function"])
def test_activity_regularizers(regularizer, padding):
    def make():
        options = {"activity_regularizer": regularizer}
        stack = [layers.GRU(4, **ALL, **options), layers.Dense(3, "sigmoid", **options)]
        model = embedded(*stack, layers.ActivityRegularization(l2=0.1), layers.GRU(1, **options))
        model.compile("sgd", "mse")
        return model

    assert_same_training(make, SHORT[:, :1], padding, pad_targets=False)


def test_a_traced_step_follows_its_activity_regularizer():
    layer = layers.Identity(activity_regularizer=keras.regularizers.L1(1.0))
    model = keras.Sequential([keras.Input((4,)), layer])
    model.compile(loss="mse")
    losses = [model.evaluate(SHORT, SHORT, verbose=0)]
    layer.activity_regularizer.l1 = 2.0
    losses.append(model.evaluate(SHORT, SHORT, verbose=0))
    layer.activity_regularizer = None
    losses.append(model.evaluate(SHORT, SHORT, verbose=0))
    np.testing.assert_allclose(losses, np.array([1, 2, 0]) * SHORT.sum() / 6, 1e-6)


def test_group_normalization_with_nothing_masked_is_the_plain_one():
    x = ops.array(np.random.default_rng(0).standard_normal((2, 3, 4, 6), "float32"))
    layer = layers.GroupNormalization(
        2, axis=2, beta_initializer="normal", gamma_initializer="normal"
    )
    expected = layer(x)
    x._keras_mask = ops.ones((2, 3), "bool")
    np.testing.assert_allclose(layer(x), expected, atol=1e-6)


@PADDINGS
@pytest.mark.parametrize("loss", ["dice", keras.losses.Tversky(axis=(1, 2))], ids=["all", "rows"])
def test_losses_of_overlap(loss, padding):
    def make():
        model = embedded(layers.Dense(1, "sigmoid"))
        model.compile("sgd", loss)
        return model

    assert_same_training(make, SHORT[..., None] % 2, padding)


def test_attention_leaves_its_activity_regularizer_to_its_projections():
    layer = layers.MultiHeadAttention(1, 2, activity_regularizer="l2")
    layer(x := ops.ones((2, 3, 4)), x)
    assert len(layer.losses) == 4 and layer.get_config()["activity_regularizer"]


@PADDINGS
def test_attention_leaves_the_mask_on_its_inputs(padding):
    embedding, query = layers.Embedding(9, 5, mask_zero=True), ops.ones((6, 2, 5))
    first, second = layers.MultiHeadAttention(2, 3), layers.MultiHeadAttention(2, 3)

    def decoded(tokens):
        memory = embedding(tokens)
        return second(first(query, value=memory), memory)

    np.testing.assert_allclose(decoded(padded(SHORT, padding)), decoded(SHORT), atol=1e-6)


@PADDINGS
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_averages_of_each_steps_batch_normalization(policy, padding):
    def averages(tokens):
        norm = layers.BatchNormalization(momentum=0.5, dtype=policy)
        embedded(layers.TimeDistributed(norm, dtype=policy))(tokens, training=True)
        return norm.get_weights()[2:]

    expected = averages(SHORT)
    assert np.all(expected[1] != 1)
    np.testing.assert_allclose(averages(padded(SHORT, padding)), expected, rtol=1e-5)
