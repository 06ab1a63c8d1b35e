"""Gives the operators of tensors Keras's dtype rules while Keras code runs.

By NumPy's rules a float32 tensor times `np.sqrt(2)`, or times an int32 tensor, is float64, which
code written for any other backend does not expect.
"""

import contextlib
from typing import Any, Self

from keras_steppe.src.conversion import promote
from steppe import Tensor, _engine


class keras_promotion(contextlib.ContextDecorator):
    """Switches this thread's operators to Keras's rules. `steppe.numpy` keeps NumPy's.

    It is a class because a generator-based context manager that Ctrl-C has left open would restore
    its old rule at some later time, when it is garbage collected.
    """

    def _recreate_cm(self) -> Self:
        """Each call of a decorated function has its own, since calls may nest."""
        return type(self)()

    def __enter__(self) -> None:
        self._outer = _engine.promotion_rule()
        _engine.set_promotion_rule(promote_operands)

    def __exit__(self, *exception: Any) -> None:
        _engine.set_promotion_rule(self._outer)


def promote_operands(tensor: Tensor, other: Any, needs_float: bool) -> list[Tensor]:
    return promote(tensor, other, at_least=float if needs_float else bool)
