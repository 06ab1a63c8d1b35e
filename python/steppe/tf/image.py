"""The image ops that input pipelines use most. `keras.ops.image` and Keras's layers have more."""

from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, random
from steppe.tf._conversion import tensor
from steppe.tf._missing import module_getattr
from steppe.tf._op import op
from steppe.tf._resampling import area_weights, bicubic_weights, resampled
from steppe.tf._seeds import SEEDS
from steppe.tf.dtypes import float32, int32

__getattr__ = module_getattr(__name__)


def _images(value: Any, name: str) -> Tensor:
    x = tensor(value)
    if x.ndim not in (3, 4):
        raise ValueError(f"{name}: takes an image or a batch of them, not the shape {x.shape}")
    return x


@op
def resize(
    images: Any,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Tensor:
    x = _images(images, "resize")
    height, width = map(int, size)
    if preserve_aspect_ratio:
        old = xp.asarray(x.shape[-3:-1], float32)
        fitted = xp.round(old * xp.min(xp.asarray([height, width], float32) / old))
        height, width = map(int, fitted.tolist())
    if method == "nearest":
        return steppe.image.resize(x, (height, width), method, False)
    x = xp.astype(x, float32)
    if method == "area" or (method == "bicubic" and not antialias):
        weights = area_weights if method == "area" else bicubic_weights
        return resampled(resampled(x, -2, width, weights), -3, height, weights)
    return steppe.image.resize(x, (height, width), method, antialias)


@op
def flip_left_right(image: Any) -> Tensor:
    return xp.flip(_images(image, "flip_left_right"), -2)


@op
def flip_up_down(image: Any) -> Tensor:
    return xp.flip(_images(image, "flip_up_down"), -3)


@op
def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    """Each image of a batch has a draw of its own."""
    return _flipped_by_chance(_images(image, "random_flip_left_right"), -2, seed)


@op
def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    """Each image of a batch has a draw of its own."""
    return _flipped_by_chance(_images(image, "random_flip_up_down"), -3, seed)


def _flipped_by_chance(x: Tensor, axis: int, seed: int | None) -> Tensor:
    key = SEEDS.next_key(seed, ("uniform", float32))
    flips = random.uniform(key, (*x.shape[:-3], 1, 1, 1)) < 0.5
    return xp.where(flips, xp.flip(x, axis), x)


@op
def random_crop(value: Any, size: Any, seed: int | None = None) -> Tensor:
    """Each axis has a draw of its own, so an image and its mask may differ in their channels."""
    x, sizes = tensor(value), [int(n) for n in size]
    if len(sizes) != x.ndim or any(n > whole for n, whole in zip(sizes, x.shape, strict=True)):
        raise ValueError(f"random_crop: cannot cut the size {sizes} from the shape {x.shape}")
    draws = random.randint(SEEDS.next_key(seed, ("uniform", int32)), (x.ndim,), 0, 2**31 - 1, int32)
    spare = [whole - n for n, whole in zip(sizes, x.shape, strict=True)]
    return xp.slice(x, [draws[i] % (n + 1) if n else 0 for i, n in enumerate(spare)], sizes)
