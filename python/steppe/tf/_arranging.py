"""Ops that move, pick and order elements."""

import builtins
import itertools
from collections.abc import Sequence
from typing import Any

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import is_tensor, op, operands, tensor
from steppe.tf.dtypes import as_dtype, int32, int64

__all__ = (
    "argsort boolean_mask broadcast_to concat expand_dims gather gather_nd pad repeat reshape "
    "reverse roll scatter_nd slice sort split squeeze stack tensor_scatter_nd_add "
    "tensor_scatter_nd_update tile transpose unstack where"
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
    return tensor(values) if is_tensor(values) else xp.concatenate(operands(*values), axis)


@op
def stack(values: Any, axis: int = 0) -> Tensor:
    return xp.stack(operands(*values), axis)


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
    if min(lengths) < 0 or sum(lengths) != x.shape[axis]:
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
    value = xp.astype(_tensor(constant_values, x.dtype), x.dtype)
    return xp.pad(x, _tensor(paddings).tolist(), mode.lower(), value)


@op
def reverse(tensor: Any, axis: Any) -> Tensor:
    return xp.flip(_tensor(tensor), axis)


@op
def roll(input: Any, shift: Any, axis: Any) -> Tensor:
    return xp.roll(tensor(input), shift, axis)


@op
def slice(input_: Any, begin: Any, size: Any) -> Tensor:
    """A size of -1 takes the rest of its axis."""
    x = tensor(input_)
    sizes = [x.shape[i] - int(begin[i]) if n == -1 else n for i, n in enumerate(map(int, size))]
    return xp.slice(x, begin, sizes)


@op
def gather(
    params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: int = 0
) -> Tensor:
    x, indices = tensor(params), tensor(indices, int32)
    if batch_dims < 0:
        batch_dims += indices.ndim
    axis = batch_dims if axis is None else int(axis)
    if batch_dims == 0:
        return xp.take(x, indices, axis)
    axis += x.ndim if axis < 0 else 0
    if axis < batch_dims:
        raise ValueError(f"gather: the axis, {axis}, is among the {batch_dims} batch axes")
    picked = xp.moveaxis(x, axis, batch_dims)[(*_batch_indices(x, indices, batch_dims), indices)]
    # The axes that lay between the batch's and `axis` go back in front of the indices' own.
    between = range(axis - batch_dims)
    return xp.moveaxis(
        picked, [indices.ndim + i for i in between], [batch_dims + i for i in between]
    )


@op
def gather_nd(params: Any, indices: Any, batch_dims: int = 0) -> Tensor:
    x, columns = tensor(params), xp.unstack(tensor(indices, int32), -1)
    return x[(*_batch_indices(x, columns[0], batch_dims), *columns)]


def _batch_indices(x: Tensor, indices: Tensor, batch_dims: int) -> list[Tensor]:
    """For each batch axis, its positions, in a shape that broadcasts against `indices`."""
    batch = x.shape[:batch_dims]
    if batch != indices.shape[:batch_dims]:
        raise ValueError(f"gather: the batch axes of {x.shape} and {indices.shape} differ")
    return [xp.arange(n).reshape(n, *[1] * (indices.ndim - 1 - i)) for i, n in enumerate(batch)]


@op
def scatter_nd(indices: Any, updates: Any, shape: Any) -> Tensor:
    return xp.scatter(tensor(indices, int32), tensor(updates), shape)


@op
def tensor_scatter_nd_update(tensor: Any, indices: Any, updates: Any) -> Tensor:
    x, updates = operands(tensor, updates)
    return xp.scatter_update(x, _tensor(indices, int32), updates)


@op
def tensor_scatter_nd_add(tensor: Any, indices: Any, updates: Any) -> Tensor:
    x, updates = operands(tensor, updates)
    return xp.scatter_update(x, _tensor(indices, int32), updates, "add")


@op
def boolean_mask(tensor: Any, mask: Any, axis: int | None = None) -> Tensor:
    whole: Sequence[Any] = [builtins.slice(None)] * (axis or 0)
    return _tensor(tensor)[(*whole, xp.astype(_tensor(mask), "bool"))]


@op
def where(condition: Any, x: Any = None, y: Any = None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("where: give both x and y, or neither")
    if x is None:
        return xp.astype(xp.stack(xp.nonzero(tensor(condition)), -1), int64)
    return xp.where(tensor(condition), *operands(x, y))


@op
def sort(values: Any, axis: int = -1, direction: str = "ASCENDING") -> Tensor:
    ordered = xp.sort(tensor(values), axis)
    return xp.flip(ordered, axis) if _descends(direction) else ordered


@op
def argsort(
    values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False
) -> Tensor:
    """It is always stable."""
    x = tensor(values)
    if _descends(direction):
        x = -x if as_dtype(x.dtype).is_floating else ~x
    return xp.astype(xp.argsort(x, axis), int32)


def _descends(direction: str) -> bool:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"sort: the direction is ASCENDING or DESCENDING, not {direction!r}")
    return direction == "DESCENDING"
