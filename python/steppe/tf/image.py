"""The image ops that input pipelines use most. `keras.ops.image` and Keras's layers have more."""

from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, random
from steppe.tf._conversion import op, tensor
from steppe.tf._missing import module_getattr
from steppe.tf._seeds import next_key
from steppe.tf.dtypes import float32

__getattr__ = module_getattr(__name__)


@op
def resize(images: Any, size: Any, method: str = "bilinear", *, antialias: bool = False) -> Tensor:
    x = tensor(images) if method == "nearest" else xp.astype(tensor(images), float32)
    return steppe.image.resize(x, size, method, antialias)


def flip_left_right(image: Any) -> Tensor:
    return xp.flip(tensor(image), -2)


def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    """Each image of a batch has a draw of its own."""
    x = tensor(image)
    flips = random.bernoulli(next_key(seed), (*x.shape[:-3], 1, 1, 1))
    return xp.where(flips, flip_left_right(x), x)
