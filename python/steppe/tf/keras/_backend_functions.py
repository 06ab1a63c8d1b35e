"""The common functions of Keras 2's `keras.backend`, with its argument names and dtypes."""

import math
import sys
import types
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.src.legacy import backend as legacy

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf import _arranging, _creation
from steppe.tf import math as tf_math
from steppe.tf import nn as tf_nn
from steppe.tf import random as tf_random
from steppe.tf._clipping import clip_by_value
from steppe.tf._control import cond, map_fn
from steppe.tf._conversion import is_tensor, operands, tensor
from steppe.tf._indexing import gather
from steppe.tf._op import op
from steppe.tf._tensor import adopt

Function = Callable[..., Any]


def _either(fn: Function, symbolic: Function) -> Function:
    """`symbolic`, from `keras.ops`, takes the calls on a `keras.Input` and the like."""

    def call(*args: Any, **kwargs: Any) -> Any:
        on_inputs = any(isinstance(x, keras.KerasTensor) for x in keras.tree.flatten(args))
        return adopt((symbolic if on_inputs else fn)(*args, **kwargs))

    return call


def _kept(x: Any) -> Any:
    """`keras.ops` would narrow an array of 64 bits."""
    return x if isinstance(x, keras.KerasTensor) else tensor(x)


def _reducing(fn: Function, dtype_of: Callable[[Tensor], Any] = lambda x: x.dtype) -> Function:
    def reduce(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
        x = tensor(x)
        return fn(_creation.cast(x, dtype_of(x)), axis, keepdims)

    return reduce


def _countable(x: Tensor) -> Any:
    return keras.config.floatx() if x.dtype == "bool" else x.dtype


def _filled(fn: Function) -> Function:
    return op(lambda shape, dtype=None: fn(shape, dtype or keras.config.floatx()))


def _clip(x: Any, min_value: Any, max_value: Any) -> Any:
    low = -math.inf if min_value is None else min_value
    return clip_by_value(x, low, math.inf if max_value is None else max_value)


def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = "int32") -> Any:
    return _creation.cast(
        _creation.range(start if stop is not None else max(start, 0), stop, step), dtype
    )


def _batch_dot(x: Any, y: Any, axes: Any = None) -> Any:
    """Contracts an axis of each row of `x` with one of the same row of `y`."""
    x, y = operands(x, y)
    if axes is None:
        axes = x.ndim - 1, max(y.ndim - 2, 1)
    first, second = (axes, axes) if isinstance(axes, int) else axes
    if first % x.ndim == 0 or second % y.ndim == 0:
        raise ValueError("batch_dot: cannot contract the batch axis")
    x, y = xp.moveaxis(x, first, -1), xp.moveaxis(y, second, 1)
    product = x.reshape(len(x), -1, x.shape[-1]) @ y.reshape(*y.shape[:2], -1)
    return product.reshape(len(x), *((*x.shape[1:-1], *y.shape[2:]) or (1,)))


def _binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    if from_logits:
        return ops.binary_crossentropy(target, output, True)
    z, p = operands(target, output)
    epsilon = keras.config.epsilon()
    p = clip_by_value(p, epsilon, 1 - epsilon)
    return -(z * xp.log(p + epsilon) + (1 - z) * xp.log(1 - p + epsilon))


def _random(fn: Function, first: str, second: str) -> Function:
    def draw(shape: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip((first, second, "dtype", "seed"), args, strict=False)) | kwargs
        return fn(shape, **given | {"dtype": given.get("dtype") or keras.config.floatx()})

    return draw


_SAME_IN_MATH = (
    "abs cos equal exp greater greater_equal less less_equal log maximum minimum not_equal round "
    "sigmoid sign sin softplus square tanh"
).split()
_ALSO_IN_OPS: dict[str, Function] = {
    **{name: getattr(tf_math, name) for name in _SAME_IN_MATH},
    "all": _reducing(tf_math.reduce_all, lambda x: "bool"),
    "any": _reducing(tf_math.reduce_any, lambda x: "bool"),
    "cast": _creation.cast,
    "clip": _clip,
    "max": _reducing(tf_math.reduce_max),
    "mean": _reducing(tf_math.reduce_mean, _countable),
    "min": _reducing(tf_math.reduce_min),
    "one_hot": lambda indices, num_classes: _creation.one_hot(indices, num_classes),
    "ones_like": _creation.ones_like,
    "prod": _reducing(tf_math.reduce_prod),
    "reshape": lambda x, shape: _arranging.reshape(x, shape),
    "softmax": lambda x, axis=-1: tf_math.softmax(x, axis),
    "squeeze": lambda x, axis: _arranging.squeeze(x, [axis]),
    "stack": lambda x, axis=0: _arranging.stack(x, axis),
    "std": _reducing(tf_math.reduce_std, _countable),
    "stop_gradient": lambda variables: keras.tree.map_structure(_creation.stop_gradient, variables),
    "sum": _reducing(tf_math.reduce_sum),
    "tile": lambda x, n: _arranging.tile(x, [n] if isinstance(n, int) else n),
    "transpose": lambda x: _arranging.transpose(x),
    "var": _reducing(tf_math.reduce_variance, _countable),
    "zeros_like": _creation.zeros_like,
}
_ON_ANY_TENSOR: dict[str, Function] = {
    "argmax": _either(
        lambda x, axis=-1: tf_math.argmax(x, axis), lambda x, axis=-1: ops.argmax(x, axis)
    ),
    "batch_dot": _batch_dot,
    "batch_flatten": lambda x: ops.reshape(_kept(x), (-1, math.prod(x.shape[1:]))),
    "binary_crossentropy": _binary_crossentropy,
    "concatenate": lambda tensors, axis=-1: ops.concatenate([*map(_kept, tensors)], axis),
    "cumsum": lambda x, axis=0: tf_math.cumsum(x, axis),
    "dot": _either(lambda x, y: xp.dot(*operands(x, y)), ops.dot),
    "expand_dims": lambda x, axis=-1: ops.expand_dims(_kept(x), axis),
    "flatten": lambda x: ops.ravel(_kept(x)),
    "permute_dimensions": lambda x, pattern: ops.transpose(_kept(x), pattern),
    "pow": _either(lambda x, a: tf_math.pow(x, a), ops.power),
    "repeat": lambda x, n: ops.repeat(ops.expand_dims(_kept(x), 1), n, 1),
    "sqrt": _either(
        lambda x: tf_math.sqrt(tf_math.maximum(x, 0)), lambda x: ops.sqrt(ops.maximum(x, 0))
    ),
}


