"""Sums a density's terms, with the algebra that one would do by hand.

PyMC writes out each element's whole density, with its checks. Here the factors and terms that the
elements share are taken out of the sum, and the checks become one test of the total.
"""

import functools
import math

import numpy as np
from pytensor.graph.basic import Variable

from steppe._engine import Tensor, xp
from steppe.pymc._evaluation import Evaluation, Value, is_traced, kind_of, literal, tensor

# How deep to look into a term. An unrolled recursion gains nothing, and would overflow the stack.
_DEPTH = 12


class Sum:
    def __init__(self, evaluation: Evaluation) -> None:
        self._values = evaluation
        self._terms: list[Value] = []
        self._conditions: list[Tensor] = []
        self._totals: dict[Variable, Value] = {}

    def add(self, term: Variable) -> None:
        self._terms.append(self._total(term, _DEPTH))

    def result(self) -> Tensor:
        total = tensor(_added(self._terms))
        if not self._conditions:
            return total
        return total + xp.where(functools.reduce(xp.logical_and, self._conditions), 0, -math.inf)

    def _total(self, x: Variable, depth: int) -> Value:
        if x not in self._totals:
            value = self._values[x]
            is_open = depth > 0 and is_traced(value) and value.size > 0 and x.dtype == "float64"
            parted = self._from_parts(x, depth - 1) if is_open and x.owner else None
            self._totals[x] = _sum(value) if parted is None else parted
        return self._totals[x]

    def _from_parts(self, x: Variable, depth: int) -> Value | None:
        kind, inputs = kind_of(x), x.owner.inputs
        values = [self._values[each] for each in inputs if kind != "IfElse"]

        def spread(part: Variable) -> Value:
            """The sum of `part` after it is broadcast to the shape of `x`."""
            total, copies = self._total(part, depth), self._size(x) // self._size(part)
            return total if copies == 1 else total * copies

        match kind:
            case "Sum" | "MakeVector":
                return _added([self._total(each, depth) for each in inputs])
            case "DimShuffle" | "Alloc" | "Reshape":
                return spread(inputs[0])
            case "Second":
                return spread(inputs[1])
            case "Add":
                return _added(list(map(spread, inputs)))
            case "Sub":
                return spread(inputs[0]) - spread(inputs[1])
            case "Neg":
                return -spread(inputs[0])
            case "CheckParameterValue" if x.owner.op.can_be_replaced_by_ninf:
                for condition in values[1:]:
                    self._require(condition, True)
                return spread(inputs[0])
            case "Switch" if any(map(_is_impossible, values[1:])):
                taken = _is_impossible(values[2])
                self._require(values[0], taken)
                return spread(inputs[1 if taken else 2])
            case "Mul" | "TrueDiv":
                factor, rest = self._factored(x)
                if len(rest) == 1:
                    return factor * spread(rest[0])
                return factor * _sum(self._product(rest)) if rest else None
            case "Sqr" | "Pow" if all(map(_is_two, values[1:])):
                factor, rest = self._factored(inputs[0])
                return factor * factor * _sum(xp.square(self._product(rest))) if rest else None
        return None

    def _factored(self, x: Variable) -> tuple[Value, list[Variable]]:
        """`x` as a scalar factor and the arrays that it multiplies.

        No arrays if `x` is a scalar.
        """
        if self._size(x) == 1:
            return 1.0, []
        kind = kind_of(x)
        if kind == "TrueDiv" and self._size(x.owner.inputs[1]) == 1:
            factor, rest = self._factored(x.owner.inputs[0])
            return factor / self._scalar(x.owner.inputs[1]), rest
        if kind != "Mul":
            return 1.0, [x]
        scalars = [self._scalar(each) for each in x.owner.inputs if self._size(each) == 1]
        return math.prod(scalars), [each for each in x.owner.inputs if self._size(each) != 1]

    def _scalar(self, x: Variable) -> Tensor:
        return xp.reshape(literal(x, self._values[x], "float64"), ())

    def _product(self, factors: list[Variable]) -> Tensor:
        return functools.reduce(xp.multiply, (tensor(self._values[x], "float64") for x in factors))

    def _size(self, x: Variable) -> int:
        return math.prod(np.shape(self._values[x]))

    def _require(self, condition: Value, truth: bool) -> None:
        if is_traced(condition) or np.any(np.asarray(condition, bool) != truth):
            flags = tensor(condition, "bool")
            self._conditions.append(xp.all(flags) if truth else ~xp.any(flags))


def _sum(value: Value) -> Value:
    return xp.sum(tensor(value, "float64"))


def _added(totals: list[Value]) -> Value:
    return functools.reduce(xp.add, totals)


def _is_impossible(value: Value) -> bool:
    return not is_traced(value) and bool(np.all(value == -math.inf))


def _is_two(value: Value) -> bool:
    return not is_traced(value) and np.array_equal(np.ravel(value), [2])
