"""`tf.image.crop_and_resize`."""

from typing import Any

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import tensor
from steppe.tf._indexing import take
from steppe.tf._op import op


@op
def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """It has gradients for the images and for the boxes."""
    x, corners = (xp.astype(tensor(values), "float32") for values in (image, boxes))
    if x.ndim != 4 or corners.ndim != 2 or corners.shape[1] != 4:
        raise ValueError(
            f"crop_and_resize: takes a batch of images and rows of 4 coordinates, not the shapes "
            f"{x.shape} and {corners.shape}"
        )
    if method not in ("bilinear", "nearest"):
        raise ValueError(f'crop_and_resize: the method is "bilinear" or "nearest", not {method!r}')
    count, height, width, channels = x.shape
    rows = _positions(corners[:, 0], corners[:, 2], height, int(crop_size[0]))[:, :, None]
    columns = _positions(corners[:, 1], corners[:, 3], width, int(crop_size[1]))[:, None, :]
    starts = take(xp.arange(count) * (height * width), box_indices, 0, 0, "crop_and_resize")
    pixels = x.reshape(count * height * width, channels)

    def at(row: Tensor, column: Tensor) -> Tensor:
        i = xp.clip(xp.astype(row, "int64"), 0, height - 1)
        j = xp.clip(xp.astype(column, "int64"), 0, width - 1)
        return xp.take(pixels, starts[:, None, None] + i * width + j, 0)

    def along(row: Tensor) -> Tensor:
        left, right = at(row, xp.floor(columns)), at(row, xp.ceil(columns))
        return left + (right - left) * (columns - xp.floor(columns))[..., None]

    if method == "nearest":
        crops = at(rows + 0.5, columns + 0.5)
    else:
        top = along(xp.floor(rows))
        crops = top + (along(xp.ceil(rows)) - top) * (rows - xp.floor(rows))[..., None]
    inside = (rows >= 0) & (rows <= height - 1) & (columns >= 0) & (columns <= width - 1)
    return xp.where(inside[..., None], crops, extrapolation_value)


def _positions(first: Tensor, last: Tensor, length: int, count: int) -> Tensor:
    """The sampling positions along one axis, in pixels, with a row for each box."""
    if count < 1:
        raise ValueError(f"crop_and_resize: a length must be at least 1, but is {count}")
    if count == 1:
        return (0.5 * (first + last) * (length - 1))[:, None]
    step = (last - first) * (length - 1) / (count - 1)
    return first[:, None] * (length - 1) + xp.arange(count, dtype="float32") * step[:, None]
