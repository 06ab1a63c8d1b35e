"""Traces the blocks of a statement as a branch or a loop of the engine."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._autograph.carries import Layout, Values, Variables, for_branch
from steppe.tf._autograph.jumps import PREFIX
from steppe.tf._graph_runs import control_flow, running

# Takes the step's number, and returns whether another step follows.
Step = Callable[[Tensor], Any]


class _LayoutChanged(Exception):
    """Restarts the trace of a branch or a loop, whose values need a wider `Layout`."""


def branch(
    chosen: Tensor,
    if_true: Callable[[], Values],
    if_false: Callable[[], Values],
    jumps: bool = False,
) -> Values:
    """Traces both functions as a `cond`, and returns the chosen one's values.

    With `jumps`, a branch may have left early, and so may lack some variables.
    """
    layout: Any = None

    def first() -> list[Tensor]:
        nonlocal layout
        with running(run):
            values = if_true()
        layout = Layout.of(values) if layout is None else layout.joined(values, lambda _: jumps)
        packed: list[Tensor] = layout.pack(values)
        return packed

    def second() -> list[Tensor]:
        nonlocal layout
        with running(run):
            values = if_false()
        used, layout = layout, layout.joined(values, lambda _: jumps)
        if layout != used:
            raise _LayoutChanged
        packed: list[Tensor] = layout.pack(values)
        return packed

    with control_flow() as run:
        while True:
            with contextlib.suppress(_LayoutChanged):
                tensors = steppe.cond(chosen, first, second)
                break
    results: Values = layout.unpack(tensors)
    return results


def branch_of_blocks(chosen: Tensor, variables: Variables, *blocks: Callable[[], None]) -> None:
    def values_after(block: Callable[[], None]) -> Values:
        variables.set(for_branch(variables.at_start))
        block()
        return variables.live()

    jumps = any(name.startswith(PREFIX) for name in variables.assigned)
    if_true, if_false = (functools.partial(values_after, block) for block in blocks)
    variables.set(branch(chosen, if_true, if_false, jumps))


def while_loop(variables: Variables, goes_on: Any, step: Step, first: int) -> None:
    """`first` is the number of the next step."""

    def loop(body: Callable[..., Any], start: list[Tensor]) -> Any:
        def following(state: tuple[Tensor, Tensor, list[Tensor]]) -> Any:
            carry, more = body(state[2], state[1], state[1])
            return xp.asarray(more, "bool").reshape(()), state[1] + 1, carry

        state = xp.asarray(goes_on, "bool").reshape(()), xp.asarray(first, "int32"), start
        return steppe.while_loop(lambda state: state[0], following, state)[2]

    _loop(variables, step, loop)


def scan(variables: Variables, rows: Tensor, step: Callable[[Tensor], None]) -> None:
    def loop(body: Callable[..., Any], start: list[Tensor]) -> Any:
        numbered = xp.arange(rows.shape[0], dtype="int32"), rows
        return steppe.scan(lambda carry, x: body(carry, *x), start, numbered)[0]

    _loop(variables, step, loop)


def _loop(variables: Variables, step: Step, loop: Callable[..., Any]) -> None:
    """As in TensorFlow, a variable first assigned in the body is zeros after a loop of no steps."""
    start = variables.live()
    layout = Layout.of(start, numbers_vary=True)

    def body(carry: list[Tensor], number: Tensor, item: Tensor) -> tuple[list[Tensor], Any]:
        nonlocal layout
        variables.set(layout.unpack(carry))
        with running(run, number):
            outcome = step(item)
        used, layout = layout, layout.joined(variables.live(), lambda name: name not in start)
        if layout != used:
            raise _LayoutChanged
        return layout.pack(variables.live()), outcome

    with control_flow() as run:
        while True:
            with contextlib.suppress(_LayoutChanged):
                last = loop(body, layout.pack(start))
                break
    variables.set(layout.unpack(last))
