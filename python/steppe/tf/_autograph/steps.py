"""Loops over data sets, or that grow a TensorArray.

Python runs the loop, and its body is traced.
"""

import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from steppe import _tree
from steppe._traces import origins
from steppe._untraced import Reporter
from steppe.tf._autograph.carries import Facts, cells_of, values_in
from steppe.tf._autograph.statements import RUNTIME
from steppe.tf._creation import cast
from steppe.tf._feeding import DataIterator, TracedIterator
from steppe.tf._function import Function
from steppe.tf._tensor_array import TensorArray

_NO_WRITE = -(2**31)
# The traced bodies, by the id of their code.
_step_functions: dict[int, Function] = {}
origins.bookkeeping.update(["_block_parts", "_step_functions", "reads_arrays"])


def has_iterator(step: Any) -> bool:
    return any(
        isinstance(x, DataIterator | TracedIterator) for x in _tree.flatten(_free_values(step))[0]
    )


def has_array(step: Any) -> bool:
    return any(isinstance(x, TensorArray) for x in _free_values(step).values())


def traced(step: Any, facts: Facts) -> Callable[..., None]:
    """A function that replays the loop's body `step`, or `step` itself if it cannot be traced."""
    others = [x for x in _free_values(step).values() if not isinstance(x, TensorArray)]
    leaves = _tree.flatten(others)[0]
    if not facts.stands_alone or any(isinstance(x, TensorArray | np.ndarray) for x in leaves):
        return step  # type: ignore[no-any-return]
    code, cells = step.__code__, cells_of(step)
    if id(code) not in _step_functions:
        _step_functions[id(code)] = Function(_OfValues(step, facts.live), None)
        weakref.finalize(code, _step_functions.pop, id(code), None)
    function = _step_functions[id(code)]
    unread = set(facts.assigned) - set(facts.needed) | {RUNTIME}

    block: Any = function.python_function

    def call(*item: Any) -> None:
        if block.reads_arrays:
            step(*item)
            return
        values = {name: x for name, x in _free_values(step).items() if name not in unread}
        arrays = {k: values.pop(k) for k, x in list(values.items()) if isinstance(x, TensorArray)}
        try:
            results, writes = function(values, {k: x.dtype.name for k, x in arrays.items()}, *item)
        except _ReadsArray as error:
            block.reads_arrays = True
            Reporter("The function").needs_value(block.__name__, error)
            step(*item)
            return
        for name, value in results.items():
            cells[name].cell_contents = value
        for name, (index, element) in writes.items():
            if (place := int(index)) != _NO_WRITE:
                arrays[name].write(place, element)

    return call


class _ReadsArray(BaseException):
    """Ends the trace of a step that does more with a TensorArray than write one element."""


class _Write(NamedTuple):
    """Stands in for a TensorArray in a step. It notes one write, to be made after the step."""

    place: TensorArray
    element: TensorArray
    writes: Any = 0

    @classmethod
    def none(cls, dtype: str) -> "_Write":
        return cls(TensorArray("int32", 1).write(0, _NO_WRITE), TensorArray(dtype, 1))

    def write(self, index: Any, value: Any) -> "_Write":
        if type(self.writes) is not int or self.writes:
            raise _ReadsArray("a step writes to a growing TensorArray more than once")
        return _Write(self.place.write(0, cast(index, "int32")), self.element.write(0, value), 1)

    def __getattr__(self, name: str) -> Any:
        if name[0] != "_" and hasattr(TensorArray, name):
            raise _ReadsArray(f"a step calls `{name}` of a growing TensorArray")
        raise AttributeError(name)


class _OfValues:
    """A block as a pure function: it takes its variables' values and returns the live ones."""

    def __init__(self, step: Any, live: tuple[str, ...]) -> None:
        self._block_parts = step.__code__.replace(), step.__globals__, cells_of(step).get(RUNTIME)
        self._live, self.reads_arrays = live, False
        self.__name__ = f"the loop at line {step.__code__.co_firstlineno}"

    def __call__(self, values: dict[str, Any], arrays: dict[str, str], *item: Any) -> Any:
        values = values | {name: _Write.none(dtype) for name, dtype in arrays.items()}
        code, namespace, runtime = self._block_parts
        cells = {name: types.CellType(x) for name, x in values.items()} | {RUNTIME: runtime}
        closure = tuple(cells.get(name) or types.CellType() for name in code.co_freevars)
        block = types.FunctionType(code, namespace, None, None, closure)
        block(*item)
        after = _free_values(block)
        writes = {name: after.pop(name, None) for name in arrays}
        results = {name: x for name, x in after.items() if name in self._live}
        has_arrays = any(isinstance(x, TensorArray) for x in _tree.flatten(results)[0])
        if has_arrays or any(type(x) is not _Write for x in writes.values()):
            raise _ReadsArray("a step puts a growing TensorArray under another name")
        return results, {name: (x.place.read(0), x.element.read(0)) for name, x in writes.items()}


def _free_values(block: Any) -> dict[str, Any]:
    return values_in(cells_of(block))
