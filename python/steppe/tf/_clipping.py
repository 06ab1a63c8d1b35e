"""Ops that bound values and norms."""

from collections.abc import Sequence
from typing import Any

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import operands, tensor
from steppe.tf._op import op
from steppe.tf.linalg import global_norm
from steppe.tf.math import maximum, minimum

__all__ = "clip_by_global_norm clip_by_norm clip_by_value".split()


@op
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any) -> Tensor:
    """A value on a bound keeps its whole gradient."""
    x, low, high = operands(t, clip_value_min, clip_value_max)
    return maximum(minimum(x, high), low)


@op
def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None) -> Tensor:
    x, limit = operands(t, clip_norm)
    limit = maximum(limit, 0)
    squares = xp.sum(xp.square(x), axes, keepdims=True)
    # The root is never taken of 0, where its gradient is infinite.
    positive = squares > 0
    norm = xp.where(positive, xp.sqrt(xp.where(positive, squares, 1)), squares)
    return xp.divide(x * limit, maximum(norm, limit))


@op
def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None
) -> tuple[list[Tensor | None], Tensor]:
    """A None in `t_list` stays None. If the norm is not finite, every element becomes NaN."""
    norm, limit = operands(global_norm(t_list) if use_norm is None else use_norm, clip_norm)
    large = norm > limit
    scale = xp.where(large, limit, 1) / xp.where(large, norm, 1)
    scale = xp.where(xp.isfinite(norm), scale, xp.nan)
    tensors = [None if t is None else tensor(t) for t in t_list]
    return [None if x is None else x * xp.astype(scale, x.dtype) for x in tensors], norm
