"""Ops on the bits of integers."""

from collections.abc import Callable

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import operands, tensor
from steppe.tf._missing import module_getattr
from steppe.tf._op import name_ops, op

__getattr__ = module_getattr(__name__)


def _binary(fn: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return op(lambda x, y: fn(*operands(x, y)))


bitwise_and = _binary(xp.bitwise_and)
bitwise_or = _binary(xp.bitwise_or)
bitwise_xor = _binary(xp.bitwise_xor)
invert = op(lambda x: xp.invert(tensor(x)))
left_shift = _binary(xp.left_shift)
right_shift = _binary(xp.right_shift)

name_ops(globals())
