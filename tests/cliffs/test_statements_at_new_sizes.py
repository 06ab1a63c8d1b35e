"""The cliff finder's statements give at new sizes what their own traces give."""

import functools
import math
import re

import keras
import numpy as np
import pytest
from keras import ops

import steppe
from bench.cliffs.moves import SINGLE, SPELT
from bench.cliffs.programs import NAMES

SHAPES = {2: (9, 12), 3: (3, 7, 6), 4: (2, 7, 9, 6)}
# The first three make the range 9 to 64. The others are its ends, and lengths that coincide with
# another, or have many divisors or none.
FIRST, LATER = (19, 32, 25), (24, 27, 12, 9, 10, 64, 60, 61)
STATEMENTS = [
    (move.ranks[i % len(move.ranks)], text)
    for move in SPELT + SINGLE
    for i, text in enumerate(move.spellings)
    if "random" not in move.traits and not re.search(r"\b(seeds|R)\b", text)
]


def counting(shape):
    return ops.reshape(ops.arange(math.prod(shape)), shape)


def weights(*shape):
    return ops.sin(ops.cast(counting(shape), "float32")) / 4


class Layers:
    """Stands for keras.layers, and gives a statement the same layers in each call."""

    def __init__(self):
        self.made = {}

    def __getattr__(self, name):
        return functools.partial(self.layer, name)

    def layer(self, name, /, *args, **options):
        key = name, str([x.name if isinstance(x, keras.Layer) else x for x in args]), str(options)
        if key not in self.made:
            self.made[key] = getattr(keras.layers, name)(*args, **options)
        return self.made[key]


def step_of(text, axis):
    names = NAMES | {
        "a": axis,
        "n": 8,
        "k": 2,
        "L": Layers(),
        "w": weights,
        "wt": lambda *shape: ops.transpose(weights(*shape)),
        "chance": lambda *shape: counting(shape) % 3 != 1,
        "ids": lambda high, *shape: counting(shape) * 7 % high,
    }
    statement = eval(f"lambda x, y, b, t, d, m: {text}", names)

    def loss(x, y):
        result = statement(x, y, x.shape[0], x.shape[1], x.shape[-1], x.shape[axis])
        return ops.sum(result * weights(*result.shape))

    return lambda x, y: steppe.value_and_grad(loss)(x, y)


def shares_traces(rank, text, varying):
    """Checks each result that comes without a trace."""
    rng = np.random.default_rng(0)

    def inputs(length):
        shape = [length if axis == varying else n for axis, n in enumerate(SHAPES[rank])]
        return [ops.convert_to_tensor(rng.standard_normal(shape, "float32")) for _ in range(2)]

    step = step_of(text, 1)
    try:
        for length in FIRST:
            step(*inputs(length))
    except (ValueError, IndexError):
        return False  # A layer's weights, or a reshape, fix that length.
    shared = steppe.function(step)
    for length in FIRST:
        shared(*inputs(length))
    for length in LATER:
        arguments, traces = inputs(length), steppe.config.counters().traces
        found = shared(*arguments)
        if steppe.config.counters().traces > traces:
            return length != LATER[0]
        for a, b in zip(found, steppe.function(step)(*arguments), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3, err_msg=f"{text} at {length}")
    return True


@pytest.mark.parametrize("varying", [0, 1], ids=["batch", "time"])
def test_a_shared_trace_gives_what_a_fresh_one_does(varying):
    chosen = STATEMENTS[varying::16]
    assert sum(shares_traces(rank, text, varying) for rank, text in chosen) > len(chosen) / 3
