"""The real TensorFlow, which takes seconds to import and is left alone until it is needed."""

import functools
import importlib
import importlib.machinery
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from steppe import config

_NAME = "tensorflow"
_waiting: list[Callable[[Any], None]] = []


class _Uses(threading.local):
    count = 0


_uses = _Uses()


@functools.cache
def is_installed() -> bool:
    return importlib.machinery.PathFinder.find_spec(_NAME) is not None


def loaded() -> Any:
    """The module, or None until an import of it has finished."""
    module = sys.modules.get(_NAME)
    return None if module is None or getattr(module.__spec__, "_initializing", False) else module


def load(purpose: str) -> Any:
    if not is_installed():
        raise ImportError(f"{purpose} needs TensorFlow: pip install tensorflow-cpu", name=_NAME)
    return importlib.import_module(_NAME)


def when_loaded(callback: Callable[[Any], None]) -> None:
    """Calls `callback` with the module: now if it is loaded, else right after it is imported."""
    if (module := loaded()) is not None:
        callback(module)
        return
    if not is_installed():
        return
    _waiting.append(callback)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _NAME else None
        if spec is not None and spec.origin is not None:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        while _waiting:
            _waiting.pop(0)(module)


def owns(value: Any) -> bool:
    """Whether it is one of TensorFlow's tensors, data sets or other objects."""
    return type(value).__module__.startswith("tensorflow.")


def is_eager_tensor(value: Any) -> bool:
    return owns(value) and type(value).__name__ == "EagerTensor"


def note_use() -> None:
    _uses.count += 1


def use_count() -> int:
    """Counts this thread's uses of TensorFlow, to detect the pipelines that need it."""
    return _uses.count


def traced_alone(trace: Callable[[], Any]) -> Any:
    """Calls `trace`, which builds a TensorFlow graph, and checks that steppe computed nothing.

    The graph would freeze such a result as a constant, so this raises TypeError. A true constant is
    computed only once, so a second try is allowed.
    """
    for _ in range(2):
        before = config.counters().programs_run
        made = trace()
        if config.counters().programs_run == before:
            return made
    raise TypeError("The function computes with steppe's variables or random numbers.")


def viewed(tensor: Any) -> Any:
    """A dense tensor's memory as an array, which nothing may write to. Strings are copied."""
    return np.asarray(tensor._numpy(), object if tensor.dtype.name == "string" else None)
