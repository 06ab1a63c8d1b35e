"""Tells the user's code and classes from those of known libraries.

What the user's code reads and changes is followed closely. A library's changes to its own caches
and scopes are assumed to alter no result.
"""

import linecache
import os
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from steppe._engine.traces import Origin

_OWN = ("steppe", "keras_steppe", "_steppe_keras_hook")
_PACKAGES = frozenset(
    [*_OWN, *"absl jax jaxlib keras ml_dtypes numpy optree pandas tensorflow torch".split()]
)
# Classes from these modules have no state of their own, so their objects count as the user's.
_PLAIN_MODULES = frozenset("builtins abc argparse collections.abc _thread types typing".split())
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep

# The Keras backend and steppe.tf add what they know of their libraries to the next six tables.
#
# Attributes of the libraries' objects on which no trace depends.
bookkeeping = {"_trace_cache"}
# Attributes that hold an object's parts, such as sublayers. The user's code reaches these through
# the library's methods without naming them.
parts = {"func", "args", "keywords"}
# Attributes in which a call leaves tensors for its caller, such as a layer's losses.
outputs: set[str] = set()
# Attributes of a tensor that are passed into and out of a function with it, such as its mask.
companions: list[str] = []
# The names of functions that only validate shapes. Their reads of a length are not logged.
shape_checks: set[str] = set()
# For library functions that read a setting which is no plain global: a probe that gives the
# setting, by the function's code.
settings: dict[CodeType, Callable[[Any], Any]] = {
    type(os.environ).__getitem__.__code__: lambda _: vars(os.environ)["_data"]
}


class _Origins(dict[str, Origin]):
    def __missing__(self, path: str) -> Origin:
        origin = Origin.USER
        if path.startswith("<frozen importlib") or path == linecache.__file__:
            origin = Origin.HIDDEN
        elif _is_standard(path) or _lies_in(path, _PACKAGES):
            origin = Origin.LIBRARY
        self[path] = origin
        return origin


# By a code object's file name.
origins = _Origins()
# From rewritten code to the user's own, with whose globals, closure and defaults it runs.
originals: weakref.WeakKeyDictionary[CodeType, CodeType] = weakref.WeakKeyDictionary()


def _is_standard(path: str) -> bool:
    return path.startswith((_STANDARD_FOLDER, "<frozen")) and "-packages" + os.sep not in path


def _lies_in(path: str, packages: frozenset[str]) -> bool:
    for name in packages:
        module = sys.modules.get(name)
        folders = tuple(folder + os.sep for folder in getattr(module, "__path__", ()))
        if path.startswith(folders) or path == getattr(module, "__file__", None):
            return True
    return False


def is_own_module(name: object) -> bool:
    return str(name).partition(".")[0] in _OWN


def is_library_module(name: object) -> bool:
    package = str(name).partition(".")[0]
    return package in _PACKAGES or package in sys.stdlib_module_names


_names: weakref.WeakKeyDictionary[type, frozenset[str] | None] = weakref.WeakKeyDictionary()


def library_names(kind: type) -> frozenset[str] | None:
    """The names that a class's inherited library methods use, or None if it inherits none."""
    try:
        return _names[kind]
    except KeyError:
        pass
    bases = [
        base
        for base in kind.__mro__
        if is_library_module(base.__module__) and base.__module__ not in _PLAIN_MODULES
    ]
    names: set[str] = set()
    for member in (member for base in bases for member in vars(base).values()):
        method = member.fget if type(member) is property else member
        while type(method) is FunctionType:
            if "<locals>" not in method.__code__.co_qualname:  # A decorator has names of its own.
                names.update(method.__code__.co_names)
            method = vars(method).get("__wrapped__")
    found = _names[kind] = frozenset(names) if bases else None
    return found
