"""Rows 35 to 40: other ways to say the same thing."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.common import with_fixed_weights
from bench.twins.rows.formulas import formulas, inputs, stepping

WORDS = 2000


def five_maxima(x: Any, table: Any) -> Any:
    scores, found = x @ table, []
    for _ in range(5):
        best = ops.argmax(scores, 1, keepdims=True)
        found.append(ops.take_along_axis(scores, best, 1))
        scores = ops.where(ops.arange(scores.shape[1]) == best, -np.inf, scores)
    return ops.concatenate(found, 1)


def pooled(activation: Any, x: Any, kernel: Any) -> Any:
    return ops.max_pool(activation(ops.conv(x, kernel, padding="same")), 2, 2)


def carried_vector(x: Any, rates: Any) -> Any:
    return ops.scan(lambda h, u: (ops.tanh(rates * h + u), None), ops.zeros(64), x[0])[0]


def carried_scalars(x: Any, rates: Any) -> Any:
    def turn(h: dict[int, Any], u: Any) -> tuple[dict[int, Any], None]:
        return {i: ops.tanh(rates[i] * h[i] + u[i]) for i in h}, None

    return ops.stack(list(ops.scan(turn, {i: ops.zeros(()) for i in range(64)}, x[0])[0].values()))


def heads(count: int) -> Program:
    x = keras.Input(batch_shape=(1024, 256))
    h = layers.Dense(256, "relu")(x)
    outputs = [layers.Dense(32 // count)(h) for _ in range(count)]
    model = with_fixed_weights(keras.Model(x, outputs if count > 1 else outputs[0]))
    return stepping(
        model, inputs(x.shape), trains=True, loss=["mse"] * count if count > 1 else "mse"
    )


COMPARISONS = [
    formulas(
        35,
        "retrieval",
        {"five arg-maxes": five_maxima, "top_k": lambda x, table: ops.top_k(x @ table, 5)[0]},
        (64, 32),
        table=(32, 20_000),
    ),
    formulas(
        36,
        "scores",
        {
            "a product": lambda x, u, c: ops.tanh((x @ u) @ ops.transpose(c)),
            "a broadcast and a sum": lambda x, u, c: ops.tanh(ops.sum((x @ u)[:, None] * c, -1)),
        },
        (1024, 64),
        u=(64, 64),
        c=(256, 64),
    ),
    formulas(
        37,
        "lookup",
        {
            "take": lambda x, table, ids: x * ops.take(table, ids, 0),
            "one_hot @ W": lambda x, table, ids: x * (ops.one_hot(ids, WORDS) @ table),
        },
        (4096, 64),
        table=(WORDS, 64),
        ids=np.random.default_rng(0).integers(WORDS, size=4096, dtype="int32"),
    ),
    formulas(
        38,
        "pooling",
        {
            "relu": partial(pooled, ops.relu),
            "maximum": partial(pooled, lambda h: ops.maximum(h, 0)),
        },
        (64, 32, 32, 3),
        kernel=(3, 3, 3, 32),
    ),
    formulas(
        39,
        "recurrence",
        {"a vector of 64": carried_vector, "a dict of 64 scalars": carried_scalars},
        (1, 2000, 64),
        rates=(64,),
    ),
    Comparison(
        40,
        "heads",
        [Twin("Dense(32)", partial(heads, 1)), Twin("32 heads", partial(heads, 32))],
        False,
    ),
]
