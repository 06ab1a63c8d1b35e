"""Ops that pick and place elements. As on TensorFlow's CPU, no index counts from the end."""

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import steppe.numpy as xp
from steppe import Tensor, _engine
from steppe.tf._checks import with_check
from steppe.tf._conversion import is_tensor, operands, tensor
from steppe.tf._op import name_ops, op
from steppe.tf._open_tapes import OPEN_TAPES
from steppe.tf.dtypes import as_dtype, int32, int64

__all__ = (
    "boolean_mask gather gather_nd scatter_nd slice strided_slice tensor_scatter_nd_add "
    "tensor_scatter_nd_max tensor_scatter_nd_min tensor_scatter_nd_sub tensor_scatter_nd_update "
    "where"
).split()

# Some of TensorFlow's arguments are called `tensor`.
_tensor = tensor


def take(x: Tensor, indices: Any, axis: int, batch_dims: int, caller: str) -> Tensor:
    """Gathers along `axis`. The first `batch_dims` axes of `x` and `indices` correspond."""
    length, picks = x.shape[axis], _integers(indices, caller)
    if x.shape[:batch_dims] != picks.shape[:batch_dims]:
        raise ValueError(f"{caller}: the batch axes of {x.shape} and {picks.shape} differ")
    # Check the indices at once, unless reading them under a tape might repeat the forward pass.
    is_cheap = not (is_tensor(indices) and OPEN_TAPES.count)
    if is_cheap and not picks.is_symbolic and not _engine.is_tracing():
        values = np.asarray(picks)
        for index in values[(values < 0) | (values >= length)][:1]:
            raise _engine.InvalidArgumentError(
                f"{caller}: index {index} is out of range for an axis of length {length}"
            )
    own = picks.shape[batch_dims:]
    picks = picks.reshape(*x.shape[:batch_dims], *[1] * (axis - batch_dims), *own)
    return _engine.gather(x, xp.broadcast_to(picks, (*x.shape[:axis], *own)), axis, caller)


def _integers(indices: Any, caller: str) -> Tensor:
    picks = tensor(indices, int32)
    if not as_dtype(picks.dtype).is_integer:
        raise TypeError(f"{caller}: indices must be integers, not {picks.dtype}")
    return picks if picks.dtype == int32 else xp.astype(picks, int64)


def _flat_positions(indices: Any, lengths: Sequence[int], caller: str) -> tuple[Tensor, int]:
    """The positions that coordinates along the last axis name, and how many axes they span."""
    picks = _integers(indices, caller)
    if picks.ndim == 0 or picks.shape[-1] > len(lengths):
        raise ValueError(f"{caller}: indices of shape {picks.shape} do not fit {tuple(lengths)}")
    positions = xp.zeros(picks.shape[:-1], int64)
    is_known = not picks.is_symbolic and not is_tensor(indices)
    for axis in range(depth := picks.shape[-1]):
        column = (np.asarray(picks) if is_known else picks)[..., axis]
        checked = take(xp.arange(lengths[axis], dtype=int64), column, 0, 0, caller)
        positions = positions * lengths[axis] + checked
    return positions, depth


@op
def gather(
    params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: int = 0
) -> Tensor:
    x = tensor(params)
    if batch_dims < 0:
        batch_dims += tensor(indices).ndim
    along = batch_dims if axis is None else int(axis)
    along += x.ndim if along < 0 else 0
    if not 0 <= batch_dims <= along < x.ndim:
        raise ValueError(f"gather: {x.shape} has no axis {axis} after {batch_dims} batch axes")
    return take(x, indices, along, batch_dims, "gather")


@op
def gather_nd(params: Any, indices: Any, batch_dims: int = 0) -> Tensor:
    x = tensor(params)
    batch, lengths = x.shape[:batch_dims], x.shape[batch_dims:]
    positions, depth = _flat_positions(indices, lengths, "gather_nd")
    rows = x.reshape(*batch, math.prod(lengths[:depth]), *lengths[depth:])
    return take(rows, positions, batch_dims, batch_dims, "gather_nd")


def scattered(x: Tensor, indices: Any, updates: Tensor, reduction: Any, caller: str) -> Tensor:
    """`x` with `updates` combined in at `indices`. `reduction` is that of `xp.scatter_update`."""
    positions, depth = _flat_positions(indices, x.shape, caller)
    row = x.shape[depth:]
    if updates.shape != (due := (*positions.shape, *row)):
        raise ValueError(f"{caller}: the updates have the shape {updates.shape}, not {due}")
    rows = x.reshape(math.prod(x.shape[:depth]), *row)
    result = xp.scatter_update(rows, positions[..., None], updates, reduction)
    return result.reshape(x.shape)


@op
def scatter_nd(indices: Any, updates: Any, shape: Any) -> Tensor:
    values = tensor(updates)
    return scattered(xp.zeros(shape, values.dtype), indices, values, "add", "scatter_nd")


def _scattering(reduction: str | None, negates: bool = False) -> Callable[..., Tensor]:
    def scatter(tensor: Any, indices: Any, updates: Any) -> Tensor:
        x, values = operands(tensor, updates)
        return scattered(x, indices, -values if negates else values, reduction, named.__name__)

    named = op(scatter)
    return named


tensor_scatter_nd_add = _scattering("add")
tensor_scatter_nd_max = _scattering("max")
tensor_scatter_nd_min = _scattering("min")
tensor_scatter_nd_sub = _scattering("add", negates=True)
tensor_scatter_nd_update = _scattering(None)


@op
def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """Bit `i` of each mask is about position `i` of the bounds."""

    def part(i: int) -> Any:
        if (ellipsis_mask | new_axis_mask) >> i & 1:
            return ... if ellipsis_mask >> i & 1 else None
        if shrink_axis_mask >> i & 1:
            return int(begin[i])
        start = None if begin_mask >> i & 1 else int(begin[i])
        stop = None if end_mask >> i & 1 else int(end[i])
        return builtins.slice(start, stop, 1 if strides is None else int(strides[i]))

    return tensor(input_)[tuple(map(part, range(len(begin))))]


@op
def slice(input_: Any, begin: Any, size: Any) -> Tensor:
    """A size of -1 takes the rest of its axis."""
    x, starts, failure = tensor(input_), tensor(begin, int32), "slice: a start is negative"
    if starts.is_symbolic:
        begin = with_check(starts, starts >= 0, failure)
    elif min(begin := starts.tolist(), default=0) < 0:
        raise ValueError(f"{failure}: {begin}")
    sizes = [x.shape[i] - int(begin[i]) if n == -1 else n for i, n in enumerate(map(int, size))]
    return xp.slice(x, list(begin), sizes)


@op
def boolean_mask(tensor: Any, mask: Any, axis: int | None = None) -> Tensor:
    x, chosen = _tensor(tensor), xp.astype(_tensor(mask), "bool")
    if chosen.ndim == 0 or (axis or 0) < 0:
        raise ValueError("boolean_mask: the mask cannot be a scalar, nor the axis negative")
    return x[(*[builtins.slice(None)] * (axis or 0), chosen)]


@op
def where(condition: Any, x: Any = None, y: Any = None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("where: give both x and y, or neither")
    chosen = tensor(condition)
    if x is not None:
        return xp.where(chosen, *operands(x, y))
    if chosen.ndim == 0:
        return xp.zeros((int(bool(chosen)), 0), int64)
    return xp.astype(xp.stack(xp.nonzero(chosen), -1), int64)


name_ops(globals())
