"""Concrete functions: the signatures with which a `tf.function` was called, for saving it."""

import contextlib
import inspect
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from steppe import _tree
from steppe._strings import StringTensor
from steppe.tf._conversion import is_tensor
from steppe.tf._shape import TensorSpec
from steppe.tf.dtypes import string

_MOST_KINDS = 16
_PLAIN = (TensorSpec, bool, int, float, str)


def described(nest: Any) -> Any:
    """The nest with specs for its tensors and arrays."""

    def spec(x: Any) -> Any:
        if isinstance(x, StringTensor) or (isinstance(x, np.ndarray) and x.dtype.kind in "OSU"):
            return TensorSpec(x.shape, string)
        return TensorSpec.from_tensor(x) if is_tensor(x) or isinstance(x, np.ndarray) else x

    return _tree.map_leaves(spec, nest)


def has_specs(nest: Any) -> bool:
    return any(isinstance(x, TensorSpec) for x in _tree.flatten(nest)[0])


class KnownCalls:
    """One function's latest signatures, for each instance. It keeps no object alive."""

    def __init__(self) -> None:
        # Whether the Python code has run since the last `note`, which suggests a new signature.
        self.may_grow = False
        self._calls: dict[tuple[int, ...], list[Any]] = {}

    def note(self, instance: tuple[Any, ...], args: Any, kwargs: dict[str, Any]) -> None:
        self.may_grow, key = False, tuple(map(id, instance))
        if instance and key not in self._calls:
            with contextlib.suppress(TypeError):
                weakref.finalize(instance[0], self._calls.pop, key, None)
        calls, call = self._calls.setdefault(key, []), described((args, kwargs))
        if all(isinstance(x, _PLAIN) for x in _tree.flatten(call)[0]) and call not in calls:
            calls[:] = [*calls, call][-_MOST_KINDS:]

    def of(self, instance: tuple[Any, ...]) -> list[Any]:
        return self._calls.get(tuple(map(id, instance)), [])


class ConcreteFunction:
    """A function with specs for some arguments, and values for the others."""

    def __init__(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.function = fn
        self.structured_input_signature = described((args, kwargs))

    @property
    def arguments(self) -> inspect.BoundArguments:
        args, kwargs = self.structured_input_signature
        return inspect.signature(self.function).bind_partial(*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(self.function).bind_partial(*args, **kwargs)
        for name, value in self.arguments.arguments.items():
            if not has_specs(value):
                bound.arguments.setdefault(name, value)
        return self.function(*bound.args, **bound.kwargs)
