"""Summaries of draws."""

from typing import Any

import numpy as np

import steppe.numpy as xp
from steppe import Tensor
from steppe._engine import lockstep
from steppe.tf._conversion import tensor
from steppe.tfp._arguments import floats, lengths, public, refusing

__getattr__ = refusing(__name__)


def _axes(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else tuple(a % rank for a in lengths(axis))


@public
def variance(x: Any, sample_axis: Any = 0, keepdims: bool = False) -> Tensor:
    x = floats(x)
    return xp.var(x, _axes(sample_axis, x.ndim), keepdims=keepdims)


@public
def stddev(x: Any, sample_axis: Any = 0, keepdims: bool = False) -> Tensor:
    return xp.sqrt(variance(x, sample_axis, keepdims))


@public
def covariance(
    x: Any, y: Any = None, sample_axis: Any = 0, event_axis: int | None = -1, keepdims: bool = False
) -> Tensor:
    """Divides by the number of samples. The events' two axes come last."""
    x = floats(x)
    y = x if y is None else floats(y, x.dtype)
    event = None if event_axis is None else event_axis % x.ndim
    axes = _axes(sample_axis, x.ndim)
    axes = tuple(a for a in axes if a != event) if sample_axis is None else axes
    x, y = (v - xp.mean(v, axes, keepdims=True) for v in (x, y))
    if event is None:
        return xp.mean(x * y, axes, keepdims=keepdims)
    x, y = xp.moveaxis(x, event, -1), xp.moveaxis(y, event, -1)
    axes = tuple(a - (a > event) for a in axes)
    return xp.mean(x[..., :, None] * y[..., None, :], axes, keepdims=keepdims)


@public
def correlation(
    x: Any, y: Any = None, sample_axis: Any = 0, event_axis: int | None = -1, keepdims: bool = False
) -> Any:
    x, y = (v if v is None else floats(v) / stddev(v, sample_axis, True) for v in (x, y))
    return covariance(x, y, sample_axis, event_axis, keepdims)


@public
def cholesky_covariance(x: Any, sample_axis: Any = 0, keepdims: bool = False) -> Tensor:
    return xp.linalg.cholesky(covariance(x, None, sample_axis, -1, keepdims))


@public
def auto_correlation(
    x: Any, axis: int = -1, max_lags: Any = None, *, normalize: bool = True
) -> Any:
    draws = xp.moveaxis(floats(x), axis, 0)
    found = lockstep.autocovariance(draws, None if max_lags is None else int(max_lags))
    return xp.moveaxis(found / found[:1] if normalize else found, 0, axis)


@public
def percentile(
    x: Any, q: Any, axis: Any = None, interpolation: str | None = None, keepdims: bool = False
) -> Tensor:
    """By default this picks the nearest value, and does not interpolate."""
    x, method = tensor(x), interpolation or "nearest"
    found = xp.quantile(
        x, floats(q, "float64") / 100, _axes(axis, x.ndim), method=method, keepdims=keepdims
    )
    return xp.astype(found, x.dtype)


@public
def quantiles(
    x: Any, num_quantiles: int, axis: Any = None, interpolation: Any = None, keepdims: bool = False
) -> Any:
    return percentile(x, np.linspace(0, 100, num_quantiles + 1), axis, interpolation, keepdims)
