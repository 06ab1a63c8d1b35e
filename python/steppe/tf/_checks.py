"""Checks of values that a trace can hold.

Each is a gather whose index is bad if the check fails, so the engine treats it as any bad index:
it raises before the step has written to a variable.
"""

import threading
from collections.abc import Callable

from keras.src.backend.common.symbolic_scope import in_symbolic_scope

import steppe
import steppe.numpy as xp
from steppe import Tensor, _engine, _export

with steppe.init_scope():
    # Always 0. A trace drops what no result needs, but never an assignment.
    _verdicts = steppe.Variable(0, "int32", trainable=False)


class _Exporting(threading.local):
    # The body that is being exported, and the checks made directly in it.
    current: tuple[int, list[tuple[Tensor, str]]] | None = None


_exporting = _Exporting()


def require(holds: Tensor, message: str) -> None:
    """Raises unless all of `holds` is true: at once, or in a trace whenever that gets here."""
    if in_symbolic_scope():  # Keras only wants to know shapes.
        return
    if _exporting.current is not None and _exporting.current[0] == _engine.current_body():
        _exporting.current[1].append((holds, message))
    elif _engine.is_tracing():
        _verdicts.assign_add(_gate(xp.zeros((), "int32"), holds, message))
    elif not xp.all(holds):
        raise _engine.InvalidArgumentError(f"{message}.")


def provided(x: Tensor, holds: Tensor, message: str) -> Tensor:
    """`x`, which cannot be read or assigned unless all of `holds` is true."""
    return _gate(x, holds, message) if holds.size else x


def _gate(x: Tensor, holds: Tensor, message: str) -> Tensor:
    failed = xp.astype(xp.logical_not(xp.all(holds)), "int32")
    return _engine.gather(xp.expand_dims(x, 0), failed, 0, f"{message}.")


def _kept_in_export(call: Callable[[], list[Tensor]]) -> list[Tensor]:
    """The results, which cannot be computed unless the checks that `call` makes hold."""
    checks: list[tuple[Tensor, str]] = []
    _verdicts.assign(0)  # So that it is no state of the export's.
    outer, _exporting.current = _exporting.current, (_engine.current_body(), checks)
    try:
        results = call()
    finally:
        _exporting.current = outer
    if (inner := _verdicts.value()).is_symbolic:  # That of branches, loops and traced functions.
        results = [_engine.gather(xp.expand_dims(x, 0), inner, 0, "check") for x in results]
    else:
        steppe.evaluate(inner)
    return [_provided_by_rows(x, checks) for x in results] if checks else results


def _provided_by_rows(x: Tensor, checks: list[tuple[Tensor, str]]) -> Tensor:
    """A row depends only on the same row of a check, so that an export can split its batch."""
    rows = x.shape[:1]
    zeros = xp.zeros(rows, "int32")
    for holds, message in checks:
        kept = len(rows) if holds.shape[:1] == rows else 0
        passed = xp.all(holds, axis=tuple(range(kept, holds.ndim)))
        failed = xp.astype(xp.logical_not(passed), "int32")
        zeros = _engine.gather(xp.expand_dims(zeros, kept), failed, kept, f"{message}.")
    return _engine.gather(xp.expand_dims(x, len(rows)), zeros, len(rows), "check")


_export.keepers.append(_kept_in_export)
