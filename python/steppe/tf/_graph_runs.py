"""Tracks what TensorFlow would count as one run of a graph, so that seeded draws act as there.

In TensorFlow each random op counts its own executions, so ops with the same seed stay in step. Here
such ops derive their keys from the *position* of the current `Run` instead. That is the run's
number, which a `Clock` counts, folded with the step of each open loop. It is the same whether or
not the code is traced.
"""

import ast
import contextlib
import dis
import functools
import linecache
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from types import FrameType
from typing import Any, ClassVar, TypeVar

import numpy as np

import steppe
from steppe import Tensor, _engine, random
from steppe._overriding import overriding
from steppe._traces import rewriting
from steppe._traces.strictness import refuse_for_eager_code
from steppe.tf._callers import is_library

T = TypeVar("T")

_START, _TICK = np.array([0, 0], "uint32"), np.array([0, 1], "uint32")
# Nothing signals the end of a trace, so a thread keeps the runs of its latest traces.
_REMEMBERED_TRACES = 64
# Longer loops are compiled as loops even if their length is known. The number is an estimate.
MOST_UNROLLED = 8
_GET_ITER = dis.opmap["GET_ITER"]


class Clock:
    """Counts, in a variable, the runs of one graph that have asked for their position."""

    _started: ClassVar["weakref.WeakSet[Clock]"] = weakref.WeakSet()

    @functools.cached_property
    def time(self) -> steppe.Variable:
        self._started.add(self)
        with steppe.init_scope():
            return steppe.Variable(_START, trainable=False)

    @property
    def is_read(self) -> bool:
        return self in self._started

    @classmethod
    def restart_all(cls) -> None:
        for clock in list(cls._started):
            clock.time.assign(_START)


class Run:
    """One run. It starts at a given position, or takes one from a clock when first asked."""

    def __init__(self, start: Tensor | Callable[[], Clock], salt: Tensor | None = None) -> None:
        self._start = start
        # If given, the salt keys the draws that have no seed of their own. `draws` counts those.
        self.salt = salt
        self.draws = 0
        self._own_body = self.body = _engine.current_body()
        self._owes_tick = False
        # The step that each open loop is at, from the outermost on.
        self.steps: dict[Hashable, Any] = {}
        # For each `while` statement, the line whose test of a tensor counts its steps.
        self.counting_lines: dict[Hashable, int] = {}

    def position(self) -> Tensor:
        """A pair of uint32."""
        position = self._started()
        for step in self.steps.values():
            position = random.fold_in(position, step)
        return position

    def _started(self) -> Tensor:
        if isinstance(self._start, Tensor):
            return self._start
        clock = self._start()
        _follow_callers(clock)
        start = clock.time.value()
        # Inside a branch or a loop, leave the tick to `settle`: the body may never run.
        self._owes_tick = _engine.current_body() != self._own_body
        if not self._owes_tick:
            clock.time.assign(start + _TICK)
            self._start = start
        return start

    def settle(self) -> None:
        """Ticks the clock, if a branch or a loop that has just ended could not."""
        if self._owes_tick:
            self._started()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.run: Run | None = None
        self.can_rewrite = False
        # For the traces that steppe.tf did not start, such as a step of `fit`.
        self.runs_by_body: dict[int, Run] = {}
        # A traced function that is called from an untraced run borrows that run's position. By the
        # function's clock: the caller, and the clock's own time to restore, once it is replaced.
        self.loans: dict[Clock, tuple[Run, Tensor | None]] = {}


_thread = _Thread()
_shared_clock = Clock()


def shared_clock() -> Clock:
    """The clock of the runs that belong to no `tf.function`, such as the steps of `fit`."""
    return _shared_clock


def current_run() -> Run | None:
    """None where TensorFlow would execute eagerly."""
    refuse_for_eager_code()
    body, runs = _engine.current_body(), _thread.runs_by_body
    if _thread.run is not None and _thread.run.body == body:
        return _thread.run
    if body == 0:
        return None
    runs[body] = runs.pop(body) if body in runs else Run(shared_clock)
    if len(runs) > _REMEMBERED_TRACES:
        del runs[next(iter(runs))]
    return runs[body]


@contextlib.contextmanager
def running(run: Run | None, step: Any = None) -> Iterator[None]:
    """The code in this block belongs to `run`, and to this `step` of a loop if there is one."""
    if run is None:
        yield
        return
    outer, outer_body, outer_steps = _thread.run, run.body, run.steps
    _thread.run, run.body = run, _engine.current_body()
    run.steps = outer_steps | ({} if step is None else {object(): step})
    try:
        yield
    finally:
        _thread.run, run.body, run.steps = outer, outer_body, outer_steps


def eagerly(fn: Callable[..., T], /, *args: Any) -> T:
    """Calls Python code that TensorFlow would run outside the graph."""
    outer, _thread.run = _thread.run, None
    try:
        return fn(*args)
    finally:
        _thread.run = outer


@contextlib.contextmanager
def control_flow() -> Iterator[Run | None]:
    """Goes around a branch or a loop, and yields the run that its bodies pass to `running`."""
    run = current_run()
    yield run
    if run is not None:
        run.settle()


def calling(find_clock: Callable[[], Clock]) -> contextlib.AbstractContextManager[None]:
    """Goes around a call of a traced function, and makes it part of an untraced caller's run."""
    if (caller := current_run()) is None or (clock := find_clock()) in _thread.loans:
        return contextlib.nullcontext()
    return _lending(clock, caller)


@contextlib.contextmanager
def _lending(clock: Clock, caller: Run) -> Iterator[None]:
    _thread.loans[clock] = caller, None
    try:
        if clock.is_read:
            _follow_callers(clock)
        yield
    finally:
        if (own_time := _thread.loans.pop(clock)[1]) is not None:
            clock.time.assign(own_time)


def _follow_callers(clock: Clock) -> None:
    caller, own_time = _thread.loans.get(clock, (None, None))
    if caller is not None and own_time is None:
        with steppe.init_scope():
            _thread.loans[clock] = caller, clock.time.value()
            clock.time.assign(caller.position())


# The Python statements that AutoGraph would turn into loops of the graph.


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
