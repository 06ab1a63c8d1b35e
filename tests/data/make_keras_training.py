"""Writes keras_training.steppe: what Keras on JAX computes in the cases of keras_test.cpp.

    KERAS_BACKEND=jax python tests/data/make_keras_training.py

The file is a function with no inputs. For each case it gives the data, the weights before and
after two epochs, the logs and the predictions.
"""

from pathlib import Path

import keras
import numpy as np
from keras import layers, losses, metrics, optimizers

import steppe

ROWS = 11
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def labels(classes, *shape):
    return rng.integers(classes, size=(ROWS, *shape), dtype="int32")


def dense(optimizer):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(4, "tanh"), layers.Dense(2)])
    model.compile(optimizer, "mse", weighted_metrics=[metrics.MeanAbsoluteError("metric")])
    return model, normal(ROWS, 3), normal(ROWS, 2)


def lstm():
    ids = keras.Input((5,), dtype="int32")
    mask = keras.ops.not_equal(ids, 0)
    h = layers.LSTM(4, return_sequences=True)(layers.Embedding(6, 3)(ids), mask=mask)
    h = layers.LSTM(2, go_backwards=True)(h)
    model = keras.Model(ids, layers.Dense(1)(h))
    accuracy = metrics.BinaryAccuracy("metric", threshold=0)
    model.compile("adam", losses.BinaryCrossentropy(True), weighted_metrics=[accuracy])
    return model, labels(6, 5), labels(2, 1).astype("float32")


def gru():
    stack = [keras.Input((5, 3)), layers.GRU(4, return_sequences=True), layers.Dense(3)]
    model = keras.Sequential(stack)
    accuracy = metrics.SparseCategoricalAccuracy("metric")
    model.compile("sgd", losses.SparseCategoricalCrossentropy(True), weighted_metrics=[accuracy])
    return model, normal(ROWS, 5, 3), labels(3, 5)


def attention():
    x = keras.Input((5, 4))
    h = layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)
    model = keras.Model(x, layers.LayerNormalization()(x + h))
    model.compile(optimizers.SGD(0.1), "mae", weighted_metrics=[metrics.MeanSquaredError("metric")])
    return model, normal(ROWS, 5, 4), normal(ROWS, 5, 4)


def convolution():
    model = keras.Sequential(
        [
            keras.Input((6, 6, 2)),
            layers.Conv2D(4, (3, 2), strides=2, padding="same", groups=2, activation="relu"),
            layers.BatchNormalization(momentum=0.8),
            layers.Flatten(),
            layers.Dense(3, "softmax", use_bias=False),
        ]
    )
    accuracy = metrics.CategoricalAccuracy("metric")
    model.compile("sgd", "categorical_crossentropy", weighted_metrics=[accuracy])
    return model, normal(ROWS, 6, 6, 2), np.eye(3, dtype="float32")[labels(3)]


def record(model, x, y):
    before = [0.5 * normal(*w.shape) if w.trainable else w.numpy() for w in model.weights]
    model.set_weights(before)
    weights = rng.random(model(x).shape[:-1], dtype=np.float32)
    held_out = (x[:6], y[:6], weights[:6])
    options = {"batch_size": 4, "epochs": 2, "shuffle": False, "verbose": 0}
    logs = model.fit(x, y, sample_weight=weights, validation_data=held_out, **options).history
    after = {"after": model.get_weights(), "predictions": model.predict(x, verbose=0)}
    return {"x": x, "y": y, "weights": weights, "before": before, **after} | {
        name: np.float32(values) for name, values in logs.items()
    }


halving = optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
cases = {
    "nesterov": dense(optimizers.SGD(0.1, 0.9, nesterov=True, clipvalue=0.1)),
    "momentum": dense(optimizers.SGD(halving, 0.9, weight_decay=0.1)),
    "amsgrad": dense(optimizers.Adam(0.1, beta_2=0.5, amsgrad=True, clipnorm=0.3)),
    "adamw": dense(optimizers.AdamW(0.1, global_clipnorm=0.3)),
    "rmsprop": dense(optimizers.RMSprop()),
    "centered": dense(optimizers.RMSprop(0.01, momentum=0.5, centered=True)),
} | {make.__name__: make() for make in (lstm, gru, attention, convolution)}
results = {name: record(*case) for name, case in cases.items()}
steppe.export(lambda: results, Path(__file__).with_name("keras_training.steppe"))
