"""Models of any number of layers, for timing the tracer and the compiler."""

import gc
import time
from typing import Any

import keras
import numpy as np
from keras import layers

BATCH = 64


def dense(count: int, width: int) -> keras.Model:
    stack = [layers.Dense(width, activation="relu") for _ in range(count)]
    return keras.Sequential([keras.Input((width,)), *stack])


def differing_widths(count: int, width: int) -> keras.Model:
    stack = [layers.Dense(width + i * 7 % 97, activation="relu") for i in range(count)]
    return keras.Sequential([keras.Input((width,)), *stack])


def residual(count: int, width: int) -> keras.Model:
    x = inputs = keras.Input((width,))
    for _ in range(count):
        x = layers.LayerNormalization()(x + layers.Dense(width, activation="gelu")(x))
    return keras.Model(inputs, x)


def convolutions(count: int, width: int) -> keras.Model:
    x = inputs = keras.Input((8, 8, width // 4))
    for _ in range(count):
        x = layers.Conv2D(width // 4, 3, padding="same")(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    return keras.Model(inputs, x)


def attention(count: int, width: int) -> keras.Model:
    x = inputs = keras.Input((8, width))
    for _ in range(count // 2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
    return keras.Model(inputs, x)


class UnrolledGRU(keras.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = layers.GRUCell(width)

    def build(self, shape: tuple[int, ...]) -> None:
        self.cell.build((shape[0], shape[2]))

    def call(self, x: Any) -> Any:
        h = keras.ops.zeros((keras.ops.shape(x)[0], self.cell.units))
        for step in range(x.shape[1]):
            h, _ = self.cell(x[:, step], [h])
        return h


def unrolled(count: int, width: int) -> keras.Model:
    return keras.Sequential([keras.Input((count, 8)), UnrolledGRU(width)])


def recurrent(count: int, width: int) -> keras.Model:
    stack = [layers.LSTM(width, return_sequences=True) for _ in range(count // 4)]
    return keras.Sequential([keras.Input((6, width)), *stack])


def outputs(count: int, width: int) -> keras.Model:
    inputs = keras.Input((width,))
    return keras.Model(inputs, [layers.Dense(1)(inputs) for _ in range(count)])


MODELS = {
    build.__name__: build
    for build in (
        *(dense, differing_widths, residual, convolutions),
        *(attention, unrolled, recurrent, outputs),
    )
}


def seconds_to_compile(name: str, count: int, width: int) -> float:
    """The first step's CPU time, less a later step's."""
    model = MODELS[name](count, width)
    model.compile("adam", ["mse"] * len(model.outputs) if len(model.outputs) > 1 else "mse")
    model.optimizer.build(model.trainable_variables)
    x, *ys = (np.ones((BATCH, *t.shape[1:]), "float32") for t in model.inputs + model.outputs)
    for variable in model.variables + model.optimizer.variables:
        variable.numpy()
    gc.collect()
    marks = [time.thread_time()]
    for _ in range(2):
        model.train_on_batch(x, ys if len(ys) > 1 else ys[0])
        marks.append(time.thread_time())
    return (marks[1] - marks[0]) - (marks[2] - marks[1])
