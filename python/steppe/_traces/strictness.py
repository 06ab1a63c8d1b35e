"""Aborts the trace of an automatic replay before its code does something visible."""

import contextlib
import dis
import inspect
import io
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from steppe import _engine
from steppe._engine import traces
from steppe._traces import origins
from steppe._traces.observation import DELEGATION
from steppe._traces.values import Category, category_of, in_cell

# The packages whose compiled functions are safe. Others may keep state that no guard sees.
_STATELESS = frozenset(
    "_abc _bisect _collections _functools _heapq _operator _sre _struct _weakref builtins "
    "collections itertools math ml_dtypes numpy optree re steppe".split()
)
# A trace that is abandoned could not take these back.
_IRREVOCABLE = frozenset("breakpoint input next open print".split())
# The standard library's functions that hand values on at once, by their qualified names.
_OUTLETS = DELEGATION | {"Logger.handle", "Queue.get", "Queue.put"}
_STORES = frozenset(dis.opmap[f"STORE_{place}"] for place in ("ATTR", "DEREF", "GLOBAL"))


class Refusal(BaseException):
    """Aborts such a trace. A BaseException, so that `except Exception` misses it."""


class _Thread(threading.local):
    is_refused = False
    stands_for_eager_code = False


_thread = _Thread()


@contextlib.contextmanager
def strictly(stands_for_eager_code: bool) -> Iterator[None]:
    """Vets the code that runs in the block, which must be inside a `traces.Watch`.

    Raises Refusal at the end if the code has caught and swallowed a Refusal or a TraceError.
    """
    _thread.is_refused, _thread.stands_for_eager_code = False, stands_for_eager_code
    traces.on_first_use(_vet)
    try:
        yield
    finally:
        _thread.stands_for_eager_code = False
    if _thread.is_refused or traces.was_refused():
        raise Refusal


def refuse_for_eager_code() -> None:
    """Called by an op that acts differently in a trace, so that eager code is not replayed."""
    if _thread.stands_for_eager_code:
        _refuse()


def refuse_early_call(function: Callable[..., Any]) -> None:
    """As `refuse_for_eager_code`, for a callback that a trace runs earlier than eager code.

    A callback that can reach no mutable state is let through.
    """
    if _thread.stands_for_eager_code and not _is_self_contained(inspect.unwrap(function)):
        _refuse()


def _is_self_contained(function: Any) -> bool:
    """Whether a function is a library's, or reaches only tensors, constants and libraries."""
    if type(function) is not types.FunctionType:
        return False
    code = function.__code__
    if origins.origins[code.co_filename] is traces.Origin.LIBRARY:
        return True
    if _STORES.intersection(code.co_code[::2]) or types.CodeType in map(type, code.co_consts):
        return False
    outside = [function.__globals__[x] for x in code.co_names if x in function.__globals__]
    if not all(
        category_of(x) is Category.MODULE and origins.is_library_module(x.__name__) for x in outside
    ):
        return False
    return all(
        category_of(in_cell(x)) in (Category.ATOM, Category.TENSOR)
        for x in function.__closure__ or ()
    )


def _refuse() -> None:
    _thread.is_refused = True
    if _engine.is_tracing():  # In an init scope, let `build` finish: it cannot be resumed.
        raise Refusal


def _vet(function: Any, by_user: bool) -> None:
    if type(function) is types.CodeType:
        is_visible = function.co_qualname in _OUTLETS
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
