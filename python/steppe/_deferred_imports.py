"""Puts off the imports that Keras makes for features which few programs use.

Where they are installed, scikit-learn, JAX, SciPy, pandas and Matplotlib are most of its start-up.
"""

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

Execute = Callable[[ModuleType], None]


class _Deferred(ModuleType):
    """Imports the module of its name when a member is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self.__name__), name)


class _PandasClass(type):
    """Stands in for a pandas class in `isinstance`, which is false until pandas is imported."""

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, getattr(sys.modules.get("pandas"), cls.__name__, ()))


def _stand_in(name: str, members: Sequence[str]) -> Any:
    if name == "jax":
        raise ImportError  # Keras only wants to add a function that old releases lack.
    if name == "pandas":
        return SimpleNamespace(**{x: _PandasClass(x, (), {}) for x in ("DataFrame", "Series")})
    if members:
        return SimpleNamespace(**{member: _Deferred(f"{name}.{member}") for member in members})
    _, dot, last = name.partition(".")
    return SimpleNamespace(**{last: _Deferred(name)}) if dot else _Deferred(name)


def without(package: str, execute: Execute, module: ModuleType) -> None:
    """Executes `module`, and gives it stand-ins for what it imports from `package`."""
    if package in sys.modules or importlib.util.find_spec(package) is None:
        execute(module)
        return
    plain: Callable[..., Any] = builtins.__import__

    def deferring(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if globals is vars(module) and name.partition(".")[0] == package:
            return _stand_in(name, fromlist or ())
        return plain(name, globals, locals, fromlist, level)

    builtins.__import__ = deferring
    try:
        execute(module)
    finally:
        builtins.__import__ = plain


def on_first_use(execute: Execute, module: ModuleType) -> None:
    """Puts off executing `module` until one of its members is used."""

    def members() -> dict[str, Any]:
        if "__getattr__" in vars(module):
            execute(module)
            del vars(module)["__getattr__"], vars(module)["__dir__"]
        return vars(module)

    def look_up(name: str) -> Any:
        if (name[0] == "_" and name != "__all__") or name not in members():
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return vars(module)[name]

    vars(module).update(__getattr__=look_up, __dir__=lambda: list(members()))
