"""Checks of values. A traced call or a step of `fit` in which one fails changes no variable."""

from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, _tree
from steppe.tf._checks import with_check
from steppe.tf._conversion import is_tensor, operands
from steppe.tf._conversion import tensor as _tensor
from steppe.tf._missing import module_getattr
from steppe.tf._op import name_ops, op
from steppe.tf.dtypes import as_dtype

__getattr__ = module_getattr(__name__)

_Check = Callable[..., None]


def _text(name: str, message: Any, failure: str) -> str:
    return f"{name}: {message}: {failure}" if message else f"{name}: {failure}"


@op
def check_numerics(tensor: Any, message: str) -> Tensor:
    """Raises if the tensor, or the gradient that flows back through it, holds NaN or infinity."""
    x = _tensor(tensor)
    if not as_dtype(x.dtype).is_floating:
        raise TypeError(f"check_numerics: takes floats, not {x.dtype}")
    steppe.assert_all(
        xp.isfinite(x), _text("check_numerics", message, "the tensor holds NaN or infinity")
    )
    text = _text("check_numerics", message, "the gradient holds NaN or infinity")
    watch = steppe.custom_gradient(lambda x: (x, lambda g: with_check(g, xp.isfinite(g), text)))
    checked: Tensor = watch(x)
    return checked


@op
def assert_all_finite(x: Any, message: str) -> Tensor:
    value = _tensor(x)
    check_numerics(value, message)
    return value


@op
def Assert(condition: Any, data: Any, summarize: Any = None) -> None:
    """A trace's message leaves out the values of the tensors in `data`."""
    holds = _tensor(condition)
    if holds.is_symbolic or not xp.all(holds):
        shown = (_tensor(x) if is_tensor(x) else x for x in _tree.flatten(data)[0])
        steppe.assert_all(
            holds, _text("Assert", " ".join(map(str, shown)), "the condition is false")
        )


def _comparison(name: str, compare: Callable[..., Tensor], symbol: str) -> _Check:
    def check(x: Any, y: Any, message: str | None = None, summarize: Any = None) -> None:
        steppe.assert_all(
            compare(*operands(x, y)), _text(name, message, f"x {symbol} y does not hold")
        )

    return op(check)


def _sign(name: str, compare: Callable[..., Tensor], symbol: str) -> _Check:
    def check(x: Any, message: str | None = None, summarize: Any = None) -> None:
        steppe.assert_all(
            compare(_tensor(x), 0), _text(name, message, f"x {symbol} 0 does not hold")
        )

    return op(check)


assert_equal = _comparison("assert_equal", xp.equal, "==")
assert_greater = _comparison("assert_greater", xp.greater, ">")
assert_greater_equal = _comparison("assert_greater_equal", xp.greater_equal, ">=")
assert_less = _comparison("assert_less", xp.less, "<")
assert_less_equal = _comparison("assert_less_equal", xp.less_equal, "<=")
assert_negative = _sign("assert_negative", xp.less, "<")
assert_non_negative = _sign("assert_non_negative", xp.greater_equal, ">=")
assert_non_positive = _sign("assert_non_positive", xp.less_equal, "<=")
assert_positive = _sign("assert_positive", xp.greater, ">")


@op
def assert_none_equal(x: Any, y: Any, summarize: Any = None, message: str | None = None) -> None:
    text = _text("assert_none_equal", message, "x != y does not hold")
    steppe.assert_all(xp.not_equal(*operands(x, y)), text)


@op
def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: str | None = None,
    summarize: Any = None,
) -> None:
    """Each tolerance is by default ten times the dtype's epsilon."""
    x, y = operands(x, y)
    default = 10 * as_dtype(x.dtype).epsilon
    x, y, rtol, atol = operands(x, y, *(default if t is None else t for t in (rtol, atol)))
    text = _text("assert_near", message, "x and y are not within the tolerance")
    steppe.assert_all(xp.abs(x - y) < atol + rtol * xp.abs(y), text)


@op
def assert_rank(x: Any, rank: Any, message: str | None = None) -> None:
    if (found := _tensor(x).ndim) != int(rank):
        raise ValueError(_text("assert_rank", message, f"the rank is {found}, not {int(rank)}"))


@op
def assert_type(tensor: Any, tf_type: Any, message: str | None = None) -> None:
    if as_dtype(tf_type) != (found := _tensor(tensor).dtype):
        raise TypeError(_text("assert_type", message, f"the dtype is {found}, not {tf_type}"))


@op
def assert_rank_at_least(x: Any, rank: Any, message: str | None = None) -> None:
    if (found := _tensor(x).ndim) < int(rank):
        raise ValueError(_text("assert_rank_at_least", message, f"the rank is only {found}"))


@op
def assert_scalar(tensor: Any, message: str | None = None) -> None:
    assert_rank(tensor, 0, message)


@op
def assert_integer(x: Any, message: str | None = None) -> None:
    if not as_dtype(found := _tensor(x).dtype).is_integer:
        raise TypeError(_text("assert_integer", message, f"the dtype is {found}"))


@op
def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: str | None = None
) -> None:
    """A length is a number, a name that stands for one, or None. `...` may come first."""
    named: dict[Any, int] = {}
    for x, wanted in shapes:
        lengths, found = [] if wanted is None else list(wanted), _tensor(x).shape
        if is_open := wanted is None or lengths[:1] in ([...], ["*"]):
            del lengths[:1]
        found = found or (1,) * len(lengths[:1])
        fits = len(found) == len(lengths) or (is_open and len(found) > len(lengths))
        for length, own in zip(lengths[::-1], found[::-1], strict=False):
            if isinstance(length, str):
                length = None if length == "." else named.setdefault(length, own)
            fits = fits and (length is None or int(length) == own)
        if not fits:
            raise ValueError(_text("assert_shapes", message, f"{found} is no {tuple(wanted)}"))


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """A NaN or an infinity then raises FloatingPointError, which names its op."""
    steppe.config.check_numerics = True


def disable_check_numerics() -> None:
    steppe.config.check_numerics = False


def set_log_device_placement(enabled: bool) -> None:
    """Does nothing: a program runs on one device."""


name_ops(globals())
