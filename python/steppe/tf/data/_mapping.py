"""Applies a user's function to the elements of a data set."""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import steppe
from steppe import _tensorflow, _tree
from steppe.tf import _autograph
from steppe.tf._function import Traced
from steppe.tf._graph_runs import Run, running
from steppe.tf._hosted import Hosted
from steppe.tf._tensor import adopt
from steppe.tf.data import _elements, _placement, _streams
from steppe.tf.data._elements import Element, Elements, converted, element_of, rows, stacked
from steppe.tf.data._tickets import for_example

# Small elements go to the engine in groups, since a call costs more than the work on one. These
# numbers and the next are estimates.
_GROUP_SIZE = 64
_GROUP_BYTES = 1 << 20
# Calls quicker than this lose more to the GIL than they gain from threads.
_SECONDS_FOR_THREADS = 1e-3
_TIMED_CALLS = 8


class _Quiet(Traced):
    """Python code in `map` is expected, and draws no warning."""

    _warns = False

    def replayed(self, nest: Any) -> Any:
        """Raises _Unrepeatable unless one run of the Python code can stand for many."""
        call = self._call((nest,), {})
        replay = self._trace_cache.replay_for(call)
        if replay is not None and not replay.recording.why_single_use:
            return replay(call.tensors())
        if replay is not None:
            replay.abandon()
        raise _Unrepeatable


class _Unrepeatable(Exception):
    pass


class _Undone(Exception):
    """Carries a result out of `atomically`, which drops the assignments that were made."""


def call_on(fn: Callable[..., Any], nest: Any) -> Any:
    return _autograph.call(fn, *(nest if type(nest) is tuple else (nest,)))


class Mapper:
    """Applies one function to elements that have `Tickets`.

    As in TensorFlow, the function is traced, unless it needs its arguments' values.
    """

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._takes_groups = True
        # Set for a function that uses TensorFlow's ops, but that TensorFlow cannot trace as a
        # whole.
        self._hosted: Hosted | None = None
        # The data sets that `flat_map` makes for each element are mostly too short to repay a
        # trace.
        self._untraced_calls_left = _GROUP_SIZE if _placement.is_nested() else 0

    @functools.cached_property
    def _on_one(self) -> _Quiet:
        return _Quiet(self._apply)

    @functools.cached_property
    def _on_group(self) -> Any:
        return _Quiet(self._apply_to_group)

    def __call__(self, element: Element) -> Element:
        if self._hosted is not None:
            return self._run(self._hosted, element)
        if self._untraced_calls_left or not _elements.is_numeric(element):
            self._untraced_calls_left -= self._untraced_calls_left > 0
            return self._run(self._apply_untraced, element)
        return self._run(self._on_one, element)

    def example(self, element: Element) -> Element:
        """The result for an element without a ticket. No variable changes."""

        def attempt() -> None:
            raise _Undone(element_of(self._apply_untraced(_tree.unflatten(*for_example(element)))))

        uses = _tensorflow.use_count()
        try:
            with steppe.init_scope():
                steppe.atomically(attempt)
        except _Undone as undone:
            result: Element = undone.args[0]
        if self._hosted is None and _tensorflow.use_count() != uses and _elements.is_dense(element):
            named = functools.wraps(self._fn, updated=())(lambda nest: self._apply(nest))
            self._hosted = Hosted(named, Traced)
        return result

    def _in_parallel(self, elements: Elements, threads: int) -> Elements:
        """Times the first calls on this thread, and then uses more threads if they would pay."""
        quickest = float("inf")
        for element in itertools.islice(elements, _TIMED_CALLS):
            began = time.perf_counter()
            result = self(element)
            quickest = min(quickest, time.perf_counter() - began)
            yield result
        if threads > 1 and quickest >= _SECONDS_FOR_THREADS:
            yield from _streams.mapped_on_threads(self, elements, threads)
        else:
            yield from map(self, elements)

    def all_of(self, elements: Elements, may_read_ahead: bool, threads: int) -> Elements:
        if (first := next(elements, None)) is None:
            return
        elements = itertools.chain([first], elements)
        if may_read_ahead and self._hosted is None and _elements.is_numeric(first):
            yield from self._in_groups(elements)
        else:
            yield from self._in_parallel(elements, threads)

    def _in_groups(self, elements: Elements) -> Elements:
        runs = itertools.groupby(elements, lambda element: [x.shape for x in element[1]])
        return itertools.chain.from_iterable(self._map_run(run) for _, run in runs)

    def _map_run(self, alike: Elements) -> Elements:
        for first in alike:
            size = sum(x.nbytes for x in first[1]) * _GROUP_SIZE
            more = _GROUP_SIZE - 1 if self._takes_groups and size <= _GROUP_BYTES else 0
            yield from self._map_group([first, *itertools.islice(alike, more)])

    def _map_group(self, group: list[Element]) -> Elements:
        if len(group) == _GROUP_SIZE:
            try:
                return rows(self._run(self._on_group.replayed, stacked(group)))
            except _Unrepeatable:
                self._takes_groups = False
            except IndexError:  # The elements before the bad one are still due.
                pass
        return map(self, group)

    def _run(self, fn: Callable[[Any], Any], element: Element) -> Element:
        with steppe.init_scope():
            results = fn(_tree.unflatten(*element))
            steppe.evaluate(results)
        return element_of(results)

    def _apply_untraced(self, ticketed: Any) -> Any:
        return self._apply(_elements.as_tensors(_tree.flatten(ticketed)[::-1]))

    def _apply(self, ticketed: tuple[Any, Any]) -> Any:
        ticket, nest = ticketed[0], adopt(ticketed[1])
        with running(Run(ticket[0], salt=ticket[1])):
            result = call_on(self._fn, nest)
        return converted(tuple(result) if isinstance(result, list) else result)

    def _apply_to_group(self, nests: Any) -> Any:
        return steppe.scan(lambda _, nest: (None, self._apply(nest)), None, nests)[1]
