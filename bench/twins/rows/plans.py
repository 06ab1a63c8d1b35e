"""Rows 29 to 34: programs that once got a poor plan, or none."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.common import with_fixed_weights
from bench.twins.rows.formulas import formulas, inputs, stepping
from bench.twins.rows.inputs import embedding

NODES, EDGES, TOKENS, DEPTH = 2000, 20_000, 256, 4


def messages(x: Any, kernel: Any, ends: Any) -> Any:
    return ops.segment_sum(ops.take(x @ kernel, ends[0], 0), ends[1], NODES)


def stacked_outputs(x: Any, kernel: Any) -> Any:
    hs = ops.scan(lambda h, u: (ops.tanh(u + h @ kernel),) * 2, x[:, 0], ops.swapaxes(x, 0, 1))[1]
    return ops.swapaxes(hs, 0, 1)


def carried_buffer(x: Any, kernel: Any) -> Any:
    def turn(state: tuple[Any, Any, Any], u: Any) -> tuple[Any, None]:
        i, h, buffer = state
        h = ops.tanh(u + h @ kernel)
        return (i + 1, h, ops.slice_update(buffer, [i, 0, 0], h[None])), None

    us = ops.swapaxes(x, 0, 1)
    start = ops.array(0, "int32"), x[:, 0], ops.zeros_like(us)
    return ops.swapaxes(ops.scan(turn, start, us)[0][2], 0, 1)


def decode(x: Any, ports: Any, stacks: bool) -> Any:
    def turn(i: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        h, cache = state
        renewed = []
        for layer in range(DEPTH):
            query, key, value = ops.split(h @ ports[layer], 3, -1)
            old = (cache[:, layer, 0], cache[:, layer, 1]) if stacks else cache[layer]
            keys = ops.slice_update(old[0], [0, i, 0], key[:, None])
            values = ops.slice_update(old[1], [0, i, 0], value[:, None])
            scores = ops.where(ops.arange(TOKENS) <= i, ops.einsum("bd,btd->bt", query, keys), -1e9)
            h = ops.tanh(h + ops.einsum("bt,btd->bd", ops.softmax(scores), values))
            renewed.append(ops.stack([keys, values], 1) if stacks else [keys, values])
        return h, ops.stack(renewed, 1) if stacks else renewed

    batch, width = x.shape
    empty = [[ops.zeros((batch, TOKENS, width)) for _ in "kv"] for _ in range(DEPTH)]
    empty = ops.zeros((batch, DEPTH, 2, TOKENS, width)) if stacks else empty
    return ops.fori_loop(0, TOKENS, turn, (x, empty))[0]


def counted_loop(x: Any, kernel: Any) -> Any:
    return ops.fori_loop(0, 20, lambda i, h: ops.tanh(x + h @ kernel), x)


def while_loop(x: Any, kernel: Any, limit: int | None) -> Any:
    return ops.while_loop(
        lambda i, h: i < 20, lambda i, h: (i + 1, ops.tanh(x + h @ kernel)), (0, x), limit
    )[1]


def scaled_sgd() -> keras.optimizers.Optimizer:
    return keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD())


def one_sequence(trains: bool) -> Program:
    stack = [layers.LSTM(128, return_sequences=True), layers.GRU(128), layers.Dense(1)]
    x = h = keras.Input(batch_shape=(1, 200, 32))
    for layer in stack:
        h = layer(h)
    return stepping(with_fixed_weights(keras.Model(x, h)), inputs(x.shape), trains)


ACCUMULATING = partial(keras.optimizers.SGD, gradient_accumulation_steps=4)

COMPARISONS = [
    formulas(
        29,
        "edges",
        {"segment_sum": messages, "a ReLU on the nodes": lambda x, **w: ops.relu(messages(x, **w))},
        (NODES, 64),
        equal=False,
        kernel=(64, 64),
        ends=np.random.default_rng(0).integers(NODES, size=(2, EDGES), dtype="int32"),
    ),
    formulas(
        30,
        "recurrence",
        {"stacked outputs": stacked_outputs, "a carried buffer": carried_buffer},
        (32, 512, 64),
        kernel=(64, 64),
    ),
    formulas(
        31,
        "decoding",
        {"a list": partial(decode, stacks=False), "one tensor": partial(decode, stacks=True)},
        (2, 128),
        trains=False,
        ports=(DEPTH, 128, 384),
    ),
    formulas(
        32,
        "iteration",
        {"fori_loop": counted_loop}
        | {f"while_loop, limit {n}": partial(while_loop, limit=n) for n in (20, 500, None)},
        (1024, 64),
        kernel=(64, 64),
    ),
    Comparison(
        33,
        "embedding",
        [
            Twin("SGD", partial(embedding, 1_000_000, keras.optimizers.SGD)),
            Twin("under loss scaling", partial(embedding, 1_000_000, scaled_sgd)),
        ],
    ),
    Comparison(
        33,
        "embedding",
        [
            Twin("SGD", partial(embedding, 200_000, keras.optimizers.SGD)),
            # Keras gives it an accumulator of the table's size.
            Twin("accumulating", partial(embedding, 200_000, ACCUMULATING), memory_limit=None),
        ],
        equal_results=False,
    ),
    # These are held to JAX's time: --peers jax.
    Comparison(34, "sequence", [Twin("training at batch 1", partial(one_sequence, True))]),
    Comparison(34, "sequence", [Twin("predicting at batch 1", partial(one_sequence, False))]),
]
