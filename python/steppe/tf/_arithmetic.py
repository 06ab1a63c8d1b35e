"""The operators whose errors or gradients in TensorFlow are not the engine's.

The operands have one dtype, or one of them is a Python number and the other holds floats.
"""

from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._checks import with_check
from steppe.tf._conversion import is_tensor


def floordiv(x: Any, y: Any) -> Tensor:
    """For floats this is the floor of the rounded quotient, so that 1 // 0.1 is 10."""
    if _holds_integers(y):
        return xp.floor_divide(x, _divisor(y, "floordiv"))
    return steppe.stop_gradient(xp.floor(xp.divide(x, y)))


def mod(x: Any, y: Any) -> Tensor:
    return xp.remainder(x, _divisor(y, "floormod"))


def power(x: Any, y: Any) -> Tensor:
    """Where the base is not positive, the exponent has no gradient."""
    if _holds_integers(y):
        y = with_check(y, y >= 0, "pow: an integer cannot be raised to a negative power")
    elif is_tensor(y):
        y = xp.where(xp.greater(x, 0), y, steppe.stop_gradient(y))
    return xp.power(x, y)


def _divisor(y: Any, name: str) -> Any:
    return with_check(y, y != 0, f"{name}: integer division by zero") if _holds_integers(y) else y


def _holds_integers(x: Any) -> bool:
    return is_tensor(x) and x.dtype.kind in "iu"
