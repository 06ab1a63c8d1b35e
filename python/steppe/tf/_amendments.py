"""Adds TensorFlow's spellings to the classes of steppe and Keras, for the code that uses them.

Keras's layers give plain tensors, and `load_model` plain models, so subclasses would not do. The
classes are shared with all other code, which must find them as they were.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from steppe.tf._callers import any_caller_uses_tf, is_library


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Has `wrapper(original, *args, **kwargs)` take the calls of a function or a method.

    It takes everyone's, so it must pass on those that have nothing to do with steppe.tf.
    """
    original = getattr(owner, name)

    @functools.wraps(original)
    def amended(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    # Keras reads constructors with `getfullargspec`, which does not look through wrappers.
    vars(amended)["__signature__"] = inspect.signature(original)
    setattr(owner, name, amended)


def lenient(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """As `around`, to accept calls that would raise. Only those under steppe.tf's users come."""

    def choose(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if any_caller_uses_tf():
            return wrapper(original, *args, **kwargs)
        return original(*args, **kwargs)

    around(owner, name, choose)


def add(owner: type, name: str, value: Any) -> None:
    """A new method or property. An attribute of that name on an instance goes first."""
    setattr(owner, name, Addition(name, value))


class Addition:
    """An attribute that exists only under steppe.tf's users.

    Keras never sees it, since it reads every attribute of an object that it saves.
    """

    def __init__(self, name: str, value: Any) -> None:
        self._name = name
        self._value = value

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self._seen_by(sys._getframe(1), instance, owner)

    def _seen_by(self, reader: FrameType, instance: Any, owner: type | None) -> Any:
        if instance is None:
            return self._value
        if is_library(reader) or not any_caller_uses_tf():
            kind = type(instance).__name__
            raise AttributeError(f"{kind!r} object has no attribute {self._name!r}")
        return self._value.__get__(instance, owner)
