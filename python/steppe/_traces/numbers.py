"""Python numbers as run-time inputs of a trace.

While a function is traced, a stand-in takes the place of such a number. Arithmetic on stand-ins is
done in Python and recorded, and is done again before each replay. Any other use, such as a
comparison, a hash or formatting, gets the true answer and *fixes* it: the trace is replayed only
for numbers that give the same answer. Only tensor ops see the number as an unknown input.
"""

import contextlib
import functools
import math
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from steppe._engine import Tensor, traces
from steppe._traces import origins

# The numbers reach a trace in two vectors, of floats and of ints, which hold the arguments and all
# results of arithmetic on them. A number that does not fit is fixed.
_CAPACITY = 64
SPECS = [((_CAPACITY,), "float64"), ((_CAPACITY,), "int64")]
_INT64 = range(-(2**63), 2**63)


def key_of(value: Any) -> Hashable:
    """A key for comparing numbers, under which NaN equals itself and -0.0 differs from 0.0."""
    kind: Any = type(value)
    return value.hex() if kind is float else (kind, value)


class _Earlier(int):
    """An operand that refers to an earlier value by its position."""


class Arithmetic:
    """The operations that a function has applied to its numbers.

    Values are numbered by position: first the arguments, then the result of each operation.
    """

    def __init__(self, arguments: Sequence[Any], vectors: Sequence[Tensor]) -> None:
        """`vectors` are the trace's two inputs of `SPECS`. Without them, all numbers are fixed."""
        self._values = list(arguments)
        self._vectors = dict(zip((float, int), vectors, strict=False))
        self._steps: list[tuple[Callable[..., Any], tuple[Any, ...], type]] = []
        # By position, the keys of the fixed values.
        self._fixed: dict[int, Hashable] = {}
        # The positions of the values in each vector.
        self._inputs: dict[type, list[int]] = {float: [], int: []}
        self._stand_ins: list[Number] = []
        # The positions of the ints that ops use, which must lie in `_range`.
        self._bounded: list[int] = []
        self._range = _INT64

    def stand_in(self, position: int) -> Any:
        value = self._values[position]
        kind = type(value)
        fits = kind is float or (kind is int and value in _INT64)
        if not fits or kind not in self._vectors or len(self._inputs[kind]) == _CAPACITY:
            return self.fix(position)
        number = Number(0)
        traces.rebind(number, self._vectors[kind][len(self._inputs[kind])], weak=True)
        _own(number).update(arithmetic=self, position=position, value=value)
        self._inputs[kind].append(position)
        self._stand_ins.append(number)
        return number

    def fix(self, position: int) -> Any:
        self._fixed[position] = key_of(self._values[position])
        return self._values[position]

    def is_fixed(self, position: int) -> bool:
        return position in self._fixed

    def apply(self, op: Callable[..., Any], *operands: Any) -> Any:
        known = tuple(_Earlier(position_of(x)) if type(x) is Number else x for x in operands)
        try:
            result = op(*(self._values[x] if type(x) is _Earlier else x for x in known))
        except Exception:
            for operand in operands:
                _value_of(operand)
            raise
        self._steps.append((op, known, type(result)))
        self._values.append(result)
        number = self.stand_in(len(self._values) - 1)
        if type(number) is Number and any(map(_is_padded, operands)):
            with contextlib.suppress(ArithmeticError):
                _own(number)["padded"] = op(*map(_padded_value_of, operands))
        return number

    def revalue(self, position: int, value: Any) -> None:
        self._values[position] = value

    def finish(self, is_used: Callable[[Tensor], bool], dtypes: set[Any]) -> None:
        """Ends the recording. `dtypes` are the integer types to which the trace casts its ints.

        An eager op raises for an int that its dtype cannot hold. A replay would wrap it instead, so
        the trace must not serve such a value.
        """
        limits = [np.iinfo(dtype) for dtype in (*dtypes, "int64")]
        self._range = range(max(x.min for x in limits), min(x.max for x in limits) + 1)
        used = [position_of(number) for number in self._stand_ins if is_used(number)]
        self._bounded = [position for position in self._inputs[int] if position in used]
        self._vectors, self._stand_ins = {}, []

    def redo(self, arguments: Sequence[Any]) -> list[Any] | None:
        """Repeats the arithmetic. Returns all values, or None if the trace does not serve them."""
        values = list(arguments)
        try:
            for op, operands, kind in self._steps:
                if (key := self._fixed.get(len(values) - 1)) and key != key_of(values[-1]):
                    return None  # The function would have gone another way.
                values.append(op(*[values[x] if type(x) is _Earlier else x for x in operands]))
                if type(values[-1]) is not kind:
                    return None
        except (ArithmeticError, ValueError, TypeError):
            return None
        for position, key in self._fixed.items():
            if key != key_of(values[position]):
                return None
        fit = all(values[i] in self._range for i in self._bounded)
        return values if fit and all(values[i] in _INT64 for i in self._inputs[int]) else None

    def vectors(self, values: Sequence[Any]) -> list[Any]:
        vectors: list[Any] = []
        for spec, positions in zip(SPECS, self._inputs.values(), strict=True):
            vectors.append(np.zeros(*spec) if positions else _zeros(spec))
            for i, position in enumerate(positions):
                vectors[-1][i] = values[position]
        return vectors


