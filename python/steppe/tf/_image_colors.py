"""The ops that change an image's values. Floats are taken to lie between 0 and 1."""

from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tf import random
from steppe.tf._conversion import tensor
from steppe.tf._op import op
from steppe.tf.dtypes import as_dtype, float16, float32

__all__ = (
    "adjust_brightness adjust_contrast adjust_gamma adjust_hue adjust_saturation "
    "convert_image_dtype grayscale_to_rgb hsv_to_rgb per_image_standardization random_brightness "
    "random_contrast random_hue random_saturation rgb_to_grayscale rgb_to_hsv "
    "stateless_random_brightness stateless_random_contrast stateless_random_hue "
    "stateless_random_saturation"
).split()


@op
def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False) -> Tensor:
    """Floats out of range always saturate."""
    x = tensor(image)
    old, new = as_dtype(x.dtype), as_dtype(dtype)
    if old == new or (old.is_floating and new.is_floating):
        return x if old == new else xp.astype(x, new)
    if new.is_floating:
        return xp.astype(x, new) * (1 / int(old.max))
    if old.is_floating:
        return xp.astype(x * (int(new.max) + 0.5), new)
    if old.max > new.max:
        return xp.astype(x // ((int(old.max) + 1) // (int(new.max) + 1)), new)
    return xp.astype(x, new) * ((int(new.max) + 1) // (int(old.max) + 1))


def _in_floats(image: Any, change: Callable[[Tensor], Tensor]) -> Tensor:
    x = tensor(image)
    floats = x if as_dtype(x.dtype) in (float16, float32) else convert_image_dtype(x, float32)
    return convert_image_dtype(change(floats), x.dtype)


def _like(number: Any, x: Tensor) -> Tensor:
    return xp.astype(tensor(number), x.dtype)


def _channels(value: Any, count: int, name: str) -> Tensor:
    x = tensor(value)
    if not x.ndim or x.shape[-1] != count:
        raise ValueError(f"{name}: the last axis must have {count} channels, but is in {x.shape}")
    return x


@op
def rgb_to_hsv(images: Any) -> Tensor:
    x = _channels(images, 3, "rgb_to_hsv")
    return steppe.image.rgb_to_hsv(x.reshape(-1, 1, 3)).reshape(x.shape)


@op
def hsv_to_rgb(images: Any) -> Tensor:
    x = _channels(images, 3, "hsv_to_rgb")
    return steppe.image.hsv_to_rgb(x.reshape(-1, 1, 3)).reshape(x.shape)


@op
def rgb_to_grayscale(images: Any) -> Tensor:
    x = _channels(images, 3, "rgb_to_grayscale")
    weighted = convert_image_dtype(x, float32) * tensor([0.2989, 0.5870, 0.1140])
    return convert_image_dtype(xp.sum(weighted, -1, keepdims=True), x.dtype)


@op
def grayscale_to_rgb(images: Any) -> Tensor:
    x = _channels(images, 1, "grayscale_to_rgb")
    return xp.broadcast_to(x, (*x.shape[:-1], 3))


@op
def per_image_standardization(image: Any) -> Tensor:
    x, axes = xp.astype(tensor(image), float32), (-3, -2, -1)
    least = float(x.shape[-3] * x.shape[-2] * x.shape[-1]) ** -0.5
    deviation = xp.maximum(xp.std(x, axes, keepdims=True), least)
    return (x - xp.mean(x, axes, keepdims=True)) / deviation


@op
def adjust_brightness(image: Any, delta: Any) -> Tensor:
    return _in_floats(image, lambda x: x + _like(delta, x))


@op
def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    def change(x: Tensor) -> Tensor:
        mean = xp.mean(x, (-3, -2), keepdims=True)
        return (x - mean) * _like(contrast_factor, x) + mean

    return _in_floats(images, change)


@op
def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    return _in_floats(image, lambda x: _like(gain, x) * x ** _like(gamma, x))


def _in_hsv(image: Any, channel: int, change: Callable[[Tensor], Tensor]) -> Tensor:
    def changed(x: Tensor) -> Tensor:
        parts = list(xp.unstack(rgb_to_hsv(x), axis=-1))
        parts[channel] = change(parts[channel])
        return hsv_to_rgb(xp.stack(parts, -1))

    return _in_floats(image, changed)


@op
def adjust_hue(image: Any, delta: Any) -> Tensor:
    def turned(x: Tensor) -> Tensor:
        # Shift the least channel to 0 first, since HSV is not defined for negative values.
        least = xp.min(x, -1, keepdims=True)
        return _in_hsv(x - least, 0, lambda hue: (hue + _like(delta, hue)) % 1.0) + least

    return _in_floats(image, turned)


@op
def adjust_saturation(image: Any, saturation_factor: Any) -> Tensor:
    return _in_hsv(image, 1, lambda s: xp.clip(s * _like(saturation_factor, s), 0.0, 1.0))


# The random adjustments. As in TensorFlow, all images of a batch share one draw.


def _around_zero(max_delta: float, name: str, limit: float = float("inf")) -> tuple[float, float]:
    if not 0 <= max_delta <= limit:
        raise ValueError(f"{name}: max_delta must lie between 0 and {limit}, but is {max_delta}")
    return -max_delta, max_delta


def _factors(lower: float, upper: float, name: str) -> tuple[float, float]:
    if not 0 <= lower < upper:
        raise ValueError(f"{name}: needs 0 <= lower < upper, but got {lower} and {upper}")
    return lower, upper


@op
def random_brightness(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    bounds = _around_zero(max_delta, "random_brightness")
    return adjust_brightness(image, random.uniform([], *bounds, seed=seed))


@op
def random_contrast(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    bounds = _factors(lower, upper, "random_contrast")
    return adjust_contrast(image, random.uniform([], *bounds, seed=seed))


@op
def random_hue(image: Any, max_delta: float, seed: int | None = None) -> Tensor:
    bounds = _around_zero(max_delta, "random_hue", 0.5)
    return adjust_hue(image, random.uniform([], *bounds, seed=seed))


@op
def random_saturation(image: Any, lower: float, upper: float, seed: int | None = None) -> Tensor:
    bounds = _factors(lower, upper, "random_saturation")
    return adjust_saturation(image, random.uniform([], *bounds, seed=seed))


@op
def stateless_random_brightness(image: Any, max_delta: float, seed: Any) -> Tensor:
    bounds = _around_zero(max_delta, "stateless_random_brightness")
    return adjust_brightness(image, random.stateless_uniform([], seed, *bounds))


@op
def stateless_random_contrast(image: Any, lower: float, upper: float, seed: Any) -> Tensor:
    bounds = _factors(lower, upper, "stateless_random_contrast")
    return adjust_contrast(image, random.stateless_uniform([], seed, *bounds))


@op
def stateless_random_hue(image: Any, max_delta: float, seed: Any) -> Tensor:
    bounds = _around_zero(max_delta, "stateless_random_hue", 0.5)
    return adjust_hue(image, random.stateless_uniform([], seed, *bounds))


@op
def stateless_random_saturation(image: Any, lower: float, upper: float, seed: Any = None) -> Tensor:
    bounds = _factors(lower, upper, "stateless_random_saturation")
    return adjust_saturation(image, random.stateless_uniform([], seed, *bounds))
