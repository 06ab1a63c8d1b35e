"""Sorting, searching and indexing."""

from typing import Any

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, promote, to_int32
from keras_steppe.src.ops.wrappers import Op
from steppe import Tensor


def _position(op: Op) -> Op:
    def call(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return to_int32(op(convert_to_tensor(x), axis, bool(keepdims)))

    return call


argmax = _position(xp.argmax)
argmin = _position(xp.argmin)
nanargmax = _position(xp.nanargmax)
nanargmin = _position(xp.nanargmin)


def sort(x: Any, axis: int | None = -1) -> Tensor:
    return xp.sort(convert_to_tensor(x), axis)


def argsort(x: Any, axis: int | None = -1) -> Tensor:
    x = convert_to_tensor(x)
    return to_int32(xp.argsort(x, axis if x.ndim else None))


def argpartition(x: Any, kth: int, axis: int | None = -1) -> Tensor:
    return to_int32(xp.argpartition(convert_to_tensor(x), kth, axis))


def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Tensor:
    sorted_sequence, values = promote(sorted_sequence, values)
    return to_int32(xp.searchsorted(sorted_sequence, values, side))


def digitize(x: Any, bins: Any) -> Tensor:
    x, bins = promote(x, bins)
    return to_int32(xp.digitize(x, bins))


def isin(x1: Any, x2: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x1, x2 = promote(x1, x2)
    return xp.isin(x1, x2, invert=invert)


def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """Always sorted. Each NaN is a value of its own."""
    found = xp.unique(
        convert_to_tensor(x),
        return_index,
        return_inverse,
        return_counts,
        axis,
        equal_nan=False,
        size=size,
        fill_value=0 if fill_value is None else fill_value,
    )
    return (found[0], *map(to_int32, found[1:])) if isinstance(found, tuple) else found


def nonzero(x: Any) -> tuple[Tensor, ...]:
    return tuple(map(to_int32, xp.nonzero(convert_to_tensor(x))))


def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    indices = convert_to_tensor(indices)
    return tuple(xp.astype(along, indices.dtype) for along in xp.unravel_index(indices, shape))


def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    return xp.take(convert_to_tensor(x), convert_to_tensor(indices), axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    return xp.take_along_axis(convert_to_tensor(x), convert_to_tensor(indices), axis)
