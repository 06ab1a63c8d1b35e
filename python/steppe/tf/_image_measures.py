"""The measures of images that losses use."""

from typing import Any

import numpy as np

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf import nn
from steppe.tf._conversion import tensor
from steppe.tf._creation import cast
from steppe.tf._image_colors import convert_image_dtype
from steppe.tf._op import op
from steppe.tf.dtypes import float32

__all__ = "image_gradients psnr sobel_edges ssim total_variation".split()

_IMAGE_AXES = (-3, -2, -1)


def _differences(x: Tensor) -> tuple[Tensor, Tensor]:
    return x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]


@op
def total_variation(images: Any) -> Tensor:
    down, across = (xp.sum(xp.abs(x), _IMAGE_AXES) for x in _differences(tensor(images)))
    return down + across


@op
def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    if (x := tensor(image)).ndim != 4:
        raise ValueError(f"image_gradients: takes a batch of images, not the shape {x.shape}")
    down, across = _differences(x)
    none, one = (0, 0), (0, 1)
    return xp.pad(down, (none, one, none, none)), xp.pad(across, (none, none, one, none))


@op
def sobel_edges(image: Any) -> Tensor:
    x = xp.pad(tensor(image), ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect")
    down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return xp.stack([down, across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]], -1)


def _as_floats(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    return [convert_image_dtype(x, float32) for x in (a, b, cast(max_val, tensor(a).dtype))]


@op
def psnr(a: Any, b: Any, max_val: Any) -> Tensor:
    x, y, peak = _as_floats(a, b, max_val)
    return 20 * xp.log10(peak) - 10 * xp.log10(xp.mean(xp.square(x - y), _IMAGE_AXES))


@op
def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """Wang and others' structural similarity, in a Gaussian window."""
    x, y, peak = _as_floats(img1, img2, max_val)
    if min(x.shape[-3:-1]) < filter_size:
        raise ValueError(f"ssim: images of shape {x.shape} are smaller than filter_size")
    bell = np.exp(-0.5 * ((np.arange(filter_size) - (filter_size - 1) / 2) / filter_sigma) ** 2)
    taps = np.tile(
        (bell / bell.sum()).astype("float32")[:, None, None, None], (1, 1, x.shape[-1], 1)
    )

    def local_mean(values: Tensor) -> Tensor:
        batch = values.reshape(-1, *values.shape[-3:])
        for window in (taps, taps.swapaxes(0, 1)):
            batch = nn.depthwise_conv2d(batch, window, [1, 1, 1, 1], "VALID")
        return batch.reshape(*values.shape[:-3], *batch.shape[1:])

    mean_x, mean_y, c1, c2 = local_mean(x), local_mean(y), (k1 * peak) ** 2, (k2 * peak) ** 2
    joint, apart = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    luminance = (joint + c1) / (apart + c1)
    structure = (2 * local_mean(x * y) - joint + c2) / (local_mean(x * x + y * y) - apart + c2)
    return xp.mean(luminance * structure, -1 if return_index_map else _IMAGE_AXES)
