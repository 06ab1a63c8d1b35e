"""Makes a Keras op from an engine op that differs only in its dtype rule."""

from collections.abc import Callable
from typing import Any

from keras_steppe.src.conversion import convert_to_tensor, promote, to_float
from steppe import Tensor

Op = Callable[..., Tensor]


def on_tensor(op: Op) -> Op:
    """The first argument becomes a tensor."""

    def call(x: Any, *args: Any, **kwargs: Any) -> Tensor:
        return op(convert_to_tensor(x), *args, **kwargs)

    return call


def on_float(op: Op) -> Op:
    """The first argument becomes a floating-point tensor."""

    def call(x: Any, *args: Any, **kwargs: Any) -> Tensor:
        return op(to_float(x), *args, **kwargs)

    return call


def on_pair(op: Op, at_least: type = bool) -> Op:
    """The first two arguments get their common dtype."""

    def call(x1: Any, x2: Any, *args: Any, **kwargs: Any) -> Tensor:
        return op(*promote(x1, x2, at_least=at_least), *args, **kwargs)

    return call
