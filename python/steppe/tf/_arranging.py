"""Ops that move and order elements."""

import itertools
from typing import Any

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import operands, tensor
from steppe.tf._op import op
from steppe.tf.dtypes import as_dtype, int32

__all__ = (
    "argsort broadcast_to concat expand_dims pad repeat reshape reverse reverse_sequence roll "
    "sort split squeeze stack tile transpose unstack"
).split()

# Some of TensorFlow's arguments are called `tensor`.
_tensor = tensor


@op
def reshape(tensor: Any, shape: Any) -> Tensor:
    return xp.reshape(_tensor(tensor), shape)


@op
def transpose(a: Any, perm: Any = None, conjugate: bool = False) -> Tensor:
    return xp.transpose(tensor(a), perm)


@op
def expand_dims(input: Any, axis: Any) -> Tensor:
    return xp.expand_dims(tensor(input), axis)


@op
def squeeze(input: Any, axis: Any = None) -> Tensor:
    return xp.squeeze(tensor(input), None if isinstance(axis, list | tuple) and not axis else axis)


@op
def broadcast_to(input: Any, shape: Any) -> Tensor:
    return xp.broadcast_to(tensor(input), shape)


@op
def concat(values: Any, axis: Any) -> Tensor:
    if not isinstance(values, list | tuple):
        return tensor(values)
    return xp.concatenate(operands(*values), axis)


@op
def stack(values: Any, axis: int = 0) -> Tensor:
    return tensor(list(values)) if axis == 0 else xp.stack(operands(*values), axis)


@op
def unstack(value: Any, num: int | None = None, axis: int = 0) -> list[Tensor]:
    parts = xp.unstack(tensor(value), axis)
    if num not in (None, len(parts)):
        raise ValueError(f"unstack: axis {axis} has length {len(parts)}, but num is {num}")
    return parts


@op
def split(value: Any, num_or_size_splits: Any, axis: int = 0, num: Any = None) -> list[Tensor]:
    """One of the sizes may be -1."""
    x, sizes = tensor(value), tensor(num_or_size_splits).tolist()
    if isinstance(sizes, int):
        return xp.split(x, sizes, axis)
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    lengths = [rest if size == -1 else size for size in sizes]
    if sizes.count(-1) > 1 or min(lengths) < 0 or sum(lengths) != x.shape[axis]:
        raise ValueError(f"split: the sizes {sizes} do not add up to {x.shape[axis]}")
    return xp.split(x, list(itertools.accumulate(lengths[:-1])), axis)


@op
def tile(input: Any, multiples: Any) -> Tensor:
    x = tensor(input)
    if len(multiples) != x.ndim:
        raise ValueError(f"tile: {len(multiples)} multiples for a tensor of shape {x.shape}")
    return xp.tile(x, multiples)


@op
def repeat(input: Any, repeats: Any, axis: int | None = None) -> Tensor:
    return xp.repeat(tensor(input), repeats, axis)


@op
def pad(tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0) -> Tensor:
    x = _tensor(tensor)
    is_default = type(constant_values) is int and constant_values == 0
    value = xp.zeros((), x.dtype) if is_default else operands(x, constant_values)[1]
    if value.dtype != x.dtype:
        raise TypeError(f"pad: a tensor of {x.dtype} cannot be padded with {value.dtype}")
    return xp.pad(x, _tensor(paddings).tolist(), mode.lower(), value)


@op
def reverse(tensor: Any, axis: Any) -> Tensor:
    return xp.flip(_tensor(tensor), axis)


@op
def reverse_sequence(
    input: Any, seq_lengths: Any, seq_axis: int | None = None, batch_axis: int | None = None
) -> Tensor:
    """Reverses the first `seq_lengths[i]` elements of sequence `i`."""
    axes = batch_axis or 0, seq_axis or 0
    x, lengths = xp.moveaxis(tensor(input), axes, (0, 1)), tensor(seq_lengths)[:, None]
    steps = xp.arange(x.shape[1], dtype=lengths.dtype)
    places = xp.where(steps < lengths, lengths - 1 - steps, steps)
    picked = xp.take_along_axis(x, places.reshape(*places.shape, *[1] * (x.ndim - 2)), 1)
    return xp.moveaxis(picked, (0, 1), axes)


@op
def roll(input: Any, shift: Any, axis: Any) -> Tensor:
    return xp.roll(tensor(input), shift, axis)


@op
def sort(values: Any, axis: int = -1, direction: str = "ASCENDING") -> Tensor:
    ordered = xp.sort(tensor(values), axis)
    return xp.flip(ordered, axis) if _descends(direction) else ordered


@op
def argsort(
    values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False
) -> Tensor:
    """The sort is stable, whatever `stable` is."""
    x = tensor(values)
    if _descends(direction):
        x = -x if as_dtype(x.dtype).is_floating else ~x
    return xp.astype(xp.argsort(x, axis), int32)


def _descends(direction: str) -> bool:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"sort: the direction is ASCENDING or DESCENDING, not {direction!r}")
    return direction == "DESCENDING"
