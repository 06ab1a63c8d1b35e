"""Ops on the bits of integers."""

import steppe.numpy as xp
from steppe.tf._missing import module_getattr
from steppe.tf._op import binary as _binary
from steppe.tf._op import name_ops
from steppe.tf._op import unary as _unary

__getattr__ = module_getattr(__name__)


bitwise_and = _binary(xp.bitwise_and)
bitwise_or = _binary(xp.bitwise_or)
bitwise_xor = _binary(xp.bitwise_xor)
invert = _unary(xp.invert)
left_shift = _binary(xp.left_shift)
right_shift = _binary(xp.right_shift)

name_ops(globals())
