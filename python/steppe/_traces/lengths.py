"""Stand-ins for tensors' lengths, which log what a call finds out about them.

A stand-in is not a subclass of int, because C code could then read its value unnoticed. Any use of
its value is logged, except by the engine's ops, which keep a log of their own.
"""

import math
import operator
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from steppe._engine import traces
from steppe._traces import origins
from steppe._traces.numbers import binary_methods
from steppe._traces.regular_ops import REGULAR_OPS

R = TypeVar("R")


class Finding(NamedTuple):
    """A fact on which the traced code depends: `function(*operands) == outcome`.

    If `function` is None, the code has taken the plain number `outcome`.
    """

    function: Callable[..., Any] | None
    operands: tuple[Any, ...]
    outcome: int


@dataclass
class _Log:
    findings: list[Finding] = field(default_factory=list)
    # A library may keep a length, and go on using it, after the call.
    is_open: bool = True

    def append(self, finding: Finding) -> None:
        if self.is_open:
            self.findings.append(finding)


class Length:
    """A stand-in for a length. `+`, `-` and `*` give stand-ins, and all other uses are logged."""

    __slots__ = ("_log", "_value")

    def __init__(self, value: int, log: _Log) -> None:
        self._value, self._log = value, log

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __getattr__(self, name: str) -> Any:
        # Keras would make a tensor of whatever has an array's method.
        is_keras = str(sys._getframe(1).f_globals.get("__name__")).startswith("keras.")
        if name == "__array__" and not is_keras:
            return lambda dtype=None, copy=None: np.array(_value_of(self), dtype)
        getattr(0, name)  # Raises AttributeError before the value is logged.
        return getattr(_value_of(self), name)

    def __bool__(self) -> bool:
        return bool(_apply(operator.ne, self, 0))

    def __int__(self) -> int:
        for frame, _ in traceback.walk_stack(sys._getframe(1)):
            if origins.origins[frame.f_code.co_filename] is traces.Origin.USER:
                break
            if frame.f_code.co_qualname in origins.shape_checks:
                return self._value
        return int(_value_of(self))

    def __neg__(self) -> Any:
        return _apply(operator.sub, 0, self)

    def __abs__(self) -> Any:
        return -self if _apply(operator.lt, self, 0) else self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return int, (_value_of(self),)

    def __copy__(self, *memo: Any) -> "Length":
        return self

    __deepcopy__ = __pos__ = __copy__


def logged(fn: Callable[[], R], *, even_if_partial: bool = False) -> tuple[R, list[Finding] | None]:
    """Calls `fn`, inside a `traces.Watch`, and returns its result and its findings.

    The findings are None if they may be incomplete: if `fn` has read or printed a tensor that it
    made, has caught an op's error, or has used an op outside `REGULAR_OPS`. With `even_if_partial`,
    the known findings are returned anyway.
    """
    log = _Log()
    first_node = traces.next_node_id()
    traces.show_lengths_by(lambda value: Length(value, log))
    try:
        result, values, signs, ops, has_error = traces.call_with_size_log(fn)
        has_read = traces.newest_node_read() >= first_node or traces.was_refused()
        if not even_if_partial and (has_read or has_error or not ops <= REGULAR_OPS):
            return result, None
        findings = log.findings + [Finding(None, (), value) for value in values]
        return result, findings + [Finding(operator.lt, (x, 0), x < 0) for x in signs]
    finally:
        traces.show_lengths_by(int)
        log.findings, log.is_open = [], False


def _bare(x: Any) -> Any:
    return x._value if type(x) is Length else x


def _value_of(x: Any) -> Any:
    """Unwraps a stand-in, and logs that the trace depends on its exact value."""
    if type(x) is Length:
        x._log.append(Finding(None, (), x._value))
    return _bare(x)


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    log = next(x._log for x in operands if type(x) is Length)
    bare = tuple(map(_bare, operands))
    try:
        outcome = function(*bare)
    except ArithmeticError:
        outcome = None
    if not isinstance(outcome, int):
        return function(*map(_value_of, operands))
    if function not in (operator.add, operator.sub, operator.mul):
        log.append(Finding(function, bare, outcome))
    return Length(outcome, log) if type(outcome) is int else outcome


def _binary(function: Callable[..., Any], is_reflected: bool) -> Callable[..., Any]:
    def method(self: Length, other: Any, *modulus: Any) -> Any:
        operands = (other, self, *modulus) if is_reflected else (self, other, *modulus)
        if type(other) in (Length, bool, int, float) and not modulus:
            return _apply(function, *operands)
        if isinstance(other, int | float | complex | np.generic):
            return function(*map(_value_of, operands))
        return NotImplemented

    return method


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(_value_of, operands))


def _add_methods() -> None:
    methods = binary_methods(lambda _, function, is_reflected: _binary(function, is_reflected))
    function: Any
    for function in (float, complex, str, repr, format, hash, round):
        methods[function.__name__] = _on_value(function)
    for function in (operator.index, operator.invert, math.floor, math.ceil, math.trunc):
        methods[function.__name__] = _on_value(function)
    for name, method in methods.items():
        setattr(Length, f"__{name}__", method)


_add_methods()
traces.set_length_type(Length)
