"""Tries a trace again with rewritten code, if the code as it is asks for that.

steppe.tf turns Python's branches and loops on tensors into the engine's. Code that needs none of
that is never rewritten, and code that the rewriting cannot serve is traced as it is.
"""

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from steppe._untraced import SetUpNeeded

T = TypeVar("T")


class Stage(enum.Enum):
    # The code runs as it is, and may raise `Wanted`.
    FIRST = enum.auto()
    REWRITTEN = enum.auto()
    PLAIN = enum.auto()


class Wanted(BaseException):
    """It passes the handlers in the user's code."""


class _Thread(threading.local):
    stage = Stage.PLAIN


_thread = _Thread()


def stage() -> Stage:
    return _thread.stage


@contextlib.contextmanager
def at(stage: Stage) -> Iterator[None]:
    outer, _thread.stage = _thread.stage, stage
    try:
        yield
    finally:
        _thread.stage = outer


def as_needed(trace: Callable[[], T]) -> T:
    """A `trace` that fails must take back what it has done. Errors come from the plain code."""
    with contextlib.suppress(Wanted), at(Stage.FIRST):
        return trace()
    try:
        with at(Stage.REWRITTEN):
            return trace()
    except SetUpNeeded:
        raise
    except Exception:
        pass
    with at(Stage.PLAIN):
        return trace()
