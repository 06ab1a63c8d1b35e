"""Reductions, running totals and statistics."""

from collections.abc import Callable
from typing import Any

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, name_of, promote, to_float, to_int32
from keras_steppe.src.ops.wrappers import Op
from steppe import Tensor


def _reduction(op: Op, convert: Callable[[Any], Tensor] = convert_to_tensor) -> Op:
    def call(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
        return op(convert(x), axis=axis, keepdims=bool(keepdims))

    return call


all = _reduction(xp.all)
any = _reduction(xp.any)
amax = _reduction(xp.max)
amin = _reduction(xp.min)
ptp = _reduction(xp.ptp)
nanmax = _reduction(xp.nanmax)
nanmin = _reduction(xp.nanmin)
mean = _reduction(xp.mean, to_float)
var = _reduction(xp.var, to_float)
std = _reduction(xp.std, to_float)
median = _reduction(xp.median, to_float)
nanmean = _reduction(xp.nanmean, to_float)
nanvar = _reduction(xp.nanvar, to_float)
nanstd = _reduction(xp.nanstd, to_float)
nanmedian = _reduction(xp.nanmedian, to_float)


def _extreme(reduce: Op, combine: Op) -> Op:
    def call(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
        x = convert_to_tensor(x)
        if initial is None:
            return reduce(x, axis, keepdims)
        initial = convert_to_tensor(initial, x.dtype)
        if x.size == 0:
            return xp.full(any(x, axis, keepdims).shape, initial)
        return combine(reduce(x, axis, keepdims), initial)

    return call


max = _extreme(amax, xp.maximum)
min = _extreme(amin, xp.minimum)


def _total_dtype(x: Tensor) -> str:
    """Small integers and booleans are added and multiplied in 32 bits."""
    if x.dtype.kind in "biu" and x.dtype.itemsize < 4:
        return "uint32" if x.dtype.kind == "u" else "int32"
    return name_of(x.dtype)


def _total(op: Op) -> Op:
    return _reduction(lambda x, **options: op(x, dtype=_total_dtype(x), **options))


sum = _total(xp.sum)
nansum = _total(xp.nansum)
nanprod = _total(xp.nanprod)


def prod(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    x = convert_to_tensor(x, dtype)
    dtype = _total_dtype(x) if dtype is None else x.dtype
    return xp.prod(x, axis=axis, keepdims=bool(keepdims), dtype=dtype)


def _running(op: Op) -> Op:
    def call(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
        (x,) = promote(convert_to_tensor(x, dtype), at_least=int)
        return op(x, axis, x.dtype)

    return call


cumsum = _running(xp.cumsum)
cumprod = _running(xp.cumprod)
nancumsum = _running(xp.nancumsum)
nancumprod = _running(xp.nancumprod)


def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return sum(xp.diagonal(convert_to_tensor(x), offset, axis1, axis2), axis=-1)


def count_nonzero(x: Any, axis: Any = None) -> Tensor:
    return to_int32(xp.count_nonzero(convert_to_tensor(x), axis=axis))


def average(x: Any, axis: Any = None, weights: Any = None) -> Tensor:
    if weights is None:
        return mean(x, axis)
    x, weights = promote(x, weights, at_least=float)
    return xp.average(x, axis, weights)


def _quantile(op: Op) -> Op:
    def call(
        x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
    ) -> Tensor:
        return op(to_float(x), q, axis, method=method, keepdims=bool(keepdims))

    return call


quantile = _quantile(xp.quantile)
percentile = _quantile(xp.percentile)
nanquantile = _quantile(xp.nanquantile)
nanpercentile = _quantile(xp.nanpercentile)


def cov(x: Any) -> Tensor:
    x = to_float(x)
    return xp.astype(xp.cov(x), x.dtype)


def corrcoef(x: Any) -> Tensor:
    x = to_float(x)
    return xp.astype(xp.corrcoef(x), x.dtype)


def histogram(x: Any, bins: int = 10, range: Any = None) -> tuple[Tensor, Tensor]:
    """The counts are floats, as on JAX."""
    counts, edges = xp.histogram(to_float(x), bins, range)
    return xp.astype(counts, edges.dtype), edges


def bincount(x: Any, weights: Any = None, minlength: int = 0, sparse: bool = False) -> Tensor:
    (x,) = promote(convert_to_tensor(x, sparse=sparse), at_least=int)
    if weights is None:
        return to_int32(xp.bincount(x, minlength=minlength))
    weights = convert_to_tensor(weights)
    return xp.astype(xp.bincount(x, weights, minlength), weights.dtype)


def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    return xp.diff(convert_to_tensor(a), n, axis)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    y, spacing = promote(y, dx if x is None else x, at_least=float)
    return xp.trapezoid(y, None if x is None else spacing, spacing, axis)
