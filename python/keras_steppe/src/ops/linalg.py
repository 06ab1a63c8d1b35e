"""Keras's `linalg` ops."""

from typing import Any

import steppe.numpy as xp
from keras_steppe.src.conversion import to_float
from keras_steppe.src.missing import missing_ops
from keras_steppe.src.ops.wrappers import on_float
from steppe import Tensor

__getattr__ = missing_ops("ops.linalg")

norm = on_float(xp.linalg.norm)


def qr(x: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    return xp.linalg.qr(to_float(x), mode)
