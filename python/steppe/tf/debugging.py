"""Checks of values. In a `tf.function` they raise when the call ends, after its assignments."""

from typing import Any

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import op, operands
from steppe.tf._conversion import tensor as _tensor
from steppe.tf._effects import perform
from steppe.tf._missing import module_getattr

__getattr__ = module_getattr(__name__)


def _check(name: str, holds: Tensor, message: str) -> None:
    def verify(all_hold: Tensor) -> None:
        if not all_hold:
            raise ValueError(f"{name}: {message}")

    perform(name, verify, xp.all(holds))


@op
def check_numerics(tensor: Any, message: str) -> Tensor:
    x = _tensor(tensor)
    _check("check_numerics", xp.isfinite(x), f"{message}: the tensor holds NaN or infinity")
    return x


@op
def assert_equal(x: Any, y: Any, message: str | None = None, summarize: Any = None) -> None:
    _check("assert_equal", xp.equal(*operands(x, y)), message or "the tensors differ")