@functools.cache
def _zeros(spec: tuple[tuple[int], str]) -> Tensor:
    return Tensor(np.zeros(*spec))


class Number(Tensor):
    """The stand-in for a number.

    steppe's own code sees a weakly typed scalar tensor. All other code sees an int or a float.
    """

    def __getattribute__(self, name: str) -> Any:
        value = _own(self)["value"]
        if name == "__class__":
            return type(value)
        caller = sys._getframe(1).f_globals.get("__name__")
        # Keras would make a tensor of whatever has an array's method.
        is_for_numpy = name.startswith("__array") and not str(caller).startswith("keras.")
        if is_for_numpy or name.startswith("__steppe") or origins.is_own_module(caller):
            return Tensor.__getattribute__(self, name)
        getattr(value, name)  # Raises AttributeError before the value is fixed.
        return getattr(_value_of(self), name)

    def __bool__(self) -> bool:
        return bool(_own(self)["arithmetic"].apply(bool, self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(_value_of(self), dtype)

    __iter__ = __len__ = __getitem__ = __contains__ = None  # type: ignore[assignment]


def _own(number: Number) -> dict[str, Any]:
    return Tensor.__getattribute__(number, "__dict__")  # type: ignore[no-any-return]


def position_of(number: Number) -> int:
    return int(_own(number)["position"])


def _value_of(x: Any) -> Any:
    return _own(x)["arithmetic"].fix(position_of(x)) if type(x) is Number else x


def give_value(number: Number, count: int, padded: int) -> None:
    """Turns an unused stand-in into one for a padded count. See `padding`.

    steppe's own code gets `padded` when it converts the stand-in to an int, as for a shape.
    """
    _own(number).update(value=count, padded=padded)
    _own(number)["arithmetic"].revalue(position_of(number), count)


def _is_padded(x: Any) -> bool:
    return type(x) is Number and "padded" in _own(x)


def _padded_value_of(x: Any) -> Any:
    return _own(x).get("padded", _own(x)["value"]) if type(x) is Number else x


def _as_integer(function: Callable[[Any], int]) -> Callable[[Number], int]:
    def method(self: Number) -> int:
        if _is_padded(self) and origins.is_own_module(sys._getframe(1).f_globals.get("__name__")):
            return function(_padded_value_of(self))
        return function(_value_of(self))

    return method


def _binary(name: str, op: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    def method(self: Number, other: Any, *modulus: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        if type(other) in (Number, bool, int, float) and not modulus:
            return _own(self)["arithmetic"].apply(op, *operands)
        if hasattr(other, "__steppe_tensor__") and hasattr(Tensor, name):
            return getattr(Tensor, name)(self, other)
        return op(*map(_value_of, (*operands, *modulus)))

    return method


def _unary(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: _own(self)["arithmetic"].apply(op, self)


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(_value_of, operands))


def binary_methods(binary: Callable[[str, Any, bool], Any]) -> dict[str, Any]:
    """A number's binary methods, each made by `binary(method name, operator, is_reflected)`."""
    methods = {}
    for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift divmod".split():
        op: Any = {"pow": pow, "divmod": divmod}.get(name) or getattr(operator, f"__{name}__")
        methods[name] = binary(f"__{name}__", op, False)
        methods[f"r{name}"] = binary(f"__r{name}__", op, True)
    for name in "eq ne lt le gt ge".split():
        methods[name] = binary(f"__{name}__", getattr(operator, name), False)
    return methods


def _add_methods() -> None:
    methods = binary_methods(_binary)
    for name in "neg pos abs invert".split():
        methods[name] = _unary(getattr(operator, name))
    for name in "floor ceil trunc".split():
        methods[name] = _unary(getattr(math, name))
    for function in (float, complex, str, repr, format, hash, round):
        methods[function.__name__] = _on_value(function)
    methods["int"], methods["index"] = _as_integer(int), _as_integer(operator.index)
    methods["copy"] = methods["deepcopy"] = lambda self, *memo: self
    for name, method in methods.items():
        setattr(Number, f"__{name}__", method)


_add_methods()
