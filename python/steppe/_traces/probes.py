"""Probes: functions that a guard calls to get a value which is not a plain item or attribute."""

import contextvars
import functools
import gc
import logging
import operator
import threading
import weakref
from collections.abc import Callable
from typing import Any

from steppe import _tree
from steppe._engine import Tensor

Probe = Callable[[Any], Any]

CACHED_FUNCTION = type(functools.cache(len))
ELEMENTS = operator.methodcaller("tolist")
ARRAY_OUTLINE = operator.attrgetter("shape", "dtype")


def pairs(mapping: Any) -> list[Any]:
    return list(mapping.items())


def outline(nest: Any) -> Any:
    """A nest's structure, and whether all of its leaves are tensors."""
    leaves, structure = _tree.flatten(nest)
    return structure, all(isinstance(leaf, Tensor) for leaf in leaves)


def outline_of(probe: Probe) -> Probe:
    return lambda holder: outline(probe(holder))


def cached_results(function: Any) -> dict[Any, Any]:
    """The entries of a `functools.lru_cache`, which only the garbage collector can list."""
    held = gc.get_referents(function)
    if function.cache_info().maxsize is None:
        return next(x for x in held if type(x) is dict and x is not vars(function))
    # A bounded cache lists its class, and then the key, result and class of each entry.
    end = 1 + 3 * function.cache_info().currsize
    return dict(zip(held[1:end:3], held[2:end:3], strict=True))


def hidden_value(kind: type) -> Probe | None:
    """The probe for a class that keeps its value outside its attributes, or None."""
    if issubclass(kind, weakref.ref):
        return operator.call
    if issubclass(kind, logging.Logger):
        return operator.methodcaller("getEffectiveLevel")
    if kind is threading.Event:
        return threading.Event.is_set
    if kind is contextvars.ContextVar:
        return operator.methodcaller("get", None)
    if kind.__module__.startswith("pandas") and hasattr(kind, "to_numpy"):
        return operator.methodcaller("to_numpy")
    return None
