"""What the imports of a program give under `steppe run`."""

import functools
import importlib
import types
from collections.abc import Sequence
from typing import Any

import keras

import steppe.tf
from steppe import _tensorflow
from steppe.tf import _fallback
from steppe.tf._callers import mark
from steppe.tf.keras._datasets import MAKERS

_STAND_INS = {"tensorflow": "steppe.tf", "tensorflow_probability": "steppe.tfp"}
_TAKING_DTYPES = "tensorflow_datasets.core.features"

_tensorflow.when_loaded(_fallback.prepare)
keras.callbacks.TensorBoard = steppe.tf.keras.callbacks.TensorBoard
for _module in (keras.utils, keras.preprocessing):
    vars(_module).update({name: fn for name, fn in MAKERS.items() if hasattr(_module, name)})


def module_for(name: str, members: Sequence[str], importer: dict[str, Any]) -> Any:
    """Raises ImportError, with advice, unless the module exists and has these members."""
    mark(importer)
    if (package := name.partition(".")[0]) not in _STAND_INS:
        own = __import__(name, fromlist=members) if members else importlib.import_module(name)
        return own if package == "keras" else _converting(own)
    try:
        module: Any = importlib.import_module(_STAND_INS[package])
        for part in name.split(".")[1:]:
            module = getattr(module, part)
        for member in members:
            if member != "*":
                getattr(module, member)
    except AttributeError as error:
        raise ModuleNotFoundError(str(error), name=name) from None
    return module


class _Converting:
    """Stands in for a library's class, so that its constructor takes steppe's dtypes."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _fallback.with_conversions(self._kind, self._kind.__name__)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kind, name)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._kind)

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self._kind,)


class _Front(types.ModuleType):
    """A proxy for a library's module, whose functions take and return steppe's values."""

    def __getattr__(self, name: str) -> Any:
        value = getattr(vars(self)["__wrapped__"], name)
        if isinstance(value, types.ModuleType):
            return _converting(value)
        if isinstance(value, type) and value.__module__.startswith(_TAKING_DTYPES):
            return _Converting(value)
        return (
            _fallback.with_conversions(value, name)
            if isinstance(value, types.FunctionType)
            else value
        )

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)


@functools.cache
def _converting(module: types.ModuleType) -> _Front:
    front = _Front(module.__name__, module.__doc__)
    vars(front)["__wrapped__"] = module
    return front
