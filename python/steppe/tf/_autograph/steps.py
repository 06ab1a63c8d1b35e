"""Loops over data sets. Python goes through the elements, and each step is a traced function."""

import contextlib
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from steppe import _tree
from steppe._traces import origins
from steppe.tf._autograph.carries import Facts
from steppe.tf._autograph.statements import RUNTIME
from steppe.tf._feeding import Fed, Source
from steppe.tf._function import Function
from steppe.tf._tensor_array import TensorArray

# By the identity of the block's code.
_step_functions: dict[int, Function] = {}
origins.bookkeeping.update(["_block_parts", "_step_functions"])


def has_iterator(step: Any) -> bool:
    return any(isinstance(x, Source | Fed) for x in _tree.flatten(_free_values(step))[0])


def traced(step: Any, facts: Facts) -> Callable[[Any], None]:
    """What to call in place of the block, which is the block itself if it cannot be traced."""
    leaves = _tree.flatten(_free_values(step))[0]
    if not facts.stands_alone or any(isinstance(x, TensorArray | np.ndarray) for x in leaves):
        return step  # type: ignore[no-any-return]
    code, cells = step.__code__, _cells(step)
    if id(code) not in _step_functions:
        _step_functions[id(code)] = Function(_OfValues(step, facts.live), None)
        weakref.finalize(code, _step_functions.pop, id(code), None)
    function = _step_functions[id(code)]
    unread = set(facts.assigned) - set(facts.needed) | {RUNTIME}

    def call(item: Any) -> None:
        values = {name: x for name, x in _free_values(step).items() if name not in unread}
        for name, value in function(values, item).items():
            cells[name].cell_contents = value

    return call


class _OfValues:
    """A block as a function of its variables' values, which gives those that are read later."""

    def __init__(self, step: Any, live: tuple[str, ...]) -> None:
        self._block_parts = step.__code__.replace(), step.__globals__, _cells(step).get(RUNTIME)
        self._live = live
        self.__name__ = f"the loop at line {step.__code__.co_firstlineno}"

    def __call__(self, values: dict[str, Any], item: Any) -> dict[str, Any]:
        code, namespace, runtime = self._block_parts
        cells = {name: types.CellType(x) for name, x in values.items()} | {RUNTIME: runtime}
        closure = tuple(cells.get(name) or types.CellType() for name in code.co_freevars)
        block = types.FunctionType(code, namespace, None, None, closure)
        block(item)
        return {name: x for name, x in _free_values(block).items() if name in self._live}


def _cells(block: Any) -> dict[str, types.CellType]:
    return dict(zip(block.__code__.co_freevars, block.__closure__ or (), strict=True))


def _free_values(block: Any) -> dict[str, Any]:
    values = {}
    for name, cell in _cells(block).items():
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values
