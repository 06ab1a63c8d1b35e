"""Keras's `math` ops."""

from typing import Any

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, to_float
from keras_steppe.src.missing import missing_ops
from keras_steppe.src.ops.wrappers import on_float
from steppe import Tensor

__getattr__ = missing_ops("ops")

erf = on_float(xp.erf)
rsqrt = on_float(xp.rsqrt)


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return xp.logsumexp(to_float(x), axis=axis, keepdims=keepdims)


def segment_sum(
    data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    return xp.segment_sum(convert_to_tensor(data), convert_to_tensor(segment_ids), num_segments)


def segment_max(
    data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    return xp.segment_max(convert_to_tensor(data), convert_to_tensor(segment_ids), num_segments)


def top_k(x: Any, k: int, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    """Always sorted and stable."""
    values, positions = xp.top_k(convert_to_tensor(x), k)
    return values, xp.astype(positions, "int32")


def in_top_k(targets: Any, predictions: Any, k: int) -> Tensor:
    """All that tie for the last place are in. A target whose prediction is NaN is out."""
    predictions = convert_to_tensor(predictions)
    own = xp.take_along_axis(predictions, convert_to_tensor(targets, "int32")[..., None], -1)
    return (xp.count_nonzero(predictions > own, axis=-1) < k) & ~xp.isnan(own[..., 0])
