"""Gives TensorFlow's attributes to plain tensors and Keras's variables, for users of steppe.tf.

It also makes Keras's layers and losses return `TfTensor`s to such code.
"""

import sys
from collections.abc import Callable
from typing import Any

import keras

from keras_steppe.src.variable import Variable as KerasVariable
from steppe import Tensor, _engine
from steppe.tf._amendments import add, around
from steppe.tf._callers import uses_tf
from steppe.tf._shape import shape_of
from steppe.tf._tensor import TfTensor, adopt, plain_dtype
from steppe.tf.dtypes import as_dtype


class Reference:
    """Stands for a tensor or a variable in a set or among a dict's keys."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __hash__(self) -> int:
        return id(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._target is self._target

    def deref(self) -> Any:
        return self._target


def _amend_array_class(owner: Any) -> None:
    plain_shape, plain_numpy = owner.shape.fget, owner.numpy

    def shape(self: Any) -> Any:
        return shape_of(plain_shape(self)) if uses_tf(sys._getframe(1)) else plain_shape(self)

    def numpy(self: Any) -> Any:
        return plain_numpy(self)[()] if uses_tf(sys._getframe(1)) else plain_numpy(self)

    def get_shape(self: Any) -> Any:
        return shape_of(plain_shape(self))

    owner.shape, owner.numpy = property(shape), numpy
    add(owner, "get_shape", get_shape)
    add(owner, "set_shape", lambda self, shape: get_shape(self).assert_is_compatible_with(shape))
    add(owner, "ref", lambda self: Reference(self))
    add(owner, "device", property(lambda self: "/device:CPU:0"))


def _adopting(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = call(*args, **kwargs)
    # The caller is beyond the frame that `around` adds.
    wanted = uses_tf(sys._getframe(2)) or any(isinstance(x, TfTensor) for x in args)
    return adopt(result) if wanted else result


def _dtype_in_layers(x: Tensor) -> Any:
    """The inputs of a layer's `call` are plain tensors."""
    is_wanted = uses_tf(sys._getframe(1)) and _engine.promotion_rule() is not None
    return as_dtype(plain_dtype(x)) if is_wanted else plain_dtype(x)


Tensor.dtype = property(_dtype_in_layers)  # type: ignore[assignment, method-assign]
_amend_array_class(Tensor)
_amend_array_class(KerasVariable)
around(keras.Layer, "__call__", _adopting)
around(keras.Loss, "__call__", _adopting)
