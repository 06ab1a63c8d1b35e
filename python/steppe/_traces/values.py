"""The sorts of Python values that guards tell apart."""

import array
import collections
import decimal
import enum
import fractions
import io
import pathlib
import queue
import random
import sys
import threading
import types
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from steppe._engine import Tensor, Variable
from steppe._traces import origins

ABSENT: Any = object()
ATOM_TYPES = frozenset([type(None), bool, int, float, complex, str, bytes, range, type(...)])


class Sort(enum.Enum):
    ATOM = enum.auto()  # Immutable, and compared by value.
    TENSOR = enum.auto()
    VARIABLE = enum.auto()
    ARRAY = enum.auto()
    DICT = enum.auto()
    SEQUENCE = enum.auto()
    COLLECTION = enum.auto()  # Another container, which can only be listed.
    GENERATOR = enum.auto()  # Of random numbers.
    STREAM = enum.auto()  # Using it changes it, in a way that cannot be seen.
    FUNCTION = enum.auto()
    WRAPPER = enum.auto()  # It is no more than a few attributes.
    CLASS = enum.auto()
    MODULE = enum.auto()
    OPAQUE = enum.auto()  # Only its identity counts.
    OBJECT = enum.auto()


_WRAPPED: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__name__", "__self__"),
    types.MethodWrapperType: ("__name__", "__self__"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    **dict.fromkeys(map(type, [{}.keys(), {}.values(), {}.items()]), ("mapping",)),
}

_SORTS: list[tuple[Any, Sort]] = [
    (Tensor, Sort.TENSOR),
    (Variable, Sort.VARIABLE),
    ((*ATOM_TYPES, np.generic, np.dtype, pathlib.PurePath), Sort.ATOM),
    ((decimal.Decimal, fractions.Fraction), Sort.ATOM),
    (np.ndarray, Sort.ARRAY),
    (dict, Sort.DICT),
    ((list, tuple), Sort.SEQUENCE),
    ((set, frozenset, collections.deque, bytearray, types.MappingProxyType), Sort.COLLECTION),
    ((array.array, memoryview), Sort.COLLECTION),
    (random.Random, Sort.GENERATOR),
    (types.FunctionType, Sort.FUNCTION),
    (tuple(_WRAPPED), Sort.WRAPPER),
    (type, Sort.CLASS),
    (types.ModuleType, Sort.MODULE),
    (io.IOBase, Sort.OPAQUE),
    ((queue.Queue, queue.SimpleQueue), Sort.STREAM),
]
# Their objects change all the time, and in no way that a result depends on.
_OPAQUE_MODULES = frozenset("logging inspect threading tensorflow torch jax jaxlib".split())
_sorts: weakref.WeakKeyDictionary[type, Sort] = weakref.WeakKeyDictionary()
_slots: weakref.WeakKeyDictionary[type, list[str]] = weakref.WeakKeyDictionary()
_COMMON = dict.fromkeys(ATOM_TYPES, Sort.ATOM) | {
    dict: Sort.DICT,
    list: Sort.SEQUENCE,
    tuple: Sort.SEQUENCE,
    types.FunctionType: Sort.FUNCTION,
    Tensor: Sort.TENSOR,
}


def sort_of(value: Any) -> Sort:
    kind = type(value)
    sort = _COMMON.get(kind) or _sorts.get(kind)
    if sort is None:
        sort = _sorts[kind] = _sort_of_class(kind)
    return sort


def _sort_of_class(kind: type) -> Sort:
    for bases, sort in _SORTS:
        if issubclass(kind, bases):
            return sort
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random and issubclass(kind, (numpy_random.Generator, numpy_random.RandomState)):
        return Sort.GENERATOR
    if str(kind.__module__).partition(".")[0] in _OPAQUE_MODULES:
        return Sort.OPAQUE
    if kind in weakref.ProxyTypes:
        return Sort.OPAQUE
    is_built_in_iterator = type(getattr(kind, "__next__", None)) is types.WrapperDescriptorType
    return Sort.STREAM if is_built_in_iterator else Sort.OBJECT


def attributes_of(value: Any) -> dict[str, Any] | None:
    """An object's own dict, for which none of the user's code runs."""
    base: Any = threading.local if issubclass(type(value), threading.local) else object
    try:
        found = base.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return None
    return found if isinstance(found, dict) else None


def slots_of(kind: type) -> list[str]:
    """The attributes that are kept outside a dict."""
    if (names := _slots.get(kind)) is None:
        names = _slots[kind] = [
            name
            for base in kind.__mro__[:-1]
            if "__slots__" in vars(base) or base.__module__ == "functools"
            for name, member in vars(base).items()
            if type(member) is types.MemberDescriptorType and not name.startswith("__")
        ]
    return names


def in_slot(value: Any, name: str) -> Any:
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        return ABSENT


def in_cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def parts_of(value: Any) -> dict[Any, Any] | None:
    """The items of a container, or the attributes of an object of a plain class."""
    sort = sort_of(value)
    if sort is Sort.DICT:
        return dict(dict.items(value))
    if sort is Sort.SEQUENCE or (sort is Sort.COLLECTION and type(value) is collections.deque):
        return dict(enumerate(value))
    if sort is not Sort.OBJECT or origins.library_names(type(value)) is not None:
        return None
    slots = {name: in_slot(value, name) for name in slots_of(type(value))}
    return {k: v for k, v in slots.items() if v is not ABSENT} | (attributes_of(value) or {})


def tensors_in(value: Any, depth: int = 6) -> Iterator[Tensor]:
    if sort_of(value) is Sort.TENSOR:
        yield value
    elif depth > 0:
        for part in (parts_of(value) or {}).values():
            if type(part) not in ATOM_TYPES:
                yield from tensors_in(part, depth - 1)


def traced_tensors_in(value: Any) -> list[Tensor]:
    return [tensor for tensor in tensors_in(value) if tensor.is_symbolic]


def wrapped_names(wrapper: Any) -> tuple[str, ...]:
    return next(names for kind, names in _WRAPPED.items() if issubclass(type(wrapper), kind))


def is_frozen(view: Any) -> bool:
    """Whether it is read-only, as is every array that it is a view of."""
    while sort_of(view) is Sort.ARRAY and not view.flags.writeable:
        view = view.base
    return sort_of(view) not in (Sort.ARRAY, Sort.COLLECTION)
