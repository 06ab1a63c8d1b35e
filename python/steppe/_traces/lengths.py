"""Stands in for tensors' lengths, and logs what Python's code finds out about them."""

import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from steppe._engine import traces
from steppe._traces import origins

R = TypeVar("R")


class Finding(NamedTuple):
    """That `function(*operands) == outcome`. Without a function, the code has the bare number."""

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


class Length(int):
    """Sums and products of it are lengths again. All else that gives a whole number is logged."""

    log: _Log

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        # `len` and NumPy come here too. The libraries keep what it gives to themselves.
        return self._given_away(_is_librarys(sys._getframe(1).f_code))

    def __hash__(self) -> int:
        return hash(self._given_away(_is_librarys(sys._getframe(1).f_code)))

    def __repr__(self) -> str:
        return repr(self._given_away(_is_librarys(sys._getframe(1).f_code)))

    def __format__(self, spec: str) -> str:
        return format(self._given_away(_is_librarys(sys._getframe(1).f_code)), spec)

    def __neg__(self) -> int:
        return 0 - self

    def __abs__(self) -> int:
        return -self if self < 0 else self

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __reduce__(self) -> Any:
        return int, (self._given_away(is_hidden=False),)

    def __deepcopy__(self, memo: Any) -> "Length":
        return self

    def _given_away(self, is_hidden: bool) -> int:
        value: int = _bare(self)
        if not is_hidden:
            self.log.append(Finding(None, (), value))
        return value


def logged(fn: Callable[[], R]) -> tuple[R, list[Finding] | None]:
    """Calls `fn` in a watched call, and tells what it has found out about any tensor's lengths.

    That is unknown if it has read a tensor of its own making, such as a shape.
    """
    log = _Log()
    first_node = traces.next_node_id()
    traces.show_lengths_by(lambda value: _length(value, log))
    try:
        return fn(), log.findings if traces.newest_node_read() < first_node else None
    finally:
        traces.show_lengths_by(int)
        log.findings, log.is_open = [], False


def for_user(length: int) -> int:
    """A plain int, for a library that hands it on."""
    return length._given_away(is_hidden=False) if type(length) is Length else length


def _is_librarys(code: Any) -> bool:
    return origins.origins[code.co_filename] is not traces.Origin.USER


def _bare(value: Any) -> Any:
    return int.__add__(value, 0) if type(value) is Length else value


def _length(value: int, log: _Log) -> Length:
    length = Length(value)
    length.log = log
    return length


def _method(function: Callable[..., Any], is_reflected: bool) -> Callable[..., Any]:
    is_exact = function in (operator.add, operator.sub, operator.mul)

    def method(self: Length, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        operands = (_bare(other), _bare(self)) if is_reflected else (_bare(self), _bare(other))
        outcome = function(*operands)
        if isinstance(outcome, int) and not is_exact:
            self.log.append(Finding(function, operands, outcome))
        return _length(outcome, self.log) if type(outcome) is int else outcome

    return method


for _name in "eq ne lt le gt ge".split():
    setattr(Length, f"__{_name}__", _method(getattr(operator, _name), is_reflected=False))
for _name in "add sub mul floordiv mod pow and or xor lshift rshift".split():
    _function = getattr(operator, f"__{_name}__") if _name != "pow" else pow
    setattr(Length, f"__{_name}__", _method(_function, is_reflected=False))
    setattr(Length, f"__r{_name}__", _method(_function, is_reflected=True))
traces.set_length_type(Length)
