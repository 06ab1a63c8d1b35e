"""Tracks the induction variables of traced loops: the value that an index has in each step.

These values give the length of a slice such as `x[i : i + 32]`, whose bounds are traced.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import steppe.numpy as xp
from steppe import Tensor
from steppe.typing import Array

_NAME = "_induction"


class _Values(NamedTuple):
    loop: object
    values: Array


def begin(item: Tensor, rows: Tensor) -> None:
    """Notes that `item` takes each of the `rows` in turn, if those are known integers."""
    if rows.ndim == 1 and rows.dtype.kind == "i" and not rows.is_symbolic:
        vars(item)[_NAME] = _Values(object(), np.asarray(rows))


def is_tracked(x: Any) -> bool:
    return hasattr(x, _NAME)


def follow(result: Tensor, fn: Callable[..., Any], *operands: Any) -> None:
    """Gives `result` the values of `fn` on the operands' values, if all of those are known."""
    loops = {getattr(x, _NAME).loop for x in operands if is_tracked(x)}
    values = [_values(x) for x in operands]
    if len(loops) == 1 and all(x is not None for x in values) and isinstance(result, Tensor):
        with np.errstate(all="ignore"):
            vars(result)[_NAME] = _Values(loops.pop(), np.asarray(fn(*values), result.dtype))


def _values(x: Any) -> Any:
    if is_tracked(x):
        return getattr(x, _NAME).values
    if isinstance(x, Tensor):
        return None if x.is_symbolic or x.ndim or x.dtype.kind != "i" else np.asarray(x)
    return x if type(x) is int else None


def with_known_slices(x: Tensor, key: Any) -> tuple[Tensor, Any]:
    """Applies the slices in `key` that have the same length in all steps.

    Returns the result, and the subscript that remains.
    """
    parts = list(key) if type(key) is tuple else [key]
    axis = 0
    for place, part in enumerate(parts):
        if type(part) is slice and part.step is None and axis < x.ndim:
            if (is_tracked(part.start) or is_tracked(part.stop)) and (n := _length(part, x, axis)):
                starts = [part.start if i == axis else 0 for i in range(x.ndim)]
                x = xp.slice(x, starts, [*x.shape[:axis], n, *x.shape[axis + 1 :]])
                parts[place] = slice(None)
        elif part is not None and type(part) not in (int, slice):
            break
        axis += part is not None
    return x, tuple(parts) if type(key) is tuple else parts[0]


def _length(part: slice, x: Tensor, axis: int) -> int | None:
    start, stop = _values(part.start), _values(part.stop)
    loops = {getattr(bound, _NAME).loop for bound in (part.start, part.stop) if is_tracked(bound)}
    if start is None or stop is None or len(loops) > 1 or min(np.min(start), np.min(stop)) < 0:
        return None
    lengths = np.unique(np.minimum(stop, x.shape[axis]) - start)
    return int(lengths[0]) if len(lengths) == 1 and lengths[0] > 0 else None
