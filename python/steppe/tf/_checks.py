"""Checks that go with a value, and are made only if that is needed."""

import steppe.numpy as xp
from steppe import Tensor, _engine


def provided(x: Tensor, holds: Tensor, message: str) -> Tensor:
    """`x`, which cannot be read or assigned unless all of `holds` is true."""
    if not holds.size:
        return x
    failed = xp.astype(xp.logical_not(xp.all(holds)), "int32")
    return _engine.gather(xp.expand_dims(x, 0), failed, 0, f"{message}.")
