"""Lengths that vary with the inputs' sizes, and the formulas that give them."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

# The input sizes of one trace, one for each group of axes that vary together.
Point: TypeAlias = tuple[int, ...]

# Sizes up to this one often get a graph of their own, as when an axis of 1 is broadcast.
SMALL = 4
# Bounds on the searches for a quotient's divisor and for its steps. They are estimates, meant to
# lie beyond the strides and block sizes of real models.
_MOST_DIVISORS = 256
_FURTHEST_STEP = 1 << 15


def _method(function: Callable[[int, int], int], is_reflected: bool = False) -> Any:
    return lambda a, b: combined(function, b, a) if is_reflected else combined(function, a, b)


class Size:
    """An integer that differs between the traces. Two are equal if they agree in every trace."""

    __slots__ = ("formula", "values")

    def __init__(self, values: Iterable[int], formula: tuple[Any, ...] | None = None) -> None:
        self.values = tuple(values)
        # (function, a, b), if the Size was computed from other lengths.
        self.formula = formula

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.values == other.values

    def __hash__(self) -> int:
        return hash(self.values)

    __add__ = __radd__ = _method(operator.add)
    __mul__ = __rmul__ = _method(operator.mul)
    __sub__, __rsub__ = _method(operator.sub), _method(operator.sub, True)
    __floordiv__, __rfloordiv__ = _method(operator.floordiv), _method(operator.floordiv, True)


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]


def dim_of(values: Sequence[int], formula: tuple[Any, ...] | None = None) -> Dim:
    return values[0] if values.count(values[0]) == len(values) else Size(values, formula)


def _each(dim: Dim) -> Iterable[int]:
    return dim.values if isinstance(dim, Size) else itertools.repeat(dim)


def combined(function: Callable[[int, int], int], a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return function(a, b)
    return dim_of(list(map(function, _each(a), _each(b))), (function, a, b))


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def least(dim: Dim) -> int:
    return min(dim.values) if isinstance(dim, Size) else dim


def is_static(*dims: Dim) -> bool:
    return not any(isinstance(dim, Size) for dim in dims)


class Formulas:
    """Finds a formula for each Size, from the inputs' sizes and the Sizes explained before it.

    A formula must give the right number in every trace, and there are many more traces than it has
    coefficients.
    """

    def __init__(self, points: Sequence[Point]) -> None:
        self.points = points
        # Maps each explained Size to an equal one with a formula. An input's size maps to its
        # position in a Point.
        self.known: dict[Size, Size | int] = {}
        # The points at which further traces would confirm the rounding of the quotients that were
        # fitted.
        self.to_confirm: set[Point] = set()
        self._failed: set[Size] = set()
        for position, values in enumerate(zip(*points, strict=True)):
            if isinstance(size := dim_of(values), Size):
                self.known.setdefault(size, position)

    def explain(self, dim: Dim) -> bool:
        """Finds a formula for the length, unless it has one. Returns whether it now has one."""
        if isinstance(dim, int) or dim in self.known:
            return True
        if dim.formula is not None and all(map(self.explain, dim.formula[1:])):
            self.known.setdefault(dim, dim)
            return True
        if dim in self._failed:
            return False
        for fitted in self._fits(dim, np.arange(len(self.points))):
            self._ask_to_confirm(fitted)
            return self.explain(fitted)
        self._failed.add(dim)
        return False

    def outliers(self, size: Size) -> set[int]:
        """The indices of a few traces without which the size would have a formula, if any."""
        points = np.array(self.points)
        subsets = [(points > small).all(1) for small in range(1, SMALL + 1)]
        subsets += [column != value for column in points.T for value in np.unique(column)]
        for subset in subsets:
            rows = np.flatnonzero(subset)
            if 2 * len(rows) <= len(points):
                continue
            for fitted in self._fits(size, rows):
                pairs = enumerate(zip(size.values, _each(fitted), strict=False))
                return {i for i, (found, wanted) in pairs if found != wanted}
        return set()

    def _fits(self, size: Size, rows: Any) -> Iterator[Dim]:
        """The formulas that give the size in the traces `rows`, simplest first."""
        wanted = np.array(size.values)[rows]
        if np.ptp(wanted) == 0:
            yield int(wanted[0])
            return
        terms = [(term, np.array(term.values)[rows]) for term in self.known]
        for term, x in terms:
            if line := _line(x, wanted):
                yield term * line[0] + line[1]
        for (a, x), (b, y) in itertools.combinations_with_replacement(terms, 2):
            for function, both in (
                (operator.mul, x * y),
                (operator.add, x + y),
                (operator.sub, x - y),
            ):
                if line := _line(both, wanted):
                    yield combined(function, a, b) * line[0] + line[1]
            for function, both in ((min, np.minimum(x, y)), (max, np.maximum(x, y))):
                if np.array_equal(both, wanted):
                    yield combined(function, a, b)
        for term, x in terms:
            for clamp, bound in ((max, int(wanted.min())), (min, int(wanted.max()))):
                free = wanted != bound
                if line := _line(x[free], wanted[free]):
                    fitted = combined(clamp, term * line[0] + line[1], bound)
                    if isinstance(fitted, Size) and (np.array(fitted.values)[rows] == wanted).all():
                        yield fitted
        # The later terms are the smaller ones, which need smaller divisors and so fewer traces.
        for (term, x), slope in itertools.product(reversed(terms), (0, 1, -1)):
            if quotient := _quotient(x, wanted - slope * x):
                offset, divisor, factor, rest = quotient
                yield (term + offset) // divisor * factor + rest + term * slope

    def _ask_to_confirm(self, fitted: Dim) -> None:
        """Asks for traces on both sides of the first three steps of each quotient in a formula."""
        if isinstance(fitted, int) or fitted.formula is None:
            return
        if fitted.formula[0] is not operator.floordiv:
            for operand in fitted.formula[1:]:
                if operand not in self.known:
                    self._ask_to_confirm(operand)
            return
        if fitted.formula[2] == 2:  # The traces already have enough odd and even sizes.
            return
        base = self.points[0]
        along = np.arange(1, _FURTHEST_STEP)
        for position in range(len(base)):
            sizes = [along if i == position else size for i, size in enumerate(base)]
            values = np.broadcast_to(self._at(fitted, sizes), along.shape)
            steps = along[1:][np.diff(values) != 0]
            for step in steps[steps >= base[position]][:3].tolist():
                self.to_confirm |= {moved(base, position, size) for size in (step - 1, step)}

    def _at(self, dim: Dim, sizes: Sequence[Any]) -> Any:
        """Evaluates a length's formula at input sizes, which may be arrays."""
        if isinstance(dim, int):
            return dim
        found = self.known.get(dim, dim)
        if isinstance(found, int):
            return sizes[found]
        assert found.formula is not None
        function, a, b = found.formula
        function = {min: np.minimum, max: np.maximum}.get(function, function)
        return function(self._at(a, sizes), self._at(b, sizes))


