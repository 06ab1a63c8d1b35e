"""Applies a user's function to the elements of a data set."""

import itertools
from collections.abc import Callable
from typing import Any

import steppe
from steppe import _tree
from steppe.tf._function import Traced
from steppe.tf._graph_runs import Run, running
from steppe.tf._tensor import adopt
from steppe.tf.data._elements import Element, Elements, converted, element_of, rows, stacked

# Small elements go to the engine in groups, as a call costs more than the work on one of them.
_GROUP_SIZE = 64
_GROUP_BYTES = 1 << 20


class _Quiet(Traced):
    """Python code in `map` is expected, and draws no warning."""

    _warns = False

    def replayed(self, nest: Any) -> Any:
        """Raises _Unrepeatable unless one run of the Python code can stand for many."""
        call = self._call((nest,), {})
        replay = self._trace_cache.replay_for(call)
        if replay is not None and not replay.recording.flaw:
            return replay(call.tensors())
        if replay is not None:
            replay.abandon()
        raise _Unrepeatable


class _Unrepeatable(Exception):
    pass


class Mapper:
    """Traces the function, as TensorFlow does, unless that needs its arguments' values.

    It takes elements that `Tickets` has numbered.
    """

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._takes_groups = True
        self._on_one = _Quiet(self._apply)
        self._on_group = _Quiet(self._apply_to_group)

    def __call__(self, element: Element) -> Element:
        return self._run(self._on_one, element)

    def in_groups(self, elements: Elements) -> Elements:
        """Reads ahead, so it is only for sources on which that has no effect."""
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

    def _apply(self, ticketed: tuple[Any, Any]) -> Any:
        ticket, nest = ticketed[0], adopt(ticketed[1])
        with running(Run(ticket[0], salt=ticket[1])):
            result = self._fn(*nest) if type(nest) is tuple else self._fn(nest)
        return converted(tuple(result) if isinstance(result, list) else result)

    def _apply_to_group(self, nests: Any) -> Any:
        return steppe.scan(lambda _, nest: (None, self._apply(nest)), None, nests)[1]
