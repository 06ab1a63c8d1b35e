"""Tracks what TensorFlow would count as one run of a graph, so that seeded draws act as there.

In TensorFlow each random op counts its own executions, so ops with the same seed stay in step. Here
such ops derive their keys from the *position* of the current `Run` instead. That is the run's
number, which a `Clock` counts, folded with the step of each open loop. It is the same whether or
not the code is traced.
"""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np

import steppe
from steppe import Tensor, _engine, random
from steppe._traces.strictness import refuse_for_eager_code

T = TypeVar("T")

_START, _TICK = np.array([0, 0], "uint32"), np.array([0, 1], "uint32")
# Nothing signals the end of a trace, so a thread keeps the runs of its latest traces.
_REMEMBERED_TRACES = 64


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
