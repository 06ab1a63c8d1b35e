"""Rows 44 to 46, and more of their kind: programs that would spend their time in Python."""

import contextlib
import importlib
import io
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.common import BACKEND, with_fixed_weights
from bench.twins.rows.formulas import inputs, repeated, stepping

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


def tf() -> Any:
    return importlib.import_module("steppe.tf")


def printed(h: Any) -> Any:
    tf().print("mean", ops.mean(h))
    return h


def printed_if_large(h: Any) -> Any:
    return ops.cond(ops.max(h) > 0, lambda: printed(h), lambda: h)


def asserted(h: Any) -> Any:
    tf().debugging.assert_less(ops.max(h), 1e6)
    return tf().debugging.check_numerics(h, "h")


def raising_if_nan(h: Any) -> Any:
    if ops.any(ops.isnan(h)):
        raise FloatingPointError
    return h


def training(last: Callable[[Any], Any]) -> Program:
    tf()  # On both sides, since its 4 MB are no part of a step.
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


def mean_by_where(h: Any) -> Any:
    chosen = h[:, :1] > 0
    return h + ops.sum(ops.where(chosen, h, 0.0), 0) / ops.sum(ops.cast(chosen, h.dtype))


MEANS_OF_ROWS: dict[str, Callable[[Any], Any]] = {
    "x[m] of rows": lambda h: h + ops.mean(h[h[:, 0] > 0], 0),
    "boolean_mask": lambda h: h + ops.mean(tf().boolean_mask(h, h[:, 0] > 0), 0),
    "nonzero and take": lambda h: h + ops.mean(ops.take(h, ops.nonzero(h[:, 0] > 0)[0], 0), 0),
    "where and gather_nd": lambda h: h + ops.mean(tf().gather_nd(h, tf().where(h[:, 0] > 0)), 0),
}


def calling(call: Callable[[keras.Model, Any], Any]) -> Program:
    model, x = blocks(), inputs(SHAPE)
    return repeated(lambda: np.asarray(call(model, x)), lambda: [np.asarray(call(model, x))])


DIRECT_CALLS: dict[str, Callable[[keras.Model, Any], Any]] = {
    "predict_on_batch": lambda model, x: model.predict_on_batch(x),
    "training=False": lambda model, x: model(x, training=False),
    "by keyword": lambda model, x: model(inputs=x),
    "on a tensor": lambda model, x: model(ops.convert_to_tensor(x)),
}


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
    Comparison(
        None,
        "effects",
        [
            Twin("no print", partial(training, lambda h: h)),
            Twin("a print in a branch", partial(training, printed_if_large)),
            Twin("assertions", partial(training, asserted)),
            Twin("an if that raises", partial(training, raising_if_nan), limit=2),
        ],
        countable=False,
    ),
    Comparison(
        None,
        "masks",
        [Twin("where", partial(training, mean_by_where))]
        + [Twin(name, partial(training, mean), limit=2) for name, mean in MEANS_OF_ROWS.items()],
        countable=False,
    ),
    Comparison(
        None,
        "calls",
        [Twin(name, partial(calling, call)) for name, call in DIRECT_CALLS.items()],
        countable=False,
    ),
] * (BACKEND == "steppe")