def _ctc_batch_cost(y_true: Any, y_pred: Any, input_length: Any, label_length: Any) -> Tensor:
    """The last class is the blank."""
    logits = xp.log(tensor(y_pred) + keras.config.epsilon())
    lengths = (tensor(n).ravel() for n in (label_length, input_length))
    return tf_nn.ctc_loss(y_true, logits, *lengths, False, None, -1)[:, None]


def _ctc_decode(
    y_pred: Any, input_length: Any, greedy: bool = True, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[Tensor], Tensor]:
    logits = xp.log(tensor(y_pred) + keras.config.epsilon())
    strategy, lengths = "greedy" if greedy else "beam_search", _creation.cast(input_length, "int32")
    blank = logits.shape[-1] - 1
    paths, scores = ops.ctc_decode(logits, lengths, strategy, beam_width, top_paths, True, blank)
    return list(xp.astype(paths, "int64")), scores


def _switch(condition: Any, then_expression: Any, else_expression: Any) -> Any:
    """A condition's axes are the first ones of the values."""
    chosen = _creation.cast(condition, "bool")
    branches = [
        x if callable(x) and not is_tensor(x) else lambda x=x: x
        for x in (then_expression, else_expression)
    ]
    if chosen.ndim == 0:
        return cond(chosen, *branches)
    x, y = operands(*(branch() for branch in branches))
    return xp.where(chosen.reshape(*chosen.shape, *[1] * (x.ndim - chosen.ndim)), x, y)


def _batch_set_value(tuples: Any) -> None:
    for x, value in tuples:
        x.assign(value)


def _borrowed(names: str) -> dict[str, Function]:
    """Keras still has these, written for TensorFlow. With other globals they call steppe.tf."""
    own = vars(legacy) | {"__name__": "tf.keras.backend", "tf": sys.modules["steppe.tf"]}
    for name, fn in vars(legacy).items():
        if isinstance(fn, types.FunctionType) and fn.__module__ == legacy.__name__:
            own[name] = types.FunctionType(fn.__code__, own, name, fn.__defaults__)
    return {name: own[name] for name in names.split()}


FUNCTIONS: dict[str, Function] = {
    **_borrowed(
        "argmin batch_get_value batch_normalization bias_add "
        "categorical_crossentropy constant count_params cumprod dropout dtype elu hard_sigmoid "
        "l2_normalize moving_average_update random_bernoulli relu reverse "
        "softsign sparse_categorical_crossentropy truncated_normal variable"
    ),
    "batch_set_value": _batch_set_value,
    "cast_to_floatx": lambda x: (
        _creation.cast(x, keras.config.floatx())
        if is_tensor(x)
        else np.asarray(x, keras.config.floatx())
    ),
    "repeat_elements": lambda x, rep, axis: _arranging.repeat(x, rep, axis),
    "ctc_batch_cost": op(_ctc_batch_cost),
    "ctc_decode": op(_ctc_decode),
    "eye": op(lambda size, dtype=None: _creation.eye(size, dtype=dtype or keras.config.floatx())),
    "gather": lambda reference, indices: gather(reference, indices),
    "in_top_k": lambda predictions, targets, k: tf_math.in_top_k(targets, predictions, k),
    "map_fn": lambda fn, elems, name=None, dtype=None: map_fn(fn, elems, dtype),
    "switch": op(_switch),
    "update": lambda x, new_x: x.assign(new_x),
    "update_add": lambda x, increment: x.assign_add(increment),
    "update_sub": lambda x, decrement: x.assign_sub(decrement),
    **{name: _either(fn, getattr(ops, name)) for name, fn in _ALSO_IN_OPS.items()},
    **{name: op(fn) for name, fn in _ON_ANY_TENSOR.items()},
    "arange": _arange,
    "eval": lambda x: np.array(tensor(x))[()],
    "get_value": lambda x: np.array(tensor(x))[()],
    "int_shape": lambda x: tuple(x.shape),
    "ndim": ops.ndim,
    "ones": _filled(_creation.ones),
    "random_normal": _random(tf_random.normal, "mean", "stddev"),
    "random_uniform": _random(tf_random.uniform, "minval", "maxval"),
    "set_value": lambda x, value: x.assign(value),
    "shape": _creation.shape,
    "zeros": _filled(_creation.zeros),
}
