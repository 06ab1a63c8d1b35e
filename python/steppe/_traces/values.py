"""The categories of Python values that guards tell apart, and safe ways to look inside them."""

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


class Category(enum.Enum):
    ATOM = enum.auto()  # Immutable, and compared by value.
    TENSOR = enum.auto()
    VARIABLE = enum.auto()
    ARRAY = enum.auto()
    DICT = enum.auto()
    SEQUENCE = enum.auto()
    COLLECTION = enum.auto()  # Another container, which can only be listed.
    GENERATOR = enum.auto()  # A random generator.
    STREAM = enum.auto()  # An iterator or a queue, which using it changes invisibly.
    FUNCTION = enum.auto()
    WRAPPER = enum.auto()  # Defined by a few attributes, as a bound method or a slice is.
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

_CATEGORIES: list[tuple[Any, Category]] = [
    (Tensor, Category.TENSOR),
    (Variable, Category.VARIABLE),
    ((*ATOM_TYPES, np.generic, np.dtype, pathlib.PurePath), Category.ATOM),
    ((decimal.Decimal, fractions.Fraction), Category.ATOM),
    (np.ndarray, Category.ARRAY),
    (dict, Category.DICT),
    ((list, tuple), Category.SEQUENCE),
    ((set, frozenset, collections.deque, bytearray, types.MappingProxyType), Category.COLLECTION),
    ((array.array, memoryview), Category.COLLECTION),
    (random.Random, Category.GENERATOR),
    (types.FunctionType, Category.FUNCTION),
    (tuple(_WRAPPED), Category.WRAPPER),
    (type, Category.CLASS),
    (types.ModuleType, Category.MODULE),
    (io.IOBase, Category.OPAQUE),
    ((queue.Queue, queue.SimpleQueue), Category.STREAM),
]
# Objects from these modules change all the time, in ways on which no result depends.
_OPAQUE_MODULES = frozenset("logging inspect threading tensorflow torch jax jaxlib".split())
_categories: weakref.WeakKeyDictionary[type, Category] = weakref.WeakKeyDictionary()
_slots: weakref.WeakKeyDictionary[type, list[str]] = weakref.WeakKeyDictionary()
_COMMON = dict.fromkeys(ATOM_TYPES, Category.ATOM) | {
    dict: Category.DICT,
    list: Category.SEQUENCE,
    tuple: Category.SEQUENCE,
    types.FunctionType: Category.FUNCTION,
    Tensor: Category.TENSOR,
}


def category_of(value: Any) -> Category:
    kind = type(value)
    category = _COMMON.get(kind) or _categories.get(kind)
    if category is None:
        category = _categories[kind] = _category_of_class(kind)
    return category


def _category_of_class(kind: type) -> Category:
    for bases, category in _CATEGORIES:
        if issubclass(kind, bases):
            return category
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random and issubclass(kind, (numpy_random.Generator, numpy_random.RandomState)):
        return Category.GENERATOR
    if str(kind.__module__).partition(".")[0] in _OPAQUE_MODULES:
        return Category.OPAQUE
    if kind in weakref.ProxyTypes:
        return Category.OPAQUE
    is_built_in_iterator = type(getattr(kind, "__next__", None)) is types.WrapperDescriptorType
    return Category.STREAM if is_built_in_iterator else Category.OBJECT


def attributes_of(value: Any) -> dict[str, Any] | None:
    """An object's `__dict__` or None, found without running any of the user's code."""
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
    category = category_of(value)
    if category is Category.DICT:
        return dict(dict.items(value))
    if category is Category.SEQUENCE or (
        category is Category.COLLECTION and type(value) is collections.deque
    ):
        return dict(enumerate(value))
    if category is not Category.OBJECT or origins.library_names(type(value)) is not None:
        return None
    slots = {name: in_slot(value, name) for name in slots_of(type(value))}
    return {k: v for k, v in slots.items() if v is not ABSENT} | (attributes_of(value) or {})


def tensors_in(value: Any, depth: int = 6) -> Iterator[Tensor]:
    if category_of(value) is Category.TENSOR:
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
    """Whether an array is read-only, and so is every array that it is a view of."""
    while category_of(view) is Category.ARRAY and not view.flags.writeable:
        view = view.base
    return category_of(view) not in (Category.ARRAY, Category.COLLECTION)
