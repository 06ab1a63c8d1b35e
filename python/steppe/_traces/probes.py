"""What guards call to get at the values that lie in no dict, list or tuple."""

import contextvars
import operator
import weakref
from collections.abc import Callable
from typing import Any

from steppe import _tree
from steppe._engine import Tensor

Probe = Callable[[Any], Any]

ELEMENTS = operator.methodcaller("tolist")
ARRAY_OUTLINE = operator.attrgetter("shape", "dtype")


def pairs(mapping: Any) -> list[Any]:
    return list(mapping.items())


def outline(nest: Any) -> Any:
    leaves, structure = _tree.flatten(nest)
    return structure, all(isinstance(leaf, Tensor) for leaf in leaves)


def outline_of(probe: Probe) -> Probe:
    return lambda holder: outline(probe(holder))


def hidden_value(kind: type) -> Probe | None:
    """For the classes that keep a value where no attribute shows it."""
    if issubclass(kind, weakref.ref):
        return operator.call
    if kind is contextvars.ContextVar:
        return operator.methodcaller("get", None)
    if kind.__module__.startswith("pandas") and hasattr(kind, "to_numpy"):
        return operator.methodcaller("to_numpy")
    return None
