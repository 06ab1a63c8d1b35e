"""The parts that the healthy and the planted scripts share. Each script loops for a fixed time."""

import os
import time

import keras
import numpy as np
from keras import layers

SECONDS = float(os.environ.get("SCRIPT_SECONDS", 1.5))
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape).astype("float32")


def steps():
    """The clock starts after the third step, when tracing and compiling are over."""
    yield from range(3)
    end, step = time.monotonic() + SECONDS, 3
    while time.monotonic() < end:
        yield step
        step += 1


def fit(model, x, y=None, batch_size=64, callbacks=(), **options):
    clock = steps()

    def stop_in_time(epoch, logs):
        model.stop_training = next(clock, None) is None

    next(clock), next(clock), next(clock)
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=stop_in_time), *callbacks]
    model.fit(x, y, batch_size, epochs=10_000, callbacks=callbacks, verbose=0, **options)


def classify(x, body, classes=10, optimizer="adam", metrics=("accuracy",), **options):
    inputs = keras.Input(x.shape[1:], dtype=x.dtype)
    model = keras.Sequential([inputs, *body, layers.Dense(classes, "softmax")], name="model")
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=list(metrics))
    fit(model, x, rng.integers(classes, size=len(x)), **options)


def between_dense(function):
    """Trains two dense layers with `function` between them, as the layer model/extra."""
    extra = layers.Lambda(function, output_shape=(256,), name="extra")
    classify(normal(2048, 256), [layers.Dense(256, "relu"), extra, layers.Dense(256, "relu")])


def mlp(*widths):
    return keras.Sequential(
        [keras.Input(widths[:1])] + [layers.Dense(n, "relu") for n in widths[1:]]
    )
