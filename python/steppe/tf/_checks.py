"""Checks that are attached to a value, and are made only if that value is computed."""

import steppe.numpy as xp
from steppe import Tensor, _engine


def with_check(x: Tensor, holds: Tensor, message: str) -> Tensor:
    """`x`, but computing it raises with `message` unless all of `holds` is true."""
    if not holds.size:
        return x
    failed = xp.astype(xp.logical_not(xp.all(holds)), "int32")
    return _engine.gather(xp.expand_dims(x, 0), failed, 0, f"{message}.")
