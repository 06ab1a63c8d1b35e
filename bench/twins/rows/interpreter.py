"""Rows 44 to 46: programs that would spend their time in Python."""

import contextlib
import importlib
import io
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from twins.pairs import Comparison, Program, Twin
from twins.rows.common import BACKEND, with_fixed_weights
from twins.rows.formulas import inputs, repeated, stepping

SHAPE = (64, 128)


class Last(layers.Layer):
    def __init__(self, formula: Callable[[Any], Any]) -> None:
        super().__init__()
        self.formula = formula

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def call(self, x: Any) -> Any:
        return self.formula(x)


def blocks(last: Callable[[Any], Any] = lambda h: h) -> keras.Model:
    x = h = keras.Input(batch_shape=SHAPE)
    for _ in range(12):
        h = layers.LayerNormalization()(layers.Dense(128, "relu")(h))
    return with_fixed_weights(keras.Model(x, Last(last)(h)))


def printed(h: Any) -> Any:
    importlib.import_module("steppe.tf").print("mean", ops.mean(h))
    return h


def training(last: Callable[[Any], Any]) -> Program:
    importlib.import_module("steppe.tf")  # On both sides, since its 4 MB are no part of a step.
    program = stepping(blocks(last), inputs(SHAPE), trains=True)

    def quietly(run: Callable[[], object] = program.run) -> None:
        with contextlib.redirect_stderr(io.StringIO()):
            run()

    return Program(quietly, program.result)


def predicting(calls: bool) -> Program:
    model, x = blocks(), inputs(SHAPE)
    predict = (lambda: np.asarray(model(x))) if calls else partial(model.predict_on_batch, x)
    return repeated(predict, lambda: [predict()])


def by_where(h: Any) -> Any:
    return h + ops.sum(ops.where(h > 0, h, 0.0)) / 1e4


def by_mask(h: Any) -> Any:
    return h + ops.sum(h[h > 0]) / 1e4


COMPARISONS = [
    Comparison(
        44,
        "blocks",
        [
            Twin("no print", partial(training, lambda h: h)),
            Twin("tf.print", partial(training, printed)),
        ],
        countable=False,
    ),
    Comparison(
        45,
        "blocks",
        [
            Twin("where", partial(training, by_where)),
            Twin("x[m]", partial(training, by_mask), limit=2),
        ],
        countable=False,
    ),
    Comparison(
        46,
        "blocks",
        [
            Twin("predict_on_batch", partial(predicting, False)),
            Twin("model(x)", partial(predicting, True)),
        ],
    ),
] * (BACKEND == "steppe")
