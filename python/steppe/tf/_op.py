"""What all of the public ops have in common."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from steppe.tf._tensor import adopt

R = TypeVar("R")


def op(fn: Callable[..., R]) -> Callable[..., R]:
    """Gives the results TensorFlow's operators, and adds the `name` argument, which is ignored."""

    @functools.wraps(fn)
    def named(*args: Any, name: str | None = None, **kwargs: Any) -> R:
        result: R = adopt(fn(*args, **kwargs))
        return result

    return named


def name_ops(module: dict[str, Any]) -> None:
    """Names the ops that a factory made for a module."""
    for name, value in module.items():
        if "<locals>" in getattr(value, "__qualname__", "") and name[0] != "_":
            value.__name__ = value.__qualname__ = name
