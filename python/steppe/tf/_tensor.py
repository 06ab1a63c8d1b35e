"""Gives tensors and Keras's variables the attributes and operators of TensorFlow's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_steppe.src.variable import Variable as KerasVariable
from steppe import Tensor, _engine
from steppe.tf._amendments import add_switch, amend
from steppe.tf._conversion import for_division, operands
from steppe.tf._shape import shape_of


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
    plain_shape: Callable[[Any], tuple[int, ...]] = owner.shape.fget
    amend(owner, "shape", property(lambda self: shape_of(plain_shape(self))))
    amend(owner, "get_shape", lambda self: self.shape)
    amend(owner, "set_shape", lambda self, shape: self.shape.assert_is_compatible_with(shape))
    amend(owner, "numpy", lambda self: np.array(self)[()])
    amend(owner, "ref", lambda self: Reference(self))
    amend(owner, "device", "/device:CPU:0")


def _promote(x: Tensor, other: Any, needs_float: bool) -> list[Tensor]:
    pair = operands(x, other)
    return for_division(pair) if needs_float else pair


_amend_array_class(Tensor)
_amend_array_class(KerasVariable)
add_switch(lambda on: _engine.set_process_promotion_rule(_promote if on else None))
