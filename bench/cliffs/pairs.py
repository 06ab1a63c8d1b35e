"""Draws a program, and rewrites it in a way that keeps its meaning."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from bench.cliffs.moves import SINGLE, SPELT
from bench.cliffs.programs import Misfit, Program, Run, Statement, Store
from bench.workloads.survey.common import between

# Smaller values would time the call, and larger ones would take too long.
FEWEST_ELEMENTS, MOST_ELEMENTS = 10_000, 400_000
HARMLESS = [
    "x + 0",
    "x * 1.0",
    "x / 1",
    "-(-x)",
    "x**1",
    "copy(x)",
    "L.Identity()(x)",
    "L.Dropout(0.0)(x, training=True)",
    'L.Activation("linear")(x)',
    'cast(cast(x, "float64"), "float32")',
    "reshape(ravel(x), x.shape)",
    "squeeze(expand_dims(x, -1), -1)",
    "flip(flip(x, -1), -1)",
    "roll(roll(x, 1, 1), -1, 1)",
    "concatenate(split(x, [d // 2], -1), -1)",
    "concatenate([x[: b // 2], x[b // 2 :]])",
    "stack(unstack(x, axis=1), 1) if t < 20 else stack([x])[0]",
    "pad(x, [(0, 0)] * (ndim(x) - 1) + [(1, 1)])[..., 1:-1]",
    "take(x, arange(b), 0)",
    "take(x, arange(d), -1)",
    'where(ones(x.shape, "bool"), x, 0.0)',
    "x + zeros_like(x)",
    "sum(x[..., None], -1)",
    "slice_update(zeros_like(x), [0] * ndim(x), x)",
    "fori_loop(0, 1, lambda i, h: h, x)",
    "cond(ids(2) >= 0, lambda: x, lambda: x)",
]


@dataclass(frozen=True)
class Pair:
    rewrite: str
    a: Program
    b: Program

    @property
    def has_equal_results(self) -> bool:
        is_random = any("random" in s.move.traits for s in self.a.statements)
        same_input = self.a.swapped_input == self.b.swapped_input
        return self.rewrite != "size" and same_input and not is_random

    def smaller(self) -> Iterator["Pair"]:
        """The same pair without one of the statements that both have, or without training."""

        def without(program: Program, i: int) -> Program:
            return replace(program, statements=program.statements[:i] + program.statements[i + 1 :])

        for i in reversed(range(len(self.a.statements))):
            if self.a.statements[i] == self.b.statements[i] and len(self.a.statements) > 1:
                yield Pair(self.rewrite, without(self.a, i), without(self.b, i))
        if self.a.trains:
            yield Pair(self.rewrite, replace(self.a, trains=False), replace(self.b, trains=False))


def draw_shape(rng: random.Random) -> tuple[int, ...]:
    ranges = [[(16, 1024)], [(6, 100), (8, 256)], [(8, 40), (8, 40), (6, 64)]]
    row = [between(rng, *limits) for limits in rng.choice([*ranges, *ranges[:2]])]
    return max(2, between(rng, 25_000, 200_000) // math.prod(row)), *row


def draw_program(rng: random.Random) -> Program:
    """Products come often, as they do in models."""
    program = Program(draw_shape(rng), (), trains=rng.random() < 0.6)
    run = Run(program, Store())
    products = [move for move in SPELT if move.name in ("dense", "convolution")]
    length = rng.randint(3, 7)
    for _ in range(20 * length):
        move = rng.choice(rng.choices([SPELT, SINGLE, products], [3, 1, 1])[0])
        statement = Statement(move, rng.getrandbits(32), between(rng, 8, 256), rng.randint(2, 5))
        try:
            run.append(statement)
        except Misfit:
            continue
        if not FEWEST_ELEMENTS <= math.prod(run.values[-1].shape) <= MOST_ELEMENTS:
            run.values.pop()
            continue
        program = replace(program, statements=(*program.statements, statement))
        if len(program.statements) == length:
            break
    return program


def change_one(
    rng: random.Random, program: Program, fits: Callable[[Statement], bool], **changes: Callable
) -> Program | None:
    statements = list(program.statements)
    if not (places := [i for i, statement in enumerate(statements) if fits(statement)]):
        return None
    old = statements[i := rng.choice(places)]
    statements[i] = replace(old, **{name: change(old) for name, change in changes.items()})
    return replace(program, statements=tuple(statements))


def respell(rng: random.Random, program: Program, loops: bool) -> Program | None:
    def fits(statement: Statement) -> bool:
        is_loop = statement.move.name.startswith(("loop", "lstm", "gru", "branch"))
        return len(statement.move.spellings) > 1 and is_loop == loops

    return change_one(
        rng, program, fits, spelling=lambda s: rng.randrange(1, len(s.move.spellings))
    )


def reorder_axes(rng: random.Random, program: Program) -> Program | None:
    if rng.random() < 0.25:
        return replace(program, swapped_input=True)
    return change_one(
        rng, program, lambda s: "anywhere" in s.move.traits, transposed=lambda _: True
    )


def resize(rng: random.Random, program: Program) -> Program | None:
    """Only a long axis changes, so that the work hardly does."""
    axis, change = rng.randrange(len(program.shape) + 1), rng.choice([-1, 1])
    if axis < len(program.shape):
        shape = tuple(size + change * (i == axis) for i, size in enumerate(program.shape))
        return replace(program, shape=shape) if program.shape[axis] >= 24 else None
    return change_one(rng, program, lambda s: s.uses("n") and s.n >= 24, n=lambda s: s.n + change)


REWRITES: dict[str, Callable[[random.Random, Program], Program | None]] = {
    "spelling": lambda rng, program: respell(rng, program, loops=False),
    "loop form": lambda rng, program: respell(rng, program, loops=True),
    "axis order": reorder_axes,
    "size": resize,
    "harmless op": lambda rng, program: change_one(
        rng, program, lambda _: True, harmless=lambda _: rng.choice(HARMLESS)
    ),
}


def draw_pair(seed: int) -> Pair:
    rng = random.Random(seed)
    (rewrite,) = rng.choices(list(REWRITES), [4, 1, 1, 1, 1])
    while True:
        a = draw_program(rng)
        if (b := REWRITES[rewrite](rng, a)) is None:
            continue
        try:
            Run(b, Store())
        except Misfit:
            continue
        return Pair(rewrite, a, b)


def table_pairs(name: str) -> Iterator[Pair]:
    """Each spelling of a block against its first, in training after a Dense layer."""
    (move,) = (move for move in SPELT if move.name == name)
    (dense,) = (move for move in SPELT if move.name == "dense")
    shape = {2: (1000, 64), 3: (32, 30, 64), 4: (8, 16, 16, 32)}[move.ranks[0]]
    before = Statement(dense, 1, shape[-1], 2)
    a = Program(shape, (before, Statement(move, 2, 48, 3)), trains=True)
    for i in range(1, len(move.spellings)):
        yield Pair("spelling", a, replace(a, statements=(before, Statement(move, 2, 48, 3, i))))
