"""Conversion, control flow, gradients and scatter."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import steppe
import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_numpy as convert_to_numpy
from keras_steppe.src.conversion import convert_to_tensor as convert_to_tensor
from keras_steppe.src.conversion import convert_wrapping
from keras_steppe.src.ops.control import associative_scan as associative_scan
from keras_steppe.src.ops.control import cond as cond
from keras_steppe.src.ops.control import fori_loop as fori_loop
from keras_steppe.src.ops.control import map as map
from keras_steppe.src.ops.control import scan as scan
from keras_steppe.src.ops.control import switch as switch
from keras_steppe.src.ops.control import tensors_of
from keras_steppe.src.ops.control import vectorized_map as vectorized_map
from keras_steppe.src.ops.control import while_loop as while_loop
from steppe import Tensor
from steppe._strings import StringTensor
from steppe._traces.numbers import Number

Function = Callable[..., Any]


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor | StringTensor) and type(x) is not Number


def shape(x: Any) -> tuple[int, ...]:
    return tuple(x.shape) if hasattr(x, "shape") else convert_to_tensor(x).shape


def cast(x: Any, dtype: Any) -> Tensor:
    """Unlike any other conversion, it wraps an integer that the dtype cannot hold."""
    return convert_wrapping(x, dtype)


def stop_gradient(variable: Any) -> Tensor:
    return steppe.stop_gradient(convert_to_tensor(variable))


def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Tensor]:
    parts = list(xp.unstack(convert_to_tensor(x), axis=axis))
    if num is not None and num != len(parts):
        raise ValueError(f"unstack: axis {axis} has length {len(parts)}, but num is {num}.")
    return parts


def scatter(indices: Any, values: Any, shape: Any) -> Tensor:
    return xp.scatter(convert_to_tensor(indices), convert_to_tensor(values), shape)


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Tensor:
    inputs = convert_to_tensor(inputs)
    updates = convert_to_tensor(updates, inputs.dtype)
    return xp.scatter_update(inputs, convert_to_tensor(indices), updates, reduction)


def slice(inputs: Any, start_indices: Any, shape: Any) -> Tensor:
    return xp.slice(convert_to_tensor(inputs), start_indices, shape)


def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Tensor:
    inputs = convert_to_tensor(inputs)
    return xp.slice_update(inputs, start_indices, convert_to_tensor(updates, inputs.dtype))


def custom_gradient(f: Function) -> Function:
    wrapped = steppe.custom_gradient(f)

    @functools.wraps(f)
    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapped(*tensors_of(args), **kwargs)

    return call


def grad(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """Differentiates the sum of `f`'s result."""
    positions = [argnums] if isinstance(argnums, int) else argnums
    differentiate = steppe.grad(lambda *args, **kwargs: xp.sum(f(*args, **kwargs)), argnums)

    def call(*args: Any, **kwargs: Any) -> Any:
        converted = list(args)
        for position in positions:
            converted[position] = tensors_of(args[position])
        return differentiate(*converted, **kwargs)

    return call


def remat(f: Function) -> Function:
    return steppe.remat(f)
