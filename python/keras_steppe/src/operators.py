"""Gives the operators of tensors Keras's dtype rules while Keras code runs.

By NumPy's rules a float32 tensor times `np.sqrt(2)`, or times an int32 tensor, is float64, which
code written for any other backend does not expect.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from keras_steppe.src.conversion import promote
from steppe import Tensor, _engine


@contextlib.contextmanager
def keras_promotion() -> Iterator[None]:
    """Holds for this thread. The functions of `steppe.numpy` keep NumPy's rules."""
    outer = _engine.promotion_rule()
    _engine.set_promotion_rule(promote_operands)
    try:
        yield
    finally:
        _engine.set_promotion_rule(outer)


def promote_operands(tensor: Tensor, other: Any, needs_float: bool) -> list[Tensor]:
    return promote(tensor, other, at_least=float if needs_float else bool)
