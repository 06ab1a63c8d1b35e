"""Tells code that uses steppe.tf from code that only shares a process with it.

A module counts as a user once it has read a name from steppe.tf. Importing it is not enough.
"""

import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

_MARK = "__uses_steppe_tf__"
# These expect plain tensors and plain Keras, whoever calls them.
_LIBRARIES = frozenset(
    "contextlib importlib keras keras_hub keras_steppe numpy optree steppe".split()
)


# `_fallback` replaces these two once TensorFlow is in use.
in_graph: Callable[[], bool] = bool
counterpart: Callable[[str], Any] = lambda path: None  # noqa: E731


def is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES


def mark(namespace: dict[str, Any]) -> None:
    """The module with these globals counts as a user from now on."""
    namespace[_MARK] = True


def uses_tf(frame: FrameType) -> bool:
    return _MARK in frame.f_globals


def nearest_caller_uses_tf() -> bool:
    """Whether the innermost frame outside the libraries uses steppe.tf."""
    frame = sys._getframe(1)
    while is_library(frame) and frame.f_back is not None:
        frame = frame.f_back
    return uses_tf(frame)


def any_caller_uses_tf() -> bool:
    frame = sys._getframe(1)
    while not uses_tf(frame) and frame.f_back is not None:
        frame = frame.f_back
    return uses_tf(frame)


class PublicModule(ModuleType):
    """A module of steppe.tf, which marks the modules that read a name from it.

    While the real TensorFlow is tracing a graph, it returns TensorFlow's own members.
    """

    def __getattribute__(self, name: str) -> Any:
        frame = sys._getframe(1)
        value = super().__getattribute__(name)
        if in_graph() and not isinstance(value, ModuleType) and name[0] != "_":
            path = super().__getattribute__("__name__")
            is_own = frame.f_globals.get("__name__", "").startswith("steppe.")
            if not is_own and not path.startswith("steppe.tf.keras"):
                theirs = counterpart(f"{path}.{name}")
                return value if theirs is None else theirs
        if _MARK not in frame.f_globals and name[0] != "_" and not is_library(frame):
            frame.f_globals[_MARK] = True
        return value
