"""Adds TensorFlow's spellings to the classes of steppe and Keras, for the code that uses them.

Subclasses would not do, since Keras's layers return plain tensors and `load_model` plain models.
The classes are shared with all other code, for which they must behave as before. `TF_PATCHES` in
`_steppe_keras_patches` lists every change to Keras.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from _steppe_keras_hook import check_tf_targets
from steppe.tf._callers import any_caller_uses_tf, is_library

# Some patches are applied only on first use, but a missing target must fail the import.
check_tf_targets()


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function or a method by `wrapper(original, *args, **kwargs)`.

    The wrapper gets everybody's calls, so it must pass on those that do not concern steppe.tf.
    """
    original = getattr(owner, name)

    @functools.wraps(original)
    def amended(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    # Keras reads constructors with `getfullargspec`, which does not look through wrappers.
    vars(amended)["__signature__"] = inspect.signature(original)
    setattr(owner, name, amended)


def lenient(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """As `around`, but only for calls under a user of steppe.tf. For accepting more arguments."""

    def choose(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if any_caller_uses_tf():
            return wrapper(original, *args, **kwargs)
        return original(*args, **kwargs)

    around(owner, name, choose)


def add(owner: type, name: str, value: Any) -> None:
    """Adds a method or a property. An instance's attribute of the same name takes precedence."""
    setattr(owner, name, Addition(name, value))


class Addition:
    """An attribute that exists only for code under a user of steppe.tf.

    Keras itself must never see it, since it reads every attribute of an object that it saves.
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
