"""`tf.image.extract_patches`."""

from typing import Any

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import tensor
from steppe.tf._op import op


@op
def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str) -> Tensor:
    """Each patch is flattened in the order of rows, columns and channels."""
    x = tensor(images)
    if x.ndim != 4 or any(len(n) != 4 or n[0] != 1 or n[3] != 1 for n in (sizes, strides, rates)):
        raise ValueError(
            "extract_patches: takes a batch of images, and each list as [1, rows, columns, 1]"
        )
    if padding not in ("SAME", "VALID"):
        raise ValueError(f'extract_patches: the padding is "SAME" or "VALID", not {padding!r}')
    for axis in (2, 1):
        x = _windows(x, axis, int(sizes[axis]), int(strides[axis]), int(rates[axis]), padding)
    return x.reshape(*x.shape[:3], x.shape[3] * x.shape[4] * x.shape[5])


def _windows(x: Tensor, axis: int, size: int, stride: int, rate: int, padding: str) -> Tensor:
    """The positions within a window become axis 3."""
    length, span = x.shape[axis], (size - 1) * rate + 1
    count = max(length - (span if padding == "VALID" else 1) + stride, 0) // stride
    lacking = max((count - 1) * stride + span - length, 0)
    before = (slice(None),) * axis
    x = xp.pad(
        x, [(lacking // 2, lacking - lacking // 2) if i == axis else (0, 0) for i in range(x.ndim)]
    )
    return xp.stack([x[*before, i * rate :: stride][*before, :count] for i in range(size)], 3)
