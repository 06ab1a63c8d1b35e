"""Resizing, warping, filtering and colour spaces."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.config import standardize_data_format
from keras.src.random.seed_generator import draw_seed
from keras.src.version import __version__ as keras_version

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, to_float
from steppe import Tensor, image

Op = Callable[..., Tensor]


def _with_keras_errors(op: Op) -> Op:
    """On bad input, raises the error that Keras would give for it when building a model."""

    @functools.wraps(op)
    def call(images: Any, *args: Any, **kwargs: Any) -> Tensor:
        x = convert_to_tensor(images)
        try:
            return op(x, *args, **kwargs)
        except (TypeError, ValueError):
            from keras.src.ops import image as keras_ops

            with contextlib.suppress(AttributeError, TypeError):
                getattr(keras_ops, op.__name__)(KerasTensor(x.shape, x.dtype), *args, **kwargs)
            raise

    return call


@_with_keras_errors
def rgb_to_grayscale(images: Tensor, data_format: str | None = None) -> Tensor:
    return image.rgb_to_grayscale(images, standardize_data_format(data_format))


@_with_keras_errors
def rgb_to_hsv(images: Tensor, data_format: str | None = None) -> Tensor:
    return image.rgb_to_hsv(images, standardize_data_format(data_format))


@_with_keras_errors
def hsv_to_rgb(images: Tensor, data_format: str | None = None) -> Tensor:
    return image.hsv_to_rgb(images, standardize_data_format(data_format))


@_with_keras_errors
def resize(
    images: Tensor,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: Any = 0.0,
    data_format: str | None = None,
) -> Tensor:
    if fill_mode != "constant":
        raise ValueError(f"resize: fill_mode must be 'constant', not {fill_mode!r}")
    return image.resize(
        images if interpolation == "nearest" else to_float(images),
        size,
        interpolation,
        bool(antialias),
        bool(crop_to_aspect_ratio),
        bool(pad_to_aspect_ratio),
        fill_value,
        standardize_data_format(data_format),
    )


def scale_and_translate(
    images: Any,
    output_shape: Any,
    scale: Any,
    translation: Any,
    spatial_dims: Any,
    method: str,
    antialias: bool = True,
) -> Tensor:
    images, scale, translation = map(to_float, (images, scale, translation))
    return image.scale_and_translate(
        images, output_shape, scale, translation, spatial_dims, method, bool(antialias)
    )


@_with_keras_errors
def map_coordinates(
    inputs: Tensor,
    coordinates: Any,
    order: int,
    fill_mode: str = "constant",
    fill_value: Any = 0.0,
) -> Tensor:
    return image.map_coordinates(inputs, to_float(coordinates), order, fill_mode, fill_value)


@_with_keras_errors
def affine_transform(
    images: Tensor,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: Any = 0,
    data_format: str | None = None,
) -> Tensor:
    data_format = standardize_data_format(data_format)
    return image.affine_transform(
        images, to_float(transform), interpolation, fill_mode, fill_value, data_format
    )


def compute_homography_matrix(start_points: Any, end_points: Any) -> Tensor:
    return image.homography(to_float(start_points), to_float(end_points))


@_with_keras_errors
def perspective_transform(
    images: Tensor,
    start_points: Any,
    end_points: Any,
    interpolation: str = "bilinear",
    fill_value: Any = 0,
    data_format: str | None = None,
) -> Tensor:
    start, end = to_float(start_points), to_float(end_points)
    data_format = standardize_data_format(data_format)
    return image.perspective_transform(
        images, start, end, interpolation, "constant", fill_value, data_format
    )


@_with_keras_errors
def elastic_transform(
    images: Tensor,
    alpha: Any = 20.0,
    sigma: Any = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: Any = 0.0,
    seed: Any = None,
    data_format: str | None = None,
) -> Tensor:
    data_format = standardize_data_format(data_format)
    key = convert_to_tensor(draw_seed(seed), "uint32")
    return image.elastic_transform(
        key, images, alpha, sigma, interpolation, fill_mode, fill_value, data_format
    )


@_with_keras_errors
def gaussian_blur(
    images: Tensor,
    kernel_size: Any = (3, 3),
    sigma: Any = (1.0, 1.0),
    data_format: str | None = None,
) -> Tensor:
    sigma = to_float(sigma)
    if keras_version.startswith("3.15."):
        # In that release the width comes first.
        kernel_size, sigma = np.flip(kernel_size).tolist(), xp.flip(sigma)
    data_format = standardize_data_format(data_format)
    return image.gaussian_blur(to_float(images), kernel_size, sigma, data_format)


@_with_keras_errors
def sobel_edges(images: Tensor, data_format: str | None = None) -> Tensor:
    return image.sobel_edges(to_float(images), standardize_data_format(data_format))
