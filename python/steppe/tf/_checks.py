"""Checks of values that a trace can hold.

Each is a gather whose index is bad if the check fails, so the engine treats it as any bad index:
it raises before the step has written to a variable.
"""

from keras.src.backend.common.symbolic_scope import in_symbolic_scope

import steppe
import steppe.numpy as xp
from steppe import Tensor, _engine

with steppe.init_scope():
    # Always 0. A trace drops what no result needs, but never an assignment.
    _verdicts = steppe.Variable(0, "int32", trainable=False)


def require(holds: Tensor, message: str) -> None:
    """Raises unless all of `holds` is true: at once, or in a trace whenever that gets here."""
    if in_symbolic_scope():  # Keras only wants to know shapes.
        return
    if _engine.is_tracing():
        _verdicts.assign_add(_gate(xp.zeros((), "int32"), holds, message))
    elif not xp.all(holds):
        raise _engine.InvalidArgumentError(f"{message}.")


def provided(x: Tensor, holds: Tensor, message: str) -> Tensor:
    """`x`, which cannot be read or assigned unless all of `holds` is true."""
    return _gate(x, holds, message) if holds.size else x


def _gate(x: Tensor, holds: Tensor, message: str) -> Tensor:
    failed = xp.astype(xp.logical_not(xp.all(holds)), "int32")
    return _engine.gather(xp.expand_dims(x, 0), failed, 0, f"{message}.")
