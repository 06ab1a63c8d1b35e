"""Keeps the variables of several ranks equal, as TensorFlow's mirrored variables are."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import keras
from keras.src.optimizers.base_optimizer import BaseOptimizer

import steppe
from keras_steppe.src.variable import Variable as KerasVariable
from steppe import Tensor, distributed
from steppe._overriding import overriding
from steppe.tf import _variable
from steppe.tf._amendments import around
from steppe.tf.dtypes import as_dtype


class _Step:
    """One call of `Strategy.run`."""

    def __init__(self) -> None:
        # By id: the values of `_sums` before the step, and the variables assigned outside
        # optimizers.
        self.before: dict[int, Tensor] = {key: x._value for key, x in _sums.items()}
        self.assigned: dict[int, Any] = {}


class _Thread(threading.local):
    is_in_scope = False
    step: _Step | None = None


_thread = _Thread()
# The variables to which each replica adds its share, as those of metrics are.
_sums: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


@functools.cache
def join_ranks() -> None:
    """From now on `fit` shares each batch among them."""
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    _variable.on_creation.insert(0, _mirror)
    around(BaseOptimizer, "apply", _apply_summed)
    around(keras.optimizers.LossScaleOptimizer, "apply", _apply_summed)
    around(KerasVariable, "_direct_assign", _note_assignment)


def scope() -> overriding:
    """The variables made in it start from the first rank's values."""
    return overriding(_thread, is_in_scope=True)


def run(fn: Callable[[], Any]) -> Any:
    """Optimizers apply the sum of the ranks' gradients. Other assignments are combined after it."""
    with scope(), overriding(_thread, step=(step := _Step())):
        result = fn()
    sums = [x for key, x in step.assigned.items() if key in step.before]
    added = distributed.all_reduce([x._value - step.before[id(x)] for x in sums])
    for variable, total in zip(sums, added, strict=True):
        variable._direct_assign(step.before[id(variable)] + total)
    others = [x for key, x in step.assigned.items() if key not in step.before]
    means = [x for x in others if as_dtype(x._dtype).is_floating and not _follows_first(x)]
    firsts = [x for x in others if _follows_first(x)]
    values = distributed.all_reduce([x._value for x in means], "mean")
    values += distributed.broadcast([x._value for x in firsts])
    for variable, value in zip(means + firsts, values, strict=True):
        variable._direct_assign(value)
    return result


def _follows_first(variable: Any) -> bool:
    return bool(variable.aggregation == "only_first_replica")


def _mirror(variable: Any) -> None:
    if not _thread.is_in_scope:
        return
    with steppe.init_scope():
        distributed.broadcast_variables([variable])
    if variable.aggregation == "sum":
        _sums[id(variable)] = variable
        if _thread.step is not None:
            _thread.step.before[id(variable)] = variable._value


def _apply_summed(
    apply: Callable[..., Any], optimizer: Any, grads: Any, trainable_variables: Any = None
) -> Any:
    if _thread.step is None:
        return apply(optimizer, grads, trainable_variables)
    with overriding(_thread, step=None):
        return apply(optimizer, distributed.all_reduce(list(grads)), trainable_variables)


def _note_assignment(assign: Callable[..., None], variable: Any, value: Tensor) -> None:
    if _thread.step is not None:
        _thread.step.assigned[id(variable)] = variable
    assign(variable, value)
