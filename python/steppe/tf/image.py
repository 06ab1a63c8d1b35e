"""Resizing, cutting and turning images. The private modules add colours, files and measures."""

from typing import Any

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import Tensor, random
from steppe.tf._conversion import tensor
from steppe.tf._image_colors import *
from steppe.tf._image_crops import crop_and_resize as crop_and_resize
from steppe.tf._image_files import *
from steppe.tf._image_measures import *
from steppe.tf._image_patches import extract_patches as extract_patches
from steppe.tf._image_resampling import area_weights, bicubic_weights, resampled
from steppe.tf._missing import module_getattr
from steppe.tf._op import ForTensorFlow, op
from steppe.tf._seeds import SEEDS
from steppe.tf.dtypes import float32, int32
from steppe.tf.random import stateless_uniform as _stateless_uniform

__getattr__ = module_getattr(__name__)


class ResizeMethod:
    AREA, BICUBIC, BILINEAR, NEAREST_NEIGHBOR = "area", "bicubic", "bilinear", "nearest"
    GAUSSIAN, LANCZOS3, LANCZOS5 = "gaussian", "lanczos3", "lanczos5"
    MITCHELLCUBIC = "mitchellcubic"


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
    if method in ("gaussian", "mitchellcubic"):
        raise ForTensorFlow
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


@op
def stateless_random_flip_left_right(image: Any, seed: Any) -> Tensor:
    x = _images(image, "stateless_random_flip_left_right")
    return xp.where(_stateless_uniform((*x.shape[:-3], 1, 1, 1), seed) < 0.5, xp.flip(x, -2), x)


@op
def stateless_random_flip_up_down(image: Any, seed: Any) -> Tensor:
    x = _images(image, "stateless_random_flip_up_down")
    return xp.where(_stateless_uniform((*x.shape[:-3], 1, 1, 1), seed) < 0.5, xp.flip(x, -3), x)


def _flipped_by_chance(x: Tensor, axis: int, seed: int | None) -> Tensor:
    key = SEEDS.next_key(seed, ("uniform", float32))
    flips = random.uniform(key, (*x.shape[:-3], 1, 1, 1)) < 0.5
    return xp.where(flips, xp.flip(x, axis), x)


@op
def random_crop(value: Any, size: Any, seed: int | None = None) -> Tensor:
    """Each axis has a draw of its own, so an image and its mask may differ in their channels."""
    x = tensor(value)
    key = SEEDS.next_key(seed, ("uniform", int32))
    return _cropped(x, size, random.randint(key, (x.ndim,), 0, int32.max, int32))


@op
def stateless_random_crop(value: Any, size: Any, seed: Any) -> Tensor:
    x = tensor(value)
    return _cropped(x, size, _stateless_uniform([x.ndim], seed, 0, int32.max, int32))


def _cropped(x: Tensor, size: Any, draws: Tensor) -> Tensor:
    sizes = [int(n) for n in size]
    if len(sizes) != x.ndim or any(n > whole for n, whole in zip(sizes, x.shape, strict=True)):
        raise ValueError(f"random_crop: cannot cut the size {sizes} from the shape {x.shape}")
    spare = [whole - n for n, whole in zip(sizes, x.shape, strict=True)]
    return xp.slice(x, [draws[i] % (n + 1) if n else 0 for i, n in enumerate(spare)], sizes)


@op
def transpose(image: Any) -> Tensor:
    return xp.swapaxes(_images(image, "transpose"), -3, -2)


@op
def rot90(image: Any, k: Any = 1) -> Tensor:
    """Counter-clockwise. A tensor as `k` stays traced if the image is square."""
    x = _images(image, "rot90")
    if not isinstance(k, Tensor) or x.shape[-3] != x.shape[-2]:
        return xp.rot90(x, int(k), (-3, -2))
    once = xp.where(k % 2 == 1, xp.rot90(x, 1, (-3, -2)), x)
    return xp.where(k % 4 >= 2, xp.rot90(once, 2, (-3, -2)), once)


@op
def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    x = _images(image, "crop_to_bounding_box")
    sizes, fits = (int(target_height), int(target_width)), []
    for start, size, whole in zip((offset_height, offset_width), sizes, x.shape[-3:], strict=False):
        fits.append((start >= 0) & (start + size <= whole) & (size > 0))
    message = f"crop_to_bounding_box: the box does not lie within the shape {x.shape}"
    if isinstance(inside := fits[0] & fits[1], Tensor):
        steppe.assert_all(inside, message)
    elif not inside:
        raise ValueError(message)
    starts = [*[0] * (x.ndim - 3), offset_height, offset_width, 0]
    return xp.slice(x, starts, (*x.shape[:-3], *sizes, x.shape[-1]))


@op
def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    x, top, left = _images(image, "pad_to_bounding_box"), int(offset_height), int(offset_width)
    bottom, right = int(target_height) - top - x.shape[-3], int(target_width) - left - x.shape[-2]
    if min(top, left, bottom, right) < 0:
        raise ValueError(f"pad_to_bounding_box: the shape {x.shape} does not fit in the box")
    return xp.pad(x, (*[(0, 0)] * (x.ndim - 3), (top, bottom), (left, right), (0, 0)))


@op
def central_crop(image: Any, central_fraction: Any) -> Tensor:
    x, share = _images(image, "central_crop"), float(central_fraction)
    if not 0 < share <= 1:
        raise ValueError(f"central_crop: central_fraction must lie in (0, 1], but is {share}")
    height, width = map(int, x.shape[-3:-1])
    top, left = int((height - height * share) / 2), int((width - width * share) / 2)
    return crop_to_bounding_box(x, top, left, height - 2 * top, width - 2 * left)


@op
def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    x, size = _images(image, "resize_with_crop_or_pad"), (int(target_height), int(target_width))
    excess = [int(whole) - n for whole, n in zip(x.shape[-3:-1], size, strict=True)]
    kept = map(min, x.shape[-3:-1], size)
    cropped = crop_to_bounding_box(x, *(max(n // 2, 0) for n in excess), *kept)
    return pad_to_bounding_box(cropped, *(max(-n // 2, 0) for n in excess), *size)


@op
def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = "bilinear",
    antialias: bool = False,
) -> Tensor:
    x, size = _images(image, "resize_with_pad"), (int(target_height), int(target_width))
    # In float32, as TensorFlow rounds.
    old, new = np.array([*map(int, x.shape[-3:-1])], "float32"), np.array(size, "float32")
    fitted = old / np.max(old / new)
    offsets = np.maximum(np.floor((new - fitted) / 2), 0)
    resized = resize(x, np.floor(fitted), method, antialias=antialias)
    return pad_to_bounding_box(resized, *offsets, *size)
