"""Traces a function again with rewritten code, if its original code asks for that.

steppe.tf's AutoGraph rewrites Python's branches and loops on tensors as the engine's. Code that has
none is never rewritten, and if the rewritten code fails, the original is traced after all.
"""

import contextlib
import enum
import threading
from collections.abc import Callable
from typing import TypeVar

from steppe._overriding import overriding
from steppe._untraced import SetUpNeeded

T = TypeVar("T")


class Stage(enum.Enum):
    # The original code runs, and may raise `RewriteNeeded`.
    FIRST = enum.auto()
    REWRITTEN = enum.auto()
    # The original code runs, and may not ask to be rewritten.
    PLAIN = enum.auto()


class RewriteNeeded(BaseException):
    """Asks for the rewritten code. A BaseException, so that `except Exception` misses it."""


class _Thread(threading.local):
    stage = Stage.PLAIN


_thread = _Thread()


def stage() -> Stage:
    return _thread.stage


def at(stage: Stage) -> overriding:
    return overriding(_thread, stage=stage)


def as_needed(trace: Callable[[], T]) -> T:
    """Calls `trace` at each stage in turn. It must undo its changes when it fails.

    Any error that the caller sees comes from the original code.
    """
    with contextlib.suppress(RewriteNeeded), at(Stage.FIRST):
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
