"""Lets the float32 products of Keras and steppe.tf work in bfloat16, on request."""

from collections.abc import Callable
from typing import Any

from steppe._engine import Tensor, xp

# Traces have a guard on it, as on any setting in a library's globals.
_in_bfloat16 = False


def set_in_bfloat16(on: bool) -> None:
    global _in_bfloat16
    _in_bfloat16 = on


def product(fn: Callable[..., Tensor], *factors: Any) -> Tensor:
    """`fn(*factors)`, whose result has the same dtype either way."""
    if not _in_bfloat16 or any(getattr(x, "dtype", None) != "float32" for x in factors):
        return fn(*factors)
    return xp.astype(fn(*(xp.astype(x, "bfloat16") for x in factors)), "float32")
