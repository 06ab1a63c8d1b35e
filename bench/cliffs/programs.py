"""A random program: its statements, and the step that runs them."""

import functools
import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras import ops

import steppe
from bench.cliffs.moves import Move
from steppe._engine import Trace

Shape = tuple[int, ...]

NAMES = vars(ops) | {
    "np": np,
    "R": keras.random,
    "reduce": functools.reduce,
    "accumulate": itertools.accumulate,
    "put": lambda array, i, row: ops.slice_update(array, [i] + [0] * ops.ndim(row), row[None]),
}
# Shorter axes are left alone, as statements slice this many elements from any of them.
SHORTEST_AXIS = 5
# A square weight on a flattened image would take gigabytes.
MOST_WEIGHTS = 50_000_000


class Misfit(Exception):
    """A statement does not take the value that it is given."""


@dataclass(frozen=True)
class Statement:
    move: Move
    # Decides its axes, and tells its weights from those of others.
    seed: int
    n: int
    k: int
    spelling: int = 0
    # Whether it works on a transposed view, which is transposed back.
    transposed: bool = False
    # An expression of x that changes nothing, and is applied to its result.
    harmless: str = "x"

    @property
    def text(self) -> str:
        return self.move.spellings[self.spelling]

    def uses(self, name: str) -> bool:
        return re.search(rf"\b{name}\b", self.text) is not None

    def pick(self, choices: list[Any]) -> Any:
        return choices[self.seed % 1009 % len(choices)]


@dataclass(frozen=True)
class Program:
    shape: Shape
    statements: tuple[Statement, ...]
    trains: bool
    # Whether the input is stored with its last two axes exchanged.
    swapped_input: bool = False


def weight_values(shape: Shape) -> np.ndarray:
    """They depend only on the count and the last axis, so that layers and formulas agree."""
    count = math.prod(shape)
    values = np.random.default_rng(count).standard_normal(count, "float32").reshape(shape)
    return values / np.float32(math.sqrt(count / shape[-1]))


def key_of(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(key_of, value))
    return id(value) if isinstance(value, keras.Layer) else value


