"""Ops that find, count and sort out elements by their values."""

import builtins
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._checks import with_check
from steppe.tf._conversion import operands, tensor
from steppe.tf._indexing import scattered
from steppe.tf._op import op
from steppe.tf.dtypes import as_dtype, float64, int32

__all__ = (
    "dynamic_partition dynamic_stitch histogram_fixed_width histogram_fixed_width_bins "
    "searchsorted unique unique_with_counts unravel_index"
).split()


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


@op
def unique_with_counts(x: Any, out_idx: Any = int32) -> UniqueWithCounts:
    """The values are in the order of their first occurrence."""
    values, dtype = tensor(x), as_dtype(out_idx)
    if values.ndim != 1:
        raise ValueError(f"unique: takes a vector, not the shape {values.shape}")
    distinct, first, inverse, counts = xp.unique(values, True, True, True, equal_nan=False)
    order = xp.argsort(first)
    places = xp.take(xp.argsort(order), inverse)
    found = steppe.stop_gradient(xp.take(distinct, order))
    return UniqueWithCounts(found, xp.astype(places, dtype), xp.astype(counts[order], dtype))


@op
def unique(x: Any, out_idx: Any = int32) -> Unique:
    return Unique(*unique_with_counts(x, out_idx)[:2])


@op
def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = int32
) -> Tensor:
    """Along the last axis, for each position along the others."""
    ordered, wanted = operands(sorted_sequence, values)
    rows = math.prod(ordered.shape[:-1])
    pairs = ordered.reshape(rows, ordered.shape[-1]), wanted.reshape(rows, wanted.size // rows)
    places = steppe.vectorized_map(lambda pair: xp.searchsorted(pair[0], pair[1], side), pairs)
    return xp.astype(places.reshape(wanted.shape), as_dtype(out_type))


@op
def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = int32
) -> Tensor:
    x, bounds = (xp.astype(each, float64) for each in operands(values, value_range))
    places = xp.floor((x - bounds[0]) / (bounds[1] - bounds[0]) * int(nbins))
    return xp.astype(xp.clip(places, 0, int(nbins) - 1), as_dtype(dtype))


@op
def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = int32
) -> Tensor:
    """The first and the last bin take what lies outside the range."""
    places = histogram_fixed_width_bins(values, value_range, nbins).ravel()
    return xp.segment_sum(xp.ones(places.shape, as_dtype(dtype)), places, int(nbins))


@op
def unravel_index(indices: Any, dims: Any) -> Tensor:
    flat, lengths = tensor(indices), [int(n) for n in dims]
    is_inside = (flat >= 0) & (flat < math.prod(lengths))
    flat = with_check(flat, is_inside, "unravel_index: an index is out of range")
    return xp.astype(xp.stack(xp.unravel_index(flat, lengths)), flat.dtype)


@op
def dynamic_partition(data: Any, partitions: Any, num_partitions: int) -> list[Tensor]:
    x, ids = tensor(data), tensor(partitions, int32)
    is_inside = (ids >= 0) & (ids < num_partitions)
    steppe.assert_all(is_inside, "dynamic_partition: a partition is out of range")
    rows = x.reshape(ids.size, *x.shape[ids.ndim :])
    return [rows[ids.ravel() == number] for number in builtins.range(num_partitions)]


@op
def dynamic_stitch(indices: Sequence[Any], data: Sequence[Any]) -> Tensor:
    pairs = [(tensor(i, int32), x) for i, x in zip(indices, operands(*data), strict=True)]
    places = xp.concatenate([i.ravel() for i, _ in pairs])
    rows = xp.concatenate([x.reshape(i.size, *x.shape[i.ndim :]) for i, x in pairs])
    merged = xp.zeros((int(xp.max(places)) + 1 if places.size else 0, *rows.shape[1:]), rows.dtype)
    return scattered(merged, places[:, None], rows, None, "dynamic_stitch")
