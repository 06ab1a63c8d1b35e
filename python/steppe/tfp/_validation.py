"""The checks of parameters that `validate_args=True` asks for."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tfp._arguments import diagonal_of, floats

_is_suspended = contextvars.ContextVar("is_suspended", default=False)


class Limit(NamedTuple):
    """A condition on a parameter.

    `holds` takes it, and the distribution or bijector that has it.
    """

    wording: str
    holds: Callable[[Tensor, Any], Tensor]


def _is_simplex(x: Tensor, _: Any) -> Tensor:
    slack = 10 * float(np.finfo(x.dtype).eps) * x.shape[-1] ** 0.5
    return xp.logical_and(x >= 0, xp.abs(xp.sum(x, -1, keepdims=True) - 1) <= slack)


POSITIVE = Limit("be positive", lambda x, _: x > 0)
NON_NEGATIVE = Limit("be non-negative", lambda x, _: x >= 0)
NON_ZERO = Limit("be non-zero", lambda x, _: x != 0)
AT_LEAST_ONE = Limit("be at least 1", lambda x, _: x >= 1)
COUNT = Limit("be a non-negative whole number", lambda x, _: (x >= 0) & (x == xp.floor(x)))
PROBABILITY = Limit("be from 0 to 1", lambda x, _: (x >= 0) & (x <= 1))
SIMPLEX = Limit("be non-negative and sum to 1", _is_simplex)
BELOW_HIGH = Limit("be less than `high`", lambda x, owner: x < floats(owner.high, x.dtype))
INVERTIBLE = Limit("have no 0 or NaN on its diagonal", lambda x, _: xp.abs(diagonal_of(x)) > 0)


def validate(owner: Any, limits: Mapping[str, Limit]) -> None:
    """Checks the owner's parameters: at once, or in a trace on every run that gets here."""
    if not limits or not owner.validate_args or _is_suspended.get():
        return
    for name, limit in limits.items():
        if (value := getattr(owner, name)) is not None:
            message = f"{type(owner).__name__}: argument `{name}` must {limit.wording}"
            steppe.assert_all(limit.holds(floats(value), owner), message)


@contextlib.contextmanager
def unvalidated() -> Iterator[None]:
    """Turns the checks off while a model is run only for its shapes: a vague prior may draw 0."""
    token = _is_suspended.set(True)
    try:
        yield
    finally:
        _is_suspended.reset(token)
