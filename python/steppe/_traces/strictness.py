"""Stops a trace that nobody asked for, before its code does what a user could tell it by."""

import contextlib
import io
import logging
import threading
import types
from collections.abc import Iterator
from typing import Any

from steppe import _engine
from steppe._engine import traces

# Compiled code of other packages may keep state that no guard sees, as a generator does.
_STATELESS = frozenset(
    "_abc _bisect _collections _functools _heapq _operator _sre _struct _weakref builtins "
    "collections itertools math ml_dtypes numpy optree re steppe".split()
)
# A trace that is abandoned could not take these back.
_IRREVOCABLE = frozenset("breakpoint input next open print".split())
_LOGGING = logging.Logger.handle.__code__


class Refusal(BaseException):
    """It passes the handlers in the user's code."""


class _Thread(threading.local):
    is_refused = False
    stands_for_eager_code = False


_thread = _Thread()


@contextlib.contextmanager
def strictly(stands_for_eager_code: bool) -> Iterator[None]:
    """Goes around the watched code. Raises Refusal even if that has caught one, or a TraceError."""
    _thread.is_refused, _thread.stands_for_eager_code = False, stands_for_eager_code
    traces.on_first_use(_vet)
    try:
        yield
    finally:
        _thread.stands_for_eager_code = False
    if _thread.is_refused or traces.was_refused():
        raise Refusal


def refuse_for_eager_code() -> None:
    """For an op that acts differently in a trace, which a layer's plain call must never show."""
    if _thread.stands_for_eager_code:
        _refuse()


def _refuse() -> None:
    _thread.is_refused = True
    if _engine.is_tracing():  # A layer's `build` cannot be resumed.
        raise Refusal


def _vet(function: Any, by_user: bool) -> None:
    if type(function) is types.CodeType:
        is_visible = function is _LOGGING
    elif isinstance(function.__self__, io.IOBase) or function is print:
        is_visible = True
    else:
        is_visible = by_user and not _is_harmless(function)
    if is_visible and not _thread.is_refused:
        _refuse()


def _is_harmless(function: types.BuiltinFunctionType) -> bool:
    owner = function.__self__
    if owner is None or isinstance(owner, types.ModuleType):
        module = function.__module__
    else:
        name = function.__name__
        classes = owner.__mro__ if isinstance(owner, type) else ()
        definers = [c for c in (*classes, *type(owner).__mro__) if name in vars(c)]
        module = definers[0].__module__ if definers else ""
    is_known = str(module).partition(".")[0] in _STATELESS
    return is_known and not (module == "builtins" and function.__name__ in _IRREVOCABLE)
