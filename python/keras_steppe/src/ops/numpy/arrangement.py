"""Shapes, and rearranging, joining and splitting tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, promote
from keras_steppe.src.ops.wrappers import Op, unary
from steppe import Tensor
from steppe._strings import StringTensor

_Split = Callable[..., list[Tensor]]

ravel = unary(xp.ravel)
fliplr = unary(xp.fliplr)
flipud = unary(xp.flipud)


def _reshaped(name: str, x: Any, argument: Any) -> Tensor:
    """Also takes strings, since Keras uses these ops to fit a model's inputs to their ranks."""
    tensor: Any = convert_to_tensor(x)
    if isinstance(tensor, StringTensor):
        return tensor.reshaped(getattr(np, name), argument)  # type: ignore[return-value]
    return getattr(xp, name)(tensor, argument)  # type: ignore[no-any-return]


def ndim(x: Any) -> int:
    return convert_to_tensor(x).ndim


def size(x: Any) -> int:
    return convert_to_tensor(x).size


def reshape(x: Any, newshape: Any) -> Tensor:
    return _reshaped("reshape", x, newshape)


def broadcast_to(x: Any, shape: Any) -> Tensor:
    return xp.broadcast_to(convert_to_tensor(x), shape)


def squeeze(x: Any, axis: Any = None) -> Tensor:
    return _reshaped("squeeze", x, axis)


def expand_dims(x: Any, axis: Any) -> Tensor:
    return _reshaped("expand_dims", x, axis)


def transpose(x: Any, axes: Any = None) -> Tensor:
    return xp.transpose(convert_to_tensor(x), axes)


def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    return xp.swapaxes(convert_to_tensor(x), axis1, axis2)


def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    return xp.moveaxis(convert_to_tensor(x), source, destination)


def flip(x: Any, axis: Any = None) -> Tensor:
    return xp.flip(convert_to_tensor(x), axis)


def rot90(array: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    return xp.rot90(convert_to_tensor(array), k, axes)


def roll(x: Any, shift: Any, axis: Any = None) -> Tensor:
    return xp.roll(convert_to_tensor(x), shift, axis)


def tile(x: Any, repeats: Any) -> Tensor:
    return xp.tile(convert_to_tensor(x), repeats)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    return xp.repeat(convert_to_tensor(x), repeats, axis)


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    x = convert_to_tensor(x)
    if constant_values is None:
        return xp.pad(x, pad_width, mode)
    if mode != "constant":
        # Every backend words this error alike.
        raise ValueError(
            "pad: Argument `constant_values` can only be provided when `mode == 'constant'`, "
            f"but the mode is {mode!r}."
        )
    return xp.pad(x, pad_width, mode, constant_values)


def meshgrid(*x: Any, indexing: str = "xy") -> list[Tensor]:
    return xp.meshgrid(*map(convert_to_tensor, x), indexing=indexing)


def _by_diagonal(op: Op) -> Op:
    def call(x: Any, k: int = 0) -> Tensor:
        return op(convert_to_tensor(x), k)

    return call


tril = _by_diagonal(xp.tril)
triu = _by_diagonal(xp.triu)
diag = _by_diagonal(xp.diag)
diagflat = _by_diagonal(xp.diagflat)


def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return xp.diagonal(convert_to_tensor(x), offset, axis1, axis2)


def concatenate(xs: Sequence[Any], axis: int | None = 0) -> Tensor:
    return xp.concatenate(promote(*xs), axis)


def append(x1: Any, x2: Any, axis: int | None = None) -> Tensor:
    return concatenate([x1, x2], axis)


def stack(x: Sequence[Any], axis: int = 0) -> Tensor:
    return xp.stack(promote(*x), axis)


def _stacking(op: Op) -> Op:
    def call(xs: Sequence[Any]) -> Tensor:
        return op(promote(*xs))

    return call


hstack = _stacking(xp.hstack)
vstack = _stacking(xp.vstack)
dstack = _stacking(xp.dstack)
column_stack = _stacking(xp.column_stack)


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return xp.split(convert_to_tensor(x), indices_or_sections, axis)


def array_split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return xp.array_split(convert_to_tensor(x), indices_or_sections, axis)


def _splitting(op: _Split) -> _Split:
    def call(x: Any, indices_or_sections: Any) -> list[Tensor]:
        return op(convert_to_tensor(x), indices_or_sections)

    return call


hsplit = _splitting(xp.hsplit)
vsplit = _splitting(xp.vsplit)
dsplit = _splitting(xp.dsplit)
