"""The programs that twins.py compares. To add a row, add a `Comparison` at the end."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import keras_workloads as workloads
import numpy as np
import pandas as pd
from albert_variants import albert
from keras import layers, ops

import steppe

# One function does the timed work, and the other reads what equal programs must agree on.
Program = tuple[Callable[[], object], Callable[[], list[np.ndarray]]]


@dataclass
class Twin:
    name: str
    prepare: Callable[[], Program]
    # The most time that it may take, as a multiple of A's.
    limit: float = 1.15
    # Its arithmetic as a multiple of A's, where the limit is per FLOP.
    work: float = 1.0
    # Time that each run may take on top of that.
    extra_seconds: float = 0.0
    # Whether the limit also holds for the first run, with its tracing and compiling.
    first_run_too: bool = False
    # The limit on that first run, if it is another.
    first_limit: float | None = None
    # The name of the twin whose memory this one is held to, if that is not A.
    memory_as: str | None = None


@dataclass
class Comparison:
    row: int
    workload: str
    # The first is A.
    twins: list[Twin]
    equal_results: bool = True
    rounds: int = 9


def with_fixed_weights(model: keras.Model) -> keras.Model:
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(-0.1, 0.1, w.shape) for w in model.weights])
    return model


def fitting(model: keras.Model, data: dict[str, Any]) -> Program:
    with_fixed_weights(model)
    return partial(model.fit, **data, verbose=0), model.get_weights


def recurrent(**options: Any) -> Program:
    return fitting(*workloads.lstm(**options))


def recurrent_flops(units: int, features: int = 40) -> int:
    """In proportion. The inputs need no gradient, so their product has one pass fewer."""
    return units * (3 * units + 2 * features)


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
    plain, data = workloads.lstm()
    stack = [layers.RNN(cell(plain.layers[0].units)), layers.Dense(1)]
    model = keras.Sequential([keras.Input(plain.input_shape[1:]), *stack])
    model.compile("adam", plain.loss)
    return fitting(model, data)


class TwoLosses:
    """The `lstm` workload as a tape-style loop, with a second loss that trains the head alone."""

    def __init__(self, model: keras.Model) -> None:
        self.forward, self.loss = model, model.loss
        self.all, self.head = model.trainable_weights, model.layers[-1].trainable_weights
        self.optimizers = [keras.optimizers.Adam(), keras.optimizers.Adam()]

    def losses(self, x: Any, y: Any) -> tuple[Any, Any]:
        logits = self.forward(x)
        return self.loss(y, logits), ops.mean(ops.square(logits - y))

    def update(self, for_all: Any, for_head: Any) -> None:
        self.optimizers[0].apply(for_all, self.all)
        self.optimizers[1].apply(for_head, self.head)

    def one_tape_after_another(self, x: Any, y: Any) -> None:
        with steppe.GradientTape() as tape:
            first, _ = self.losses(x, y)
        for_all = tape.gradient(first, self.all)
        with steppe.GradientTape() as tape:
            _, second = self.losses(x, y)
        self.update(for_all, tape.gradient(second, self.head))

    def persistent_tape(self, x: Any, y: Any, read_loss: bool = False) -> None:
        with steppe.GradientTape(persistent=True) as tape:
            first, second = self.losses(x, y)
        if read_loss:
            float(first)
        self.update(tape.gradient(first, self.all), tape.gradient(second, self.head))

    def side_by_side(self, x: Any, y: Any) -> None:
        with steppe.GradientTape() as one, steppe.GradientTape() as other:
            first, second = self.losses(x, y)
        self.update(one.gradient(first, self.all), other.gradient(second, self.head))


def tapes(form: Callable[..., None], decorated: str | None = "step", **options: Any) -> Program:
    model, data = workloads.lstm()
    loop = TwoLosses(with_fixed_weights(model))
    if decorated == "forward":
        loop.forward = steppe.function(model)

    def plain_step(x: Any, y: Any) -> None:
        form(loop, x, y, **options)

    step = steppe.function(plain_step) if decorated == "step" else plain_step

    def run() -> None:
        for first in range(0, len(data["x"]), data["batch_size"]):
            step(*(ops.array(data[name][first : first + data["batch_size"]]) for name in "xy"))
        steppe.evaluate()

    return run, model.get_weights


def scheduled(argument: Callable[[Any], Any]) -> Program:
    """A tape-style step that is told its rate and its number, which change with every call."""
    model, data = workloads.lstm()
    loop = TwoLosses(with_fixed_weights(model))
    numbers = itertools.count(1)

    @steppe.function
    def step(x: Any, y: Any, rate: Any, number: Any) -> None:
        loop.optimizers[0].learning_rate = rate
        with steppe.GradientTape(persistent=True) as tape:
            first, second = loop.losses(x, y)
            second *= ops.minimum(1.0, ops.cast(number, "float32") / 100)
        loop.update(tape.gradient(first, loop.all), tape.gradient(second, loop.head))

    def run() -> None:
        for first in range(0, len(data["x"]), data["batch_size"]):
            batch = (ops.array(data[name][first : first + data["batch_size"]]) for name in "xy")
            number = next(numbers)
            step(*batch, argument(1e-3 * 0.99**number), argument(number))

    return run, model.get_weights


def masked(hidden: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Program:
    """`hidden` takes the positions and a length for each row, and gives the steps to mask."""
    plain, data = workloads.lstm()
    rows, steps = data["x"].shape[:2]
    lengths = np.random.default_rng(0).integers(1, steps + 1, (rows, 1))
    data["x"][hidden(np.arange(steps), lengths)] = 0
    model = keras.Sequential([keras.Input(plain.input_shape[1:]), layers.Masking(), *plain.layers])
    model.compile("adam", plain.loss)
    return fitting(model, data)


def of_lengths(lengths: Sequence[int]) -> Program:
    plain, data = workloads.lstm()
    model = keras.Sequential([keras.Input((None, plain.input_shape[-1])), *plain.layers])
    model.compile("adam", plain.loss)
    x, y = (data[name][: data["batch_size"]] for name in "xy")

    def run() -> None:
        batches = ((x[:, :length], y) for length in lengths)
        model.fit(batches, steps_per_epoch=len(lengths), shuffle=False, verbose=0)

    return run, with_fixed_weights(model).get_weights


def weighted(workload: str, training: Any = None, validation: Any = None) -> Program:
    """Each option makes weights from an array of ones, so that the results stay equal."""
    if workload == "mlp":
        # A quarter of the rows: five processes hold their data at once.
        model, data = workloads.mlp(rows=174_483, held_out=29_081, weighted=False)
    else:
        model, data = workloads.small()
        model.compile("adam", model.loss, weighted_metrics=["accuracy"])
        data["validation_data"] = (data["x"][:10_000], data["y"][:10_000])
    if training:
        data["sample_weight"] = training(np.ones(len(data["x"])))
    if validation:
        data["validation_data"] += (validation(np.ones(len(data["validation_data"][0]))),)
    return fitting(model, data)


def transformer(policy: str = "float32", **options: Any) -> Program:
    keras.config.set_dtype_policy(policy)
    return fitting(*albert(**options))


def transformers(row: int, variants: dict[str, dict[str, Any]], equal: bool) -> Comparison:
    twins = [Twin(name, partial(transformer, **options)) for name, options in variants.items()]
    return Comparison(row, "albert", twins, equal, rounds=3)


def embedding(rows: int, used: int = 1000, width: int = 64, batch: int = 256) -> Program:
    """Every table gets the same ids, and starts with the same values in the rows that they name."""
    table, head = layers.Embedding(rows, width, "zeros"), layers.Dense(1, None, False, "ones")
    stack = [keras.Input((32,), dtype="int32"), table, layers.GlobalAveragePooling1D(), head]
    model = keras.Sequential(stack)
    model.compile("sgd", "mse")
    rng = np.random.default_rng(0)
    start = np.zeros((rows, width), "float32")
    start[:used] = rng.uniform(-0.1, 0.1, (used, width))
    table.set_weights([start])
    steppe.evaluate()  # The table's own bytes are in place before memory is watched.
    ids = rng.integers(used, size=(128 * batch, 32), dtype="int32")
    run = partial(model.fit, ids, ids[:, :1] / used, batch, shuffle=False, verbose=0)
    return run, lambda: [np.array(table.embeddings[:used]), *head.get_weights()]


def recurrent_options(cell: str) -> list[Twin]:
    changes = [
        {"dropout": 0.1},
        {"recurrent_dropout": 0.1},
        {"activation": "relu"},
        {"go_backwards": True},
        {"use_bias": False},
    ]
    return [Twin(cell, partial(recurrent, cell=cell))] + [
        Twin(f"{cell} {name}={value}", partial(recurrent, cell=cell, **change))
        for change in changes
        for name, value in change.items()
    ]


def weight_forms(workload: str) -> list[Twin]:
    changes = {
        "weighted validation": {"validation": np.asarray},
        "weights as an array": {"training": np.asarray},
        "weights as a list": {"training": np.ndarray.tolist},
        "weights as a Series": {"training": pd.Series},
    }
    return [Twin("unweighted", partial(weighted, workload))] + [
        Twin(name, partial(weighted, workload, **change), first_run_too=True)
        for name, change in changes.items()
    ]


persistent = partial(tapes, TwoLosses.persistent_tape)

COMPARISONS = [
    Comparison(
        1,
        "lstm",
        [
            Twin("one tape after another", partial(tapes, TwoLosses.one_tape_after_another)),
            Twin("a persistent tape", persistent),
            Twin("two tapes in one with", partial(tapes, TwoLosses.side_by_side)),
        ],
    ),
    Comparison(
        2,
        "lstm",
        [
            Twin("step decorated", persistent),
            Twin("no decorator", partial(persistent, None)),
            Twin("forward pass decorated", partial(persistent, "forward")),
            Twin("loss read before gradient", partial(persistent, None, read_loss=True), 1.45),
        ],
    ),
    Comparison(
        3,
        "lstm",
        [
            Twin("rate and step as tensors", partial(scheduled, ops.array)),
            Twin("as Python numbers", partial(scheduled, lambda number: number)),
        ],
    ),
    Comparison(4, "lstm", recurrent_options("LSTM"), equal_results=False),
    Comparison(4, "lstm", recurrent_options("GRU"), equal_results=False),
    Comparison(
        5,
        "lstm",
        [
            Twin("LSTM", recurrent),
            Twin("RNN(LSTMCell)", partial(around_cell, layers.LSTMCell)),
            Twin("a cell of one's own", partial(around_cell, OwnLstmCell)),
            Twin("unroll=True", partial(recurrent, unroll=True), first_run_too=True),
        ],
    ),
    Comparison(
        6,
        "lstm",
        [
            Twin("no mask", recurrent),
            Twin("padded right", partial(masked, lambda t, n: t >= n)),
            Twin("padded left", partial(masked, lambda t, n: t[::-1] >= n)),
            Twin("holes", partial(masked, lambda t, n: (t + n) % 5 == 0)),
            Twin("an empty row", partial(masked, lambda t, n: t >= np.where(n == n[0], 0, n))),
        ],
        equal_results=False,
    ),
    Comparison(
        7,
        "lstm",
        [
            Twin(
                f"{units} units, per FLOP",
                partial(recurrent, units=units),
                work=recurrent_flops(units) / recurrent_flops(152),
            )
            for units in (152, 150, 149)
        ],
        equal_results=False,
    ),
    Comparison(
        8,
        "lstm",
        [
            Twin("length 100", partial(of_lengths, [100] * 101)),
            Twin(
                "length 150", partial(of_lengths, [150] * 10), work=15 / 101, memory_as="length 150"
            ),
            Twin(
                "lengths 50 to 150",
                partial(of_lengths, range(50, 151)),
                first_run_too=True,
                first_limit=1.5,
                memory_as="length 150",
            ),
        ],
        equal_results=False,
        rounds=3,
    ),
    transformers(9, {"no dropout layers": {"rate": None}, "rate 0": {"rate": 0.0}}, equal=True),
    transformers(10, {"rate 0": {"rate": 0.0}, "rate 0.1": {"rate": 0.1}}, equal=False),
    transformers(11, {"no mask": {"mask": None}, "all-true mask": {"mask": "padding"}}, equal=True),
    transformers(
        11,
        {"causal flag": {"mask": "causal"}, "explicit triangle": {"mask": "triangle"}},
        equal=True,
    ),
    transformers(
        12, {p: {"policy": p} for p in ("float32", "mixed_float16", "mixed_bfloat16")}, equal=False
    ),
    transformers(
        13, {f"{n:,} words": {"vocabulary": n} for n in (30_000, 29_999, 30_001)}, equal=False
    ),
    Comparison(14, "mlp", weight_forms("mlp")),
    Comparison(14, "small", weight_forms("small")),
    Comparison(
        20, "embedding", [Twin(f"{n:,} rows", partial(embedding, n)) for n in (1000, 1_000_000)]
    ),
]
