"""Rows 4 to 8: recurrent layers."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.twins.pairs import LIMIT, Comparison, Program, Twin
from bench.twins.rows.common import fitting, lstm, with_fixed_weights


def recurrent(**options: Any) -> Program:
    return fitting(*lstm(**options))


def recurrent_options(cell: str) -> list[Twin]:
    changes = [
        {"dropout": 0.1},
        {"recurrent_dropout": 0.1},
        {"activation": "relu"},
        {"go_backwards": True},
        {"use_bias": False},
    ]
    # With a mask for each gate, Keras makes a product for each, and they read the same operands.
    count_limits = {"recurrent_dropout": {"bytes": 1.5, "memory_bytes": 2.0}}
    return [Twin(cell, partial(recurrent, cell=cell))] + [
        Twin(
            f"{cell} {name}={value}",
            partial(recurrent, cell=cell, **change),
            count_limits=count_limits.get(name, {}),
        )
        for change in changes
        for name, value in change.items()
    ]


class OwnLstmCell(layers.Layer):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.units, self.state_size = units, (units, units)

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight((shape[-1], 4 * self.units))
        self.recurrent_kernel = self.add_weight((self.units, 4 * self.units))
        self.bias = self.add_weight((4 * self.units,))

    def call(self, x: Any, states: Any) -> Any:
        h, c = states
        i, f, g, o = ops.split(x @ self.kernel + h @ self.recurrent_kernel + self.bias, 4, axis=-1)
        c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
        h = ops.sigmoid(o) * ops.tanh(c)
        return h, [h, c]


def around_cell(cell: Callable[[int], layers.Layer]) -> Program:
    plain, data = lstm()
    stack = [layers.RNN(cell(plain.layers[0].units)), layers.Dense(1)]
    model = keras.Sequential([keras.Input(plain.input_shape[1:]), *stack])
    model.compile("adam", plain.loss)
    return fitting(model, data)


def masked(hidden: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Program:
    """`hidden` takes the positions and a length for each row, and gives the steps to mask."""
    plain, data = lstm()
    rows, steps = data["x"].shape[:2]
    lengths = np.random.default_rng(0).integers(1, steps + 1, (rows, 1))
    data["x"][hidden(np.arange(steps), lengths)] = 0
    model = keras.Sequential([keras.Input(plain.input_shape[1:]), layers.Masking(), *plain.layers])
    model.compile("adam", plain.loss)
    return fitting(model, data)


def recurrent_flops(units: int, features: int = 40) -> int:
    """In proportion. The inputs need no gradient, so their product has one pass fewer."""
    return units * (3 * units + 2 * features)


def of_lengths(lengths: Sequence[int]) -> Program:
    """The first run is an epoch. Each turn is four of its batches, of its mean length."""
    plain, data = lstm()
    model = keras.Sequential([keras.Input((None, plain.input_shape[-1])), *plain.layers])
    model.compile("adam", plain.loss)
    from_both_ends = itertools.cycle(itertools.chain(*zip(lengths, reversed(lengths), strict=True)))

    def fit(chosen: Sequence[int]) -> None:
        batches = ((data["x"][:, :length], data["y"]) for length in chosen)
        model.fit(batches, steps_per_epoch=len(chosen), shuffle=False, verbose=0)

    with_fixed_weights(model)
    return Program(
        lambda: fit(list(itertools.islice(from_both_ends, 4))), first_run=partial(fit, lengths)
    )


CELLS = [
    Twin("LSTM", recurrent),
    Twin("RNN(LSTMCell)", partial(around_cell, layers.LSTMCell)),
    Twin("a cell of one's own", partial(around_cell, OwnLstmCell)),
    Twin("unroll=True", partial(recurrent, unroll=True), first_limit=LIMIT),
]
MASKS = [
    Twin("no mask", recurrent),
    Twin("padded right", partial(masked, lambda t, n: t >= n)),
    Twin("padded left", partial(masked, lambda t, n: t[::-1] >= n)),
    Twin("holes", partial(masked, lambda t, n: (t + n) % 5 == 0)),
    Twin("an empty row", partial(masked, lambda t, n: t >= np.where(n == n[0], 0, n))),
]
WIDTHS = [
    Twin(
        f"{units} units, per FLOP",
        partial(recurrent, units=units),
        work=recurrent_flops(units) / recurrent_flops(152),
    )
    for units in (152, 150, 149)
]
LENGTHS = [
    Twin("length 100", partial(of_lengths, [100] * 101)),
    Twin("length 150, per FLOP", partial(of_lengths, [150] * 2), work=1.5, memory_limit=None),
    Twin(
        "lengths 50 to 150",
        partial(of_lengths, range(50, 151)),
        first_limit=1.5,
        memory_as="length 150, per FLOP",
        extra_traces=100,
    ),
]

COMPARISONS = [
    Comparison(4, "lstm", recurrent_options("LSTM"), equal_results=False),
    Comparison(4, "lstm", recurrent_options("GRU"), equal_results=False),
    Comparison(5, "lstm", CELLS),
    Comparison(6, "lstm", MASKS, equal_results=False),
    Comparison(7, "lstm", WIDTHS, equal_results=False),
    Comparison(8, "lstm", LENGTHS, equal_results=False),
]