def moved(point: Point, position: int, size: int) -> Point:
    """The point with another size at one position."""
    return (*point[:position], size, *point[position + 1 :])


def _line(x: Any, y: Any) -> tuple[int, int] | None:
    """Integers a and b with y = a x + b, if there are such."""
    if len(x) == 0 or (low := x.argmin()) == (high := x.argmax()):
        return None
    slope = int(y[high] - y[low]) // int(x[high] - x[low])
    offset = int(y[low]) - slope * int(x[low])
    return (slope, offset) if slope and np.array_equal(x * slope + offset, y) else None


def _quotient(x: Any, y: Any) -> tuple[int, int, int, int] | None:
    """Integers c, d, a and b with y = (x + c) // d * a + b, if there are such."""
    low, high = x.argmin(), x.argmax()
    if y[high] == y[low] or len(set(y.tolist())) < 3:
        return None
    factor = int(np.gcd.reduce(y - y[low]) * np.sign(y[high] - y[low]))
    steps = (y - y[low]) // factor
    width, count = int(x[high] - x[low]), int(steps[high])
    first = max(width // (count + 1), 2)
    found = []
    for divisor in range(first, min(width // max(count - 1, 1) + 2, first + _MOST_DIVISORS)):
        gaps = steps * divisor - x
        if offsets := range(int(gaps.max()), int(gaps.min()) + divisor):
            found.append((divisor, offsets))
    if not found:
        return None
    # Several divisors and offsets may fit. Those of a plain floor or ceiling are the likeliest.
    plain = [(c, d) for d, offsets in found for c in offsets if c % d in (0, d - 1)]
    divisor, offsets = found[len(found) // 2]
    offset, divisor = plain[0] if plain else (offsets[len(offsets) // 2], divisor)
    return offset, divisor, factor, int(y[low])
