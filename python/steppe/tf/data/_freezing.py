"""Freezes the globals and closure of a pipeline's function, as TensorFlow's early trace does.

A loop that makes `dataset.map(lambda x: (x, label))` for each label depends on that.
"""

import contextlib
import dis
import functools
import types
from typing import Any

_STORES = frozenset(dis.opmap[name] for name in ("STORE_GLOBAL", "DELETE_GLOBAL"))
# Code that uses these names runs in Python for each element, and expects current values.
_LIVE = frozenset("eval exec globals numpy_function py_function".split())


def frozen(fn: Any) -> Any:
    """A copy of `fn` whose global and free names keep their current objects."""
    if type(fn) is not types.FunctionType or (names := _names_read(fn.__code__)) is None:
        return fn
    scope = {k: x for k, x in list(fn.__globals__.items()) if k in names or k.startswith("__")}
    return rebound(fn, scope, tuple(map(_copied, fn.__closure__ or ())))


def rebound(fn: Any, scope: dict[str, Any], cells: Any = None) -> Any:
    """A copy of a function that has other globals."""
    copy = types.FunctionType(fn.__code__, scope, None, fn.__defaults__, cells or fn.__closure__)
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__kwdefaults__", "__dict__"):
        setattr(copy, name, getattr(fn, name))
    return copy


def _copied(cell: types.CellType) -> types.CellType:
    with contextlib.suppress(ValueError):  # It is still empty.
        return types.CellType(cell.cell_contents)
    return cell


@functools.lru_cache(256)
def _names_read(code: types.CodeType) -> frozenset[str] | None:
    """None if the code binds a name outside itself, or runs Python for each element."""
    names = frozenset(code.co_names)
    for step in dis.get_instructions(code):
        if step.opcode in _STORES or (
            step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        ):
            return None
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            if (more := _names_read(inner)) is None:
                return None
            names |= more
    return None if names & _LIVE else names
