"""Reductions over the rows that have the same id."""

import math
from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._checks import with_check
from steppe.tf._conversion import tensor
from steppe.tf._op import name_ops, op
from steppe.tf.dtypes import as_dtype, int32

__all__ = (
    "bincount segment_max segment_mean segment_min segment_prod segment_sum unsorted_segment_max "
    "unsorted_segment_mean unsorted_segment_min unsorted_segment_prod unsorted_segment_sqrt_n "
    "unsorted_segment_sum"
).split()

# Takes rows, their ids and the number of segments.
_Reduce = Callable[[Tensor, Tensor, int], Tensor]


def _sizes(x: Tensor, ids: Tensor, count: int) -> Tensor:
    sizes = xp.segment_sum(xp.ones(ids.shape, int32), ids, count)
    return sizes.reshape(count, *[1] * (x.ndim - 1))


def _mean(x: Tensor, ids: Tensor, count: int) -> Tensor:
    total, sizes = xp.segment_sum(x, ids, count), xp.maximum(_sizes(x, ids, count), 1)
    if as_dtype(x.dtype).is_floating:
        return xp.divide(total, xp.astype(sizes, x.dtype))
    return xp.astype(xp.sign(total) * (xp.abs(total) // sizes), x.dtype)


def _over_root(x: Tensor, ids: Tensor, count: int) -> Tensor:
    sizes = xp.astype(xp.maximum(_sizes(x, ids, count), 1), x.dtype)
    return xp.multiply(xp.segment_sum(x, ids, count), xp.rsqrt(sizes))


def _filled(reduce: _Reduce, value: Callable[[Any], Any]) -> _Reduce:
    """Gives each segment without rows the value `value(dtype)`."""

    def filled(x: Tensor, ids: Tensor, count: int) -> Tensor:
        empty = xp.asarray(value(as_dtype(x.dtype)), x.dtype)
        return xp.where(_sizes(x, ids, count) > 0, reduce(x, ids, count), empty)

    return filled


def _unsorted(reduce: _Reduce) -> Callable[..., Tensor]:
    """A row whose id is negative is left out."""

    def call(data: Any, segment_ids: Any, num_segments: Any) -> Tensor:
        x, ids, count = tensor(data), tensor(segment_ids, int32), int(num_segments)
        if x.shape[: ids.ndim] != ids.shape:
            raise ValueError(f"Segment ids of shape {ids.shape} do not fit data of {x.shape}.")
        ids = with_check(ids, ids < count, f"A segment id is not below num_segments, {count}")
        rows = x.reshape(math.prod(ids.shape), *x.shape[ids.ndim :])
        return reduce(rows, ids.ravel(), count)

    return op(call)


def _sorted(reduce: _Reduce) -> Callable[..., Tensor]:
    """The last id gives the result's shape, so a trace needs its value."""

    def call(data: Any, segment_ids: Any) -> Tensor:
        x, ids = tensor(data), tensor(segment_ids, int32)
        if x.shape[:1] != ids.shape:
            raise ValueError(f"Segment ids of shape {ids.shape} do not fit data of {x.shape}.")
        steppe.assert_all(xp.diff(xp.pad(ids, [(1, 0)])) >= 0, "the segment ids do not increase")
        return reduce(x, ids, int(ids[-1]) + 1 if ids.size else 0)

    return op(call)


segment_max = _sorted(_filled(xp.segment_max, lambda dtype: 0))
segment_mean = _sorted(_mean)
segment_min = _sorted(_filled(xp.segment_min, lambda dtype: 0))
segment_prod = _sorted(xp.segment_prod)
segment_sum = _sorted(xp.segment_sum)
unsorted_segment_max = _unsorted(_filled(xp.segment_max, lambda dtype: dtype.min))
unsorted_segment_mean = _unsorted(_mean)
unsorted_segment_min = _unsorted(_filled(xp.segment_min, lambda dtype: dtype.max))
unsorted_segment_prod = _unsorted(xp.segment_prod)
unsorted_segment_sqrt_n = _unsorted(_over_root)
unsorted_segment_sum = _unsorted(xp.segment_sum)


@op
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = int32,
    *,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """With equal `minlength` and `maxlength`, a trace needs no value. Axis -1 counts each row."""
    ids = tensor(arr, int32)
    ids = with_check(ids, ids >= 0, "bincount: a value is negative")
    if minlength is not None and maxlength is not None and int(minlength) >= int(maxlength):
        count = int(maxlength)
    else:
        count = max(
            int(xp.max(ids)) + 1 if ids.size else 0, 0 if minlength is None else int(minlength)
        )
        count = count if maxlength is None else min(count, int(maxlength))
    terms = xp.ones(ids.shape, as_dtype(dtype)) if weights is None else tensor(weights)
    rows = ids.shape[:-1] if axis == -1 else ()
    starts = xp.arange(math.prod(rows), dtype=ids.dtype).reshape(*rows, 1) * count
    places = xp.where(ids < count, ids + starts, -1)
    totals = xp.segment_sum(terms.ravel(), places.ravel(), math.prod(rows) * count)
    return (xp.minimum(totals, 1) if binary_output else totals).reshape(*rows, count)


name_ops(globals())
