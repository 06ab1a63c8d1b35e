"""Makes a Keras op from an engine op that differs only in its dtype rule."""

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from keras_steppe.src.conversion import convert_to_tensor, promote
from steppe import Tensor

Op = Callable[..., Tensor]


def drop_annotations(*modules: ModuleType) -> None:
    """Keras wants a backend's op to have the same signature as its own, without annotations."""
    for module in modules:
        for value in vars(module).values():
            if isinstance(value, FunctionType) and value.__module__.startswith("keras_steppe."):
                inspect.unwrap(value).__annotations__ = {}


def unary(op: Op, convert: Callable[[Any], Tensor] = convert_to_tensor) -> Op:
    """Has Keras's signature for a function of one tensor."""

    def call(x: Any) -> Tensor:
        return op(convert(x))

    return call


def binary(op: Op, at_least: type = bool) -> Op:
    """Has Keras's signature for a function of two tensors, which get their common dtype."""

    def call(x1: Any, x2: Any) -> Tensor:
        return op(*promote(x1, x2, at_least=at_least))

    return call