@dataclass
class Store:
    """The weights, layers and inputs of programs, which share them where they can."""

    things: dict[Any, Any] = field(default_factory=dict)

    def get(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self.things:
            self.things[key] = make()
        return self.things[key]

    def input(self, name: str, shape: Shape, draw: Callable[..., np.ndarray]) -> Any:
        def make() -> steppe.Variable:
            return steppe.Variable(draw(np.random.default_rng(len(name)), shape), trainable=False)

        return ops.convert_to_tensor(self.get((name, shape), make))

    def normal(self, name: str, shape: Shape) -> Any:
        return self.input(name, shape, lambda rng, size: rng.standard_normal(size, "float32"))


class Layers:
    """Stands for keras.layers, but makes each layer once."""

    def __init__(self, run: "Run", owner: Any) -> None:
        self._run, self._owner = run, owner

    def __getattr__(self, name: str) -> Callable[..., keras.Layer]:
        def made(*args: Any, **options: Any) -> keras.Layer:
            key = self._owner, name, key_of(args), key_of(sorted(options.items()))
            layer = self._run.store.get(key, lambda: getattr(keras.layers, name)(*args, **options))
            self._run.layers.append(layer)
            return layer

        return made


class Run:
    """One recording of a program."""

    def __init__(self, program: Program, store: Store) -> None:
        self.store = store
        self.layers: list[keras.Layer] = []
        self.lines: list[str] = []
        self._weights: list[Any] = []
        *leading, rows, columns = program.shape
        if program.swapped_input:
            x = ops.swapaxes(store.normal("swapped", (*leading, columns, rows)), -1, -2)
        else:
            x = store.normal("x", program.shape)
        # So that a gradient flows through every statement.
        self.values = [x + self._weight("bias", (columns,))]
        for statement in program.statements:
            self.append(statement)

    def append(self, statement: Statement) -> None:
        x = self.values[-1]
        shape = tuple(x.shape)
        if len(shape) not in statement.move.ranks or min(shape[1:]) < SHORTEST_AXIS:
            raise Misfit
        axis = statement.pick([*range(1, len(shape)), len(shape) - 1])
        earlier = [value for value in self.values[:-1] if tuple(value.shape) == shape]
        y = earlier[0] if earlier else self.store.normal("other", shape)
        order = list(range(len(shape)))
        if statement.transposed:
            order = statement.pick(list(itertools.permutations(order))[1:])
            x, y, axis = ops.transpose(x, order), ops.transpose(y, order), order.index(axis)
        sizes = {"a": axis, "m": x.shape[axis], "n": statement.n, "k": statement.k}
        owner = statement.seed, shape, statement.transposed
        names = self._names(owner, x) | sizes | {"y": y}
        # Another spelling may give the same layer another shape.
        names["L"] = Layers(self, (owner, statement.spelling))
        with steppe.name_scope(statement.text):
            result = eval(statement.text, names)
        if statement.transposed:
            result = ops.transpose(result, np.argsort(order).tolist())
        self.values.append(eval(statement.harmless, self._names(None, result)))

        notes = [f"{name}={size}" for name, size in sizes.items() if statement.uses(name)]
        notes += [f"in the order {tuple(order)}"] * statement.transposed
        notes += [f"then {statement.harmless}"] * (statement.harmless != "x")
        self.lines.append(f"{statement.text}  # x is {shape} {', '.join(notes)}".rstrip())

    def variables(self) -> list[Any]:
        found = self._weights + [w for layer in self.layers for w in layer.trainable_weights]
        return list({id(variable): variable for variable in found}.values())

    def _weight(self, owner: Any, shape: Shape, transposed: bool = False) -> Any:
        def make() -> steppe.Variable:
            return steppe.Variable(weight_values(shape).T if transposed else weight_values(shape))

        if math.prod(shape) > MOST_WEIGHTS:
            raise Misfit
        self._weights.append(self.store.get((owner, shape, transposed), make))
        return ops.convert_to_tensor(self._weights[-1])

    def _names(self, owner: Any, x: Any) -> dict[str, Any]:
        store = self.store
        return NAMES | {
            "x": x,
            "b": x.shape[0],
            "t": x.shape[1],
            "d": x.shape[-1],
            "L": Layers(self, owner),
            "seeds": store.get("seeds", lambda: keras.random.SeedGenerator(0)),
            "w": lambda *shape: self._weight(owner, shape),
            "wt": lambda *shape: self._weight(owner, shape, transposed=True),
            "chance": lambda *shape: store.input("mask", shape, lambda r, s: r.random(s) < 0.7),
            "ids": lambda high, *shape: store.input(
                f"ids under {high}", shape, lambda r, s: r.integers(high, size=s, dtype="int32")
            ),
        }


class Step:
    """Gives the last value or, in training, the loss and the gradient of the first bias."""

    def __init__(self, program: Program, store: Store) -> None:
        self.program, self._store = program, store
        built = Run(program, store)
        for layer in built.layers:
            for weight in layer.trainable_weights:
                weight.assign(weight_values(tuple(weight.shape) or (1,)).reshape(weight.shape))
        self.lines = built.lines
        self.elements = sum(math.prod(value.shape) for value in built.values)
        self._variables = built.variables()
        del built
        # A profile tells steps apart by this.
        self.name = f"step {id(self)}"
        # Without the guards of `steppe.function`, whose time would be that of this file's Python.
        self._trace = Trace(lambda _: self._record(), [], self.name)

    def run(self) -> list[Any]:
        return self._trace([])

    def plan(self) -> str:
        self.run()
        return steppe.config.last_program()

    def _record(self) -> list[Any]:
        if not self.program.trains:
            return [Run(self.program, self._store).values[-1]]
        with steppe.GradientTape() as tape:
            loss = ops.mean(ops.square(Run(self.program, self._store).values[-1] - 0.3))
        gradients = tape.gradient(loss, self._variables)
        for variable, gradient in zip(self._variables, gradients, strict=True):
            if gradient is not None:
                variable.assign_sub(1e-20 * gradient)  # Too little to change a result.
        return [loss, *[gradient for gradient in gradients[:1] if gradient is not None]]
