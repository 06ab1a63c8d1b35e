"""Further pairs, each of a kind that the numbered rows do not reach."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.common import fitting
from bench.twins.rows.inputs import embedding
from bench.workloads import keras_models as workloads

Stack = Callable[[], list[layers.Layer]]


def classifier(
    shape: tuple[int, ...], stack: Stack, batch: int, batches: int = 1, **options: Any
) -> Program:
    model = keras.Sequential([keras.Input(shape), *stack()])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), **options)
    x = workloads.normal(batches * batch, *shape)
    y = np.zeros((len(x), *model.output_shape[1:-1]), "int32")
    return fitting(model, {"x": x, "y": y, "batch_size": batch, "shuffle": False})


def words(wrap: Callable[[layers.Layer], layers.Layer]) -> Program:
    return classifier((64, 128), lambda: [wrap(layers.Dense(10_000))], batch=16)


def images(data_format: str) -> Program:
    def stack() -> list[layers.Layer]:
        convolution = partial(layers.Conv2D, 32, 3, padding="same", data_format=data_format)
        return [
            convolution(activation="relu"),
            layers.MaxPooling2D(data_format=data_format),
            convolution(activation="relu"),
            layers.GlobalAveragePooling2D(data_format),
            layers.Dense(10),
        ]

    return classifier((16, 32, 32) if data_format == "channels_first" else (32, 32, 16), stack, 128)


class StepByStep(layers.Layer):
    def __init__(self, cell: layers.Layer) -> None:
        super().__init__()
        self.cell = cell

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.cell.units

    def build(self, shape: tuple[int, ...]) -> None:
        self.cell.build((shape[0], shape[2]))

    def call(self, x: Any) -> Any:
        states = self.cell.get_initial_state(ops.shape(x)[0])
        for time in range(x.shape[1]):
            output, states = self.cell(x[:, time], states)
        return output


def sequences(stack: Stack) -> Program:
    return classifier((50, 40), lambda: [*stack(), layers.Dense(2)], batch=256)


def last_of_all_outputs() -> list[layers.Layer]:
    return [layers.LSTM(128, return_sequences=True), layers.Lambda(lambda h: h[:, -1])]


def attending(spelling: str) -> Program:
    inputs = keras.Input((256, 256))
    if spelling == "MultiHeadAttention":
        h = layers.MultiHeadAttention(4, 64)(inputs, inputs)
    else:
        q, k, v = (layers.Reshape((256, 4, 64))(layers.Dense(256)(inputs)) for _ in range(3))
        if spelling == "einsum":
            shares = ops.softmax(ops.einsum("bqhd,bkhd->bhqk", q, k) / 8)
            h = ops.einsum("bhqk,bkhd->bqhd", shares, v)
        else:
            q, k, v = (ops.swapaxes(x, 1, 2) for x in (q, k, v))
            h = ops.swapaxes(ops.softmax(q @ ops.swapaxes(k, 2, 3) / 8) @ v, 1, 2)
        h = layers.Dense(256)(layers.Reshape((256, 256))(h))
    block = keras.Model(inputs, h)
    return classifier((256, 256), lambda: [block, layers.Dense(2)], batch=8)


def dense(width: int = 112, batch: int = 2048, **options: Any) -> Program:
    def stack() -> list[layers.Layer]:
        return [layers.Dense(width, "relu"), layers.Dense(width, "relu"), layers.Dense(62)]

    return classifier((784,), stack, batch, batches=8, **options)


def of_width(width: int, base: int) -> Twin:
    def flops(n: int) -> int:
        return n * (2 * 784 + 3 * n + 3 * 62)

    return Twin(f"{width} units, per FLOP", partial(dense, width), work=flops(width) / flops(base))


def tables(title: str, optimizer: Callable[[], Any], slots: int = 0) -> Comparison:
    twins = [
        Twin(
            f"{title}, {rows:,} rows",
            partial(embedding, rows, optimizer),
            own_bytes=(1 + slots) * rows * 256,
        )
        for rows in (50_000, 500_000)
    ]
    return Comparison(None, "embedding", twins)


def pair(
    workload: str, programs: dict[str, Callable[[], Program]], equal: bool = True
) -> Comparison:
    return Comparison(None, workload, [Twin(*entry) for entry in programs.items()], equal)


COMPARISONS = [
    pair(
        "words",
        {
            "Dense": partial(words, lambda layer: layer),
            "TimeDistributed(Dense)": partial(words, layers.TimeDistributed),
        },
    ),
    pair("images", {f: partial(images, f) for f in ("channels_last", "channels_first")}, False),
    # The second stores each step's input apart, and the third all outputs and their cotangents.
    Comparison(
        None,
        "sequences",
        [
            Twin("LSTM", partial(sequences, lambda: [layers.LSTM(128)])),
            Twin(
                "a Python loop over LSTMCell",
                partial(sequences, lambda: [StepByStep(layers.LSTMCell(128))]),
                count_limits={"bytes": 1.2},
            ),
            Twin(
                "the last of all outputs",
                partial(sequences, last_of_all_outputs),
                count_limits={"memory_bytes": 1.2},
            ),
        ],
    ),
    pair(
        "sequences",
        {
            "two LSTMs": partial(
                sequences, lambda: [layers.LSTM(128, return_sequences=True), layers.LSTM(128)]
            ),
            "one RNN of two cells": partial(
                sequences, lambda: [layers.RNN([layers.LSTMCell(128), layers.LSTMCell(128)])]
            ),
        },
    ),
    pair(
        "attention",
        {s: partial(attending, s) for s in ("MultiHeadAttention", "einsum", "matmul")},
        False,
    ),
    pair(
        "dense",
        {
            "batch 2,048": dense,
            "batch 2,047": partial(dense, batch=2047),
            "steps_per_execution=4": partial(dense, steps_per_execution=4),
        },
        False,
    ),
    *(
        Comparison(None, "dense", [of_width(base + i, base) for i in (0, -1, 1)], False)
        for base in (128, 256)
    ),
    tables("SGD with clipnorm", partial(keras.optimizers.SGD, clipnorm=1e-3)),
    tables("Adagrad", keras.optimizers.Adagrad, slots=1),
]
