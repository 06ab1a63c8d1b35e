"""Tells the user's code and classes from those of the libraries whose ways are known.

What the user's code reads and changes is followed closely. The libraries' own changes, to their
caches and scopes, are taken to alter no result.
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
# Their classes only hold what the user puts there.
_PLAIN_MODULES = frozenset("builtins abc argparse collections.abc _thread types typing".split())
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep

# A backend adds to these six what it knows of its library.
# Attributes of the libraries' objects that no trace depends on.
bookkeeping = {"_trace_cache"}
# Those that list an object's parts, which the user's code gets at through the library's.
parts = {"func", "args", "keywords"}
# Those in which a call leaves tensors for its caller.
outputs: set[str] = set()
# Attributes of a tensor that go into and out of a function with it.
companions: list[str] = []
# The names of functions that give nothing, and only raise unless lengths equal fixed ones.
shape_checks: set[str] = set()
# From a function's code to a probe for the setting that it reads, where no global leads to that.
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
    """The names in the methods that a class has from libraries, or None if it has no such base."""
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
