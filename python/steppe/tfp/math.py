"""The functions of `tfp.math` that models and bijectors use."""

import math
from typing import Any

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import floats, public, refusing

__getattr__ = refusing(__name__)


@public
def reduce_logmeanexp(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = floats(input_tensor)
    total = xp.logsumexp(x, None if axis is None else tuple(np.ravel(axis).tolist()), keepdims)
    return total - math.log(x.size / total.size)


@public
def softplus_inverse(x: Any) -> Any:
    x = floats(x)
    return x + xp.log(-xp.expm1(-x))


@public
def log1mexp(x: Any) -> Tensor:
    """log(1 - exp(-|x|))."""
    return xp.log1mexp(-xp.abs(floats(x)))


def _spiral(size: int, upper: bool) -> Any:
    """For each element of the matrix, the index of its value.

    Outside the triangle, one past the end.
    """
    order = np.arange(size * (size + 1) // 2)
    halves = [order, order[size:][::-1]] if upper else [order[size:], order[::-1]]
    inside = np.tri(size, dtype=bool)
    return np.where(
        inside.T if upper else inside, np.concatenate(halves).reshape(size, size), len(order)
    )


@public
def fill_triangular(x: Any, upper: bool = False) -> Tensor:
    """The last axis fills a triangle in a clockwise spiral."""
    x = floats(x)
    size = math.isqrt(2 * x.shape[-1])
    if size * (size + 1) != 2 * x.shape[-1]:
        raise ValueError(f"fill_triangular: {x.shape[-1]} values do not fill a triangle")
    return xp.take(xp.concatenate([x, xp.zeros_like(x[..., :1])], -1), _spiral(size, upper), -1)


@public
def fill_triangular_inverse(x: Any, upper: bool = False) -> Tensor:
    x = floats(x)
    size = x.shape[-1]
    places = np.argsort(_spiral(size, upper), None)[: size * (size + 1) // 2]
    return xp.take(xp.reshape(x, (*x.shape[:-2], size * size)), places, -1)


@public
def value_and_gradient(f: Any, *args: Any) -> tuple[Any, Any]:
    """`f(*args)` and the gradients of its sum. A single list is taken as the arguments."""
    is_list = len(args) == 1 and isinstance(args[0], list | tuple)
    xs = [xp.copy(floats(x)) for x in (args[0] if is_list else args)]
    with steppe.GradientTape() as tape:
        tape.watch(xs)
        value = f(*adopt(xs))
    gradients = tape.gradient(value, xs)
    return value, gradients if is_list or len(xs) > 1 else gradients[0]
