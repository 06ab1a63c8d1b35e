"""What the imports of a program give under `steppe run`."""

import functools
import importlib
import types
from collections.abc import Sequence
from typing import Any

import keras

import steppe.tf
from steppe import _tensorflow
from steppe.tf import _handover
from steppe.tf._callers import mark
from steppe.tf.keras._datasets import MAKERS

_tensorflow.when_loaded(_handover.prepare)
for _module in (keras.utils, keras.preprocessing):
    vars(_module).update({name: fn for name, fn in MAKERS.items() if hasattr(_module, name)})


def module_for(name: str, members: Sequence[str], importer: dict[str, Any]) -> Any:
    """Raises ImportError, with advice, unless the module exists and has these members."""
    mark(importer)
    if (package := name.partition(".")[0]) != "tensorflow":
        own = __import__(name, fromlist=members) if members else importlib.import_module(name)
        return own if package == "keras" else _converting(own)
    try:
        module: Any = steppe.tf
        for part in name.split(".")[1:]:
            module = getattr(module, part)
        for member in members:
            if member != "*":
                getattr(module, member)
    except AttributeError as error:
        raise ModuleNotFoundError(str(error), name=name) from None
    return module


@functools.cache
def _converting(module: types.ModuleType) -> types.ModuleType:
    """A library's module, whose functions take and give steppe's tensors and data sets."""

    def look_up(name: str) -> Any:
        value = getattr(module, name)
        if isinstance(value, types.ModuleType):
            return _converting(value)
        is_function = isinstance(value, types.FunctionType)
        return _handover.handed(value, name) if is_function else value

    front = types.ModuleType(module.__name__, module.__doc__)
    vars(front).update(__getattr__=look_up, __dir__=lambda: dir(module))
    return front
