"""Conversion, control flow, gradients and scatter."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree
from keras.src.backend.common import KerasVariable

import steppe
import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_numpy as convert_to_numpy
from keras_steppe.src.conversion import convert_to_tensor as convert_to_tensor
from keras_steppe.src.missing import missing_ops
from keras_steppe.src.stateless import Bodies
from steppe import Tensor

__getattr__ = missing_ops("ops")

Function = Callable[..., Any]


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def shape(x: Any) -> tuple[int, ...]:
    return tuple(x.shape) if hasattr(x, "shape") else convert_to_tensor(x).shape


def cast(x: Any, dtype: Any) -> Tensor:
    return convert_to_tensor(x, dtype)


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


def cond(pred: Any, true_fn: Function, false_fn: Function) -> Any:
    if not isinstance(pred, Tensor | KerasVariable):
        return true_fn() if pred else false_fn()
    bodies = Bodies()

    def branch(fn: Function) -> Function:
        return lambda: _tensors(bodies.call(fn))

    pred = convert_to_tensor(pred, "bool")
    return bodies.record(lambda: steppe.cond(pred, branch(true_fn), branch(false_fn)))


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    """An index out of range takes the nearest branch."""
    if len(branches) == 1:
        return branches[0](*operands)
    half = len(branches) // 2
    return cond(
        index < half,
        lambda: switch(index, branches[:half], *operands),
        lambda: switch(index - half, branches[half:], *operands),
    )


def scan(
    f: Function,
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> Any:
    """`unroll` changes nothing."""
    bodies = Bodies()

    def body(state: Any, x: Any) -> Any:
        (carry, y), values = bodies.call(lambda: _tensors(f(state[0], x)), state[1])
        return (carry, values), y

    def loop() -> Any:
        state = (_tensors(init), bodies.values())
        (carry, values), ys = steppe.scan(body, state, _tensors(xs), length=length, reverse=reverse)
        return (carry, ys), values

    return bodies.record(loop)


def map(f: Function, xs: Any) -> Any:
    return scan(lambda carry, x: (carry, f(x)), None, xs)[1]


def vectorized_map(function: Function, elements: Any) -> Any:
    return map(function, elements)


def fori_loop(lower: Any, upper: Any, body_fun: Function, init_val: Any) -> Any:
    """The bounds are read, so they cannot depend on a trace's arguments."""
    steps = xp.arange(int(lower), int(upper), dtype="int32")
    return scan(lambda value, i: (body_fun(i, value), None), init_val, steps)[0]


def custom_gradient(fun: Function) -> Function:
    wrapped = steppe.custom_gradient(fun)

    @functools.wraps(fun)
    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapped(*_tensors(args), **kwargs)

    return call


def grad(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """Differentiates the sum of `f`'s result."""
    positions = [argnums] if isinstance(argnums, int) else argnums
    differentiate = steppe.grad(lambda *args, **kwargs: xp.sum(f(*args, **kwargs)), argnums)

    def call(*args: Any, **kwargs: Any) -> Any:
        converted = list(args)
        for position in positions:
            converted[position] = _tensors(args[position])
        return differentiate(*converted, **kwargs)

    return call


def remat(f: Function) -> Function:
    return steppe.remat(f)


def _tensors(nested: Any) -> Any:
    return tree.map_structure(lambda x: None if x is None else convert_to_tensor(x), nested)
