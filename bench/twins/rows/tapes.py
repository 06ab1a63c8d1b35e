"""Rows 1 to 3: tape-style loops, which steppe and TensorFlow spell alike."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
from keras import ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.common import (
    BACKEND,
    Data,
    engine,
    finish_pending_work,
    lstm,
    with_fixed_weights,
)


class TwoLosses:
    """The `lstm` workload as a tape-style loop, with a second loss that trains the head alone."""

    def __init__(self, model: keras.Model) -> None:
        self.forward, self.loss = model, model.loss
        self.all, self.head = model.trainable_weights, model.layers[-1].trainable_weights
        self.optimizers = [keras.optimizers.Adam(), keras.optimizers.Adam()]
        self.optimizers[0].build(self.all)
        self.optimizers[1].build(self.head)

    def losses(self, x: Any, y: Any) -> tuple[Any, Any]:
        logits = self.forward(x)
        return self.loss(y, logits), ops.mean(ops.square(logits - y))

    def update(self, for_all: Any, for_head: Any) -> None:
        self.optimizers[0].apply(for_all, self.all)
        self.optimizers[1].apply(for_head, self.head)

    def one_tape_after_another(self, x: Any, y: Any) -> None:
        with engine.GradientTape() as tape:
            first, _ = self.losses(x, y)
        for_all = tape.gradient(first, self.all)
        with engine.GradientTape() as tape:
            _, second = self.losses(x, y)
        self.update(for_all, tape.gradient(second, self.head))

    def persistent_tape(self, x: Any, y: Any, read_loss: bool = False) -> None:
        with engine.GradientTape(persistent=True) as tape:
            first, second = self.losses(x, y)
        if read_loss:
            float(first)
        self.update(tape.gradient(first, self.all), tape.gradient(second, self.head))

    def side_by_side(self, x: Any, y: Any) -> None:
        with engine.GradientTape() as one, engine.GradientTape() as other:
            first, second = self.losses(x, y)
        self.update(one.gradient(first, self.all), other.gradient(second, self.head))


def batches_of(data: Data) -> Iterator[list[Any]]:
    for first in range(0, len(data["x"]), data["batch_size"]):
        yield [ops.array(data[name][first : first + data["batch_size"]]) for name in "xy"]


def tapes(form: Callable[..., None], decorated: str | None = "step", **options: Any) -> Program:
    model, data = lstm(batches=2)
    loop = TwoLosses(with_fixed_weights(model))
    if decorated == "forward":
        loop.forward = engine.function(model)

    def plain_step(x: Any, y: Any) -> None:
        form(loop, x, y, **options)

    step = engine.function(plain_step) if decorated == "step" else plain_step

    def run() -> None:
        for batch in batches_of(data):
            step(*batch)
        finish_pending_work()

    return Program(run, model.get_weights)


def scheduled(argument: Callable[[Any], Any]) -> Program:
    """A step that is told its rate and its number, which change with every call."""
    model, data = lstm(batches=2)
    loop = TwoLosses(with_fixed_weights(model))
    numbers = itertools.count(1)

    @engine.function
    def step(x: Any, y: Any, rate: Any, number: Any) -> None:
        loop.optimizers[0].learning_rate = rate
        with engine.GradientTape(persistent=True) as tape:
            first, second = loop.losses(x, y)
            second *= ops.minimum(1.0, ops.cast(number, "float32") / 100)
        loop.update(tape.gradient(first, loop.all), tape.gradient(second, loop.head))

    def run() -> None:
        for batch in batches_of(data):
            number = next(numbers)
            step(*batch, argument(1e-3 * 0.99**number), argument(number))

    return Program(run, model.get_weights)


persistent = partial(tapes, TwoLosses.persistent_tape)

ARRANGEMENTS = [
    Twin("one tape after another", partial(tapes, TwoLosses.one_tape_after_another)),
    Twin("a persistent tape", persistent),
    Twin("two tapes in one with", partial(tapes, TwoLosses.side_by_side)),
]
DECORATORS = [
    Twin("step decorated", persistent),
    # In place of the step, the model, the loss and the two optimizers have a trace each.
    Twin("no decorator", partial(persistent, None), extra_traces=3),
    Twin("forward pass decorated", partial(persistent, "forward"), extra_traces=3),
    Twin(
        "loss read before gradient", partial(persistent, None, read_loss=True), 1.45, extra_traces=3
    ),
]
NUMBERS = [
    Twin("rate and step as tensors", partial(scheduled, ops.array)),
    # A number is compiled in until it has been seen to change.
    Twin("as Python numbers", partial(scheduled, lambda number: number), extra_traces=1),
]

COMPARISONS = [
    Comparison(row, "lstm", twins)
    for row, twins in {1: ARRANGEMENTS, 2: DECORATORS, 3: NUMBERS}.items()
    if BACKEND in ("steppe", "tensorflow")
]
