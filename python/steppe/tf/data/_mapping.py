"""Applies a user's function to the elements of a data set."""

import itertools
from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import TraceError, _tree
from steppe.tf._graph_runs import Run, running
from steppe.tf._tensor import adopt
from steppe.tf.data._elements import Element, Elements, converted, element_of, rows, stacked

# Small elements go to the engine in groups, as a call costs more than the work on one of them.
_GROUP_SIZE = 64
_GROUP_BYTES = 1 << 20


class _NeedsValues(Exception):
    """Unlike a TraceError it draws no warning: Python code in `map` is expected."""


class Mapper:
    """Traces the function, as TensorFlow does, unless that needs its arguments' values.

    It takes elements that `Tickets` has numbered.
    """

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn
        self._traceable = True
        self._on_one = steppe.function(self._trace_one)
        self._on_group = steppe.function(self._trace_group)

    def __call__(self, element: Element) -> Element:
        if self._traceable:
            try:
                return self._run(self._on_one, element)
            except _NeedsValues:
                self._traceable = False
        return self._run(self._apply, (element[0], [xp.asarray(x) for x in element[1]]))

    def in_groups(self, elements: Elements) -> Elements:
        """Reads ahead, so it is only for sources on which that has no effect."""
        runs = itertools.groupby(elements, lambda element: [x.shape for x in element[1]])
        return itertools.chain.from_iterable(self._map_run(run) for _, run in runs)

    def _map_run(self, alike: Elements) -> Elements:
        for first in alike:
            size = sum(x.nbytes for x in first[1]) * _GROUP_SIZE
            more = _GROUP_SIZE - 1 if self._traceable and size <= _GROUP_BYTES else 0
            yield from self._map_group([first, *itertools.islice(alike, more)])

    def _map_group(self, group: list[Element]) -> Elements:
        if len(group) == _GROUP_SIZE:
            try:
                return rows(self._run(self._on_group, stacked(group)))
            except _NeedsValues:
                self._traceable = False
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

    def _trace_one(self, nest: Any) -> Any:
        try:
            return self._apply(nest)
        except TraceError as error:
            raise _NeedsValues from error

    def _trace_group(self, nests: Any) -> Any:
        return steppe.scan(lambda _, nest: (None, self._trace_one(nest)), None, nests)[1]
