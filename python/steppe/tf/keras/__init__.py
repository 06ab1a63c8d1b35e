"""`tf.keras`: Keras 3 on steppe, which also accepts some of Keras 2's spellings."""

import sys
from types import ModuleType
from typing import Any

import keras

from steppe.tf._missing import module_getattr, namespace
from steppe.tf.keras import _datasets, _keras2
from steppe.tf.keras import _ragged_text as _ragged_text
from steppe.tf.keras import _steps as _steps

_INSTEAD = "Keras 3 has dropped it, so look for its successor in `keras.ops` or `keras.layers`"
# This module's functions call the real TensorFlow.
_NEEDS_TENSORFLOW = "keras.src.legacy.backend"


def _members(source: ModuleType, path: str) -> dict[str, Any]:
    """What `source` makes public, with each submodule importable from under `path`."""
    members = {}
    for name, value in vars(source).items():
        if name[0] == "_" or getattr(value, "__module__", None) == _NEEDS_TENSORFLOW:
            continue
        if isinstance(value, ModuleType) and name != "wrappers":  # That would import scikit-learn.
            value = _module(f"{path}.{name}", _members(value, f"{path}.{name}"))
        members[name] = value
    return members


def _module(path: str, members: dict[str, Any]) -> Any:
    return namespace(path, _INSTEAD, **members)


def _add(path: str, members: dict[str, Any]) -> None:
    if path not in sys.modules:
        parent, _, name = path.rpartition(".")
        _add(parent, {name: _module(path, {})})
    vars(sys.modules[path]).update(members)


globals().update(_members(keras._tf_keras.keras, __name__))
_add(f"{__name__}.saving", _members(keras.saving, f"{__name__}.saving"))
for _path, _extra in _keras2.NAMES.items():
    _add(f"{__name__}.{_path}", _extra)
for _path in (f"{__name__}.utils", f"{__name__}.preprocessing"):
    _add(_path, {k: fn for k, fn in _datasets.MAKERS.items() if k in vars(sys.modules[_path])})

__version__ = keras.__version__
__getattr__ = module_getattr(__name__)
