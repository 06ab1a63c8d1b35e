"""The two ways of resizing in which TensorFlow's weights are not those of `steppe.image`."""

from collections.abc import Callable

import numpy as np

import steppe.numpy as xp
from steppe import Tensor
from steppe.typing import Array

# Takes the old and the new length, and returns each new pixel's old pixels and their weights.
Weights = Callable[[int, int], tuple[Array, Array]]

# TensorFlow looks up its cubic weights in a table with this many steps per pixel.
_CUBIC_STEPS = 1024


def resampled(x: Tensor, axis: int, length: int, weights: Weights) -> Tensor:
    """Resizes a negative `axis`. Pixels beyond the edge are dropped, and the rest renormalised."""
    if length < 1:
        raise ValueError(f"resize: a length must be at least 1, but is {length}")
    pixels, shares = weights(x.shape[axis], length)
    shares = np.where((pixels >= 0) & (pixels < x.shape[axis]), shares, 0)
    shares = (shares / shares.sum(1, keepdims=True)).reshape(*shares.shape, *[1] * (-1 - axis))
    taken = xp.take(x, pixels.clip(0, x.shape[axis] - 1), axis)
    return xp.sum(taken * xp.asarray(shares, x.dtype), axis)


def bicubic_weights(old: int, new: int) -> tuple[Array, Array]:
    half = np.float32(0.5)
    centres = (np.arange(new, dtype="float32") + half) * (np.float32(old) / np.float32(new)) - half
    left = np.floor(centres)
    fractions = np.rint((centres - left) * _CUBIC_STEPS) / _CUBIC_STEPS
    offsets = np.arange(-1, 3)
    d = np.abs(offsets - fractions[:, None])
    shares = np.where(d <= 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
    return left.astype("int64")[:, None] + offsets, shares


def area_weights(old: int, new: int) -> tuple[Array, Array]:
    edges = np.arange(new + 1)[:, None] * old / new
    pixels = np.floor(edges[:-1]).astype("int64") + np.arange(-(-old // new) + 1)
    return pixels, (np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])).clip(0)
