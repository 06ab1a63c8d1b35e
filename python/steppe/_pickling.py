"""Pickles the object that a decorator has put in a function's place."""

import sys
import types
from collections.abc import Callable
from typing import Any

_TWIN = "_undecorated"


def reduce_decorated(
    wrapper: Any, fn: Callable[..., Any], decorate: Callable[..., Any], *options: Any
) -> str | tuple[Any, ...]:
    """The result of `wrapper.__reduce__`, where `decorate(fn, *options)` made `wrapper`.

    A definition is pickled by its name, and any other wrapper is made again.
    """
    name: str = getattr(wrapper, "__qualname__", "")
    if _find(wrapper.__module__, name) is not wrapper:
        return decorate, (fn, *options)
    if wrapper.__module__ != "__main__" or not isinstance(fn, types.FunctionType):
        return name
    # joblib's workers have no main module, and its pickler sends that module's functions whole.
    return _restore, (getattr(wrapper, _TWIN), name, decorate, options)


def nameable_twin(wrapper: Any, fn: Any) -> types.FunctionType:
    """A copy of `fn` that `pickle` can find, if `wrapper._undecorated` holds it."""
    twin = types.FunctionType(
        fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__
    )
    twin.__kwdefaults__ = fn.__kwdefaults__
    twin.__qualname__ = f"{wrapper.__qualname__}.{_TWIN}"
    return twin


def _restore(twin: Any, name: str, decorate: Callable[..., Any], options: tuple[Any, ...]) -> Any:
    original = _find("__main__", name)
    if getattr(original, _TWIN, None) is twin:
        return original
    twin.__qualname__ = name
    return decorate(twin, *options)


def _find(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found
