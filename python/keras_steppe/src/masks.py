"""Applies a sequence's mask where Keras would drop it, or fail on its shape."""

from typing import Any

from keras.src.backend.common.masking import get_keras_mask

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor
from steppe import Tensor


def fitted(mask: Any, shape: tuple[int, ...]) -> Any:
    """The mask for values of this shape, which may have lost its last axes or gained others.

    A value that sums up a whole sequence, as CTC's loss does, counts if any of its steps does.
    """
    if mask is None or not shape or tuple(mask.shape) == shape:
        return mask
    shared = 0
    while shared < min(len(shape), len(mask.shape)) and shape[shared] == mask.shape[shared]:
        shared += 1
    if shared == 0:
        return mask
    kept = xp.any(convert_to_tensor(mask, "bool"), axis=tuple(range(shared, len(mask.shape))))
    return xp.broadcast_to(xp.reshape(kept, shape[:shared] + (1,) * (len(shape) - shared)), shape)


def zeroed(x: Any, mask: Any) -> Any:
    """Gives `x` with zeros at the masked steps."""
    if mask is None or tuple(mask.shape) != tuple(x.shape[: len(mask.shape)]):
        return x
    return xp.where(fitted(convert_to_tensor(mask, "bool"), tuple(x.shape)), x, 0)


def without_masked_steps(x: Any, lengths: Tensor) -> tuple[Any, Tensor]:
    """Moves each row's unmasked steps to its front. Returns the rows and their new lengths.

    Only the first `lengths` steps of each row count.
    """
    mask = get_keras_mask(x)
    if mask is None or tuple(mask.shape) != tuple(x.shape[:2]):
        return x, lengths
    counts = convert_to_tensor(mask, "bool") & (xp.arange(x.shape[1]) < lengths[:, None])
    order = xp.argsort(xp.astype(~counts, "int32"), axis=1)
    packed = xp.take_along_axis(convert_to_tensor(x), order[..., None], axis=1)
    return packed, xp.sum(counts, axis=1, dtype="int32")
