"""Watches Python's own loops over tensors, which AutoGraph would make loops of the graph.

Their steps count towards the position of the current `Run`, and a long one asks for a converted
copy of its function instead of being unrolled.
"""

import ast
import dis
import functools
import linecache
import threading
from collections.abc import Iterator
from types import FrameType
from typing import TypeVar

from steppe import Tensor, _engine
from steppe._overriding import overriding
from steppe._traces import rewriting
from steppe.tf._callers import is_library
from steppe.tf._graph_runs import Run, current_run

T = TypeVar("T")

# Longer loops are compiled as loops even if their length is known. The number is an estimate.
MOST_UNROLLED = 8
_GET_ITER = dis.opmap["GET_ITER"]


class _Thread(threading.local):
    can_rewrite = False


_thread = _Thread()


def rewritable() -> overriding:
    """Goes around the code of a `tf.function`."""
    return overriding(_thread, can_rewrite=True)


def _note_steps(count: int) -> None:
    is_first = _thread.can_rewrite and rewriting.stage() is rewriting.Stage.FIRST
    if is_first and _engine.is_tracing() and count > MOST_UNROLLED:
        raise rewriting.RewriteNeeded


def note_iteration(x: Tensor, frame: FrameType) -> None:
    """Notes that `frame` is about to iterate over the rows of `x`."""
    if x.ndim and frame.f_code.co_code[frame.f_lasti] == _GET_ITER:
        _note_steps(x.shape[0])


def looping(items: Iterator[T]) -> Iterator[T]:
    """Counts the steps of a Python `for` over a tensor or a data set in the current run."""
    run = current_run()
    return items if run is None else _counted(items, run)


def _counted(items: Iterator[T], run: Run) -> Iterator[T]:
    loop = object()
    try:
        for run.steps[loop], item in enumerate(items):
            yield item
    finally:
        run.steps.pop(loop, None)


def tested(outcome: bool, frame: FrameType) -> bool:
    """Notes a test of a tensor's truth. The first one within a `while` counts its steps."""
    if (run := current_run()) is None or is_library(frame):
        return outcome
    path, line = frame.f_code.co_filename, frame.f_lineno
    if (statement := _while_around(path, line)) is None:
        return outcome
    first, last_of_test = statement
    loop = path, first
    if line <= last_of_test and not outcome:
        run.steps.pop(loop, None)
    elif run.counting_lines.setdefault(loop, line) == line:
        run.steps[loop] = run.steps.get(loop, -1) + 1
        _note_steps(run.steps[loop])
    return outcome


@functools.lru_cache(1024)
def _while_around(path: str, line: int) -> tuple[int, int] | None:
    """The first and last lines of the test of the innermost `while` around a line, or None.

    If the source is missing, any line is taken to be in a loop.
    """
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(path)) or "?"))
    except SyntaxError:
        return line, 0
    return max(
        (
            (node.lineno, node.test.end_lineno or 0)
            for node in nodes
            if isinstance(node, ast.While) and node.lineno <= line <= (node.end_lineno or 0)
        ),
        default=None,
    )
