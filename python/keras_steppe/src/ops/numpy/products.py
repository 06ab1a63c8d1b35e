"""Products."""

import functools
from typing import Any

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, name_of, promote
from keras_steppe.src.ops.linalg import slogdet as slogdet
from keras_steppe.src.ops.wrappers import binary
from steppe import Tensor
from steppe._products import product

dot = binary(xp.dot)
vdot = binary(xp.vdot)
inner = binary(xp.inner)
outer = binary(xp.outer)
kron = binary(xp.kron)


def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    a, b = promote(x1, x2)
    return product(lambda a, b: xp.tensordot(a, b, axes), a, b)


def cross(
    x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    a, b = promote(x1, x2)
    return xp.cross(a, b, axisa, axisb, axisc, axis)


def correlate(x1: Any, x2: Any, mode: str = "valid") -> Tensor:
    a, b = promote(x1, x2, at_least=float)
    return xp.correlate(a, b, mode)


def _factors(*operands: Any) -> list[Tensor]:
    """Keras's quantised layers count on int8 products coming out as int32."""
    factors = [convert_to_tensor(x) for x in operands]
    if {name_of(factor.dtype) for factor in factors} == {"int8"}:
        return [xp.astype(factor, "int32") for factor in factors]
    return promote(*factors)


def matmul(x1: Any, x2: Any) -> Tensor:
    return product(xp.matmul, *_factors(x1, x2))


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Tensor:
    """Ignores hints on the order of the products: the engine picks its own."""
    return product(functools.partial(xp.einsum, subscripts), *_factors(*operands))
