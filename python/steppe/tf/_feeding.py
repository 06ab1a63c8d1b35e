"""Lets a traced function take elements from the iterators among its arguments.

Elements are read ahead and passed as extra arguments. After the call, each iterator advances past
those that the function has taken.
"""

import collections
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from steppe import Tensor, TraceError, _engine, _tree
from steppe._overriding import overriding
from steppe._traces.strictness import refuse_for_eager_code
from steppe.tf._namespaces import OutOfRangeError
from steppe.tf._tensor import adopt

# A function that takes more in one call runs untraced.
_MOST_ELEMENTS = 64


class ReadsData(TraceError):
    """The traced code iterates over a data set, which only Python can do."""


def refuse_reading() -> None:
    if _engine.is_tracing():
        refuse_for_eager_code()
        raise ReadsData("Dataset: runs Python code, which this trace cannot hold")


class DataIterator(Iterator[Any]):
    """The base class of data sets' iterators. It can look ahead."""

    def __init__(self) -> None:
        self._ahead: collections.deque[Any] = collections.deque()
        self._taken = 0

    def _produce(self) -> Any:
        raise NotImplementedError

    def __next__(self) -> Any:
        refuse_reading()
        element = self._ahead.popleft() if self._ahead else self._produce()
        self._taken += 1
        return element

    def get_next(self) -> Any:
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("get_next: the data set has no more elements") from None

    def _peek(self, count: int) -> list[Any]:
        """The next `count` elements, or fewer at the end. Empty unless they hold only tensors."""
        try:
            while len(self._ahead) < count:
                self._ahead.append(self._produce())
        except StopIteration:
            pass
        elements = list(self._ahead)[:count]
        return elements if all(isinstance(x, Tensor) for x in _tree.flatten(elements)[0]) else []


class _MoreNeeded(BaseException):
    """Asks for more read-ahead. A BaseException, so that `except Exception` misses it."""


class TracedIterator:
    """Stands in for an iterator in a trace, and yields the elements that were read ahead."""

    def __init__(self, elements: list[Any], number: int) -> None:
        self._elements, self._number, self._body = elements, number, _engine.current_body()
        self._taken = 0

    def __next__(self) -> Any:
        if _engine.current_body() != self._body:
            raise ReadsData("Dataset: a traced branch or loop cannot take elements")
        if self._taken == len(self._elements):
            if _calls.at_end[self._number]:
                raise ReadsData("Dataset: the elements are too few or too many for a trace")
            raise _MoreNeeded(self._number)
        self._taken += 1
        return adopt(self._elements[self._taken - 1])

    get_next = __next__

    def __iter__(self) -> NoReturn:
        raise ReadsData("Dataset: runs Python code, which this trace cannot hold")


class _Calls(threading.local):
    """The iterators of the innermost call that has any, and whether each can read further ahead."""

    sources: tuple[DataIterator, ...] = ()
    at_end: tuple[bool, ...] = ()


_calls = _Calls()


class Feeder:
    """Calls one function with read-ahead. `trace` turns a plain function into a traced one."""

    def __init__(self, fn: Callable[..., Any], trace: Callable[[Any], Any]) -> None:
        # How many elements each iterator is to have ready, by its place among the arguments.
        self._counts: collections.Counter[int] = collections.Counter()

        def fed(arguments: Any, places: tuple[str, ...], elements: list[list[Any]]) -> Any:
            leaves, structure = _tree.flatten(arguments)
            is_traced = _engine.is_tracing()
            own = (
                [TracedIterator(x, i) for i, x in enumerate(elements)]
                if is_traced
                else _calls.sources
            )
            given = [own[places.index(x)] if type(x) is str and x in places else x for x in leaves]
            args, kwargs = _tree.unflatten(structure, given)
            result = fn(*args, **kwargs)
            if any(isinstance(x, TracedIterator) for x in _tree.flatten(result)[0]):
                raise ReadsData("Dataset: a trace cannot give an iterator")
            return result, [each._taken if is_traced else 0 for each in own]

        fed.__name__ = getattr(fn, "__name__", "function")
        self._traced = trace(fed)

    def __call__(self, leaves: list[Any], structure: Any) -> Any:
        sources = tuple({id(x): x for x in leaves if isinstance(x, DataIterator)}.values())
        places = {id(x): f"\0iterator {i}" for i, x in enumerate(sources)}
        arguments = _tree.unflatten(structure, [places.get(id(x), x) for x in leaves])
        with overriding(_calls, sources=sources, at_end=()):
            while True:
                counts = [self._counts[i] for i in range(len(sources))]
                elements = [x._peek(n) for x, n in zip(sources, counts, strict=True)]
                pairs = zip(elements, counts, strict=True)
                _calls.at_end = tuple(len(x) < n or n >= _MOST_ELEMENTS for x, n in pairs)
                try:
                    result, taken = self._traced(arguments, tuple(places.values()), elements)
                    break
                except _MoreNeeded as wanted:
                    self._counts[wanted.args[0]] = max(2 * counts[wanted.args[0]], 1)
        for source, count in zip(sources, taken, strict=True):
            for _ in range(count):
                next(source)
        return result
