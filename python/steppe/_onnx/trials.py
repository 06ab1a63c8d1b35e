"""Traces a function at enough sizes to write it for all of them.

One graph must serve every trace. A *special size*, at which the function does something else, as it
may with one row, gets a graph of its own. If there are more than a few of them, the export is
refused.
"""

import functools
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from steppe import _engine
from steppe._engine import Port, Tensor, TraceError, traces
from steppe._onnx.alignment import Mismatch, align
from steppe._onnx.graph import Body, Node, in_order, read
from steppe._onnx.sizes import SMALL, Formulas, Point, moved
from steppe._onnx.translation import translate
from steppe._onnx.values import Value
from steppe._traces import lengths, origins

# The base size is the first of these that the function accepts. 23 leads because a prime equals few
# of a model's own lengths. The rest suit models that need a multiple, or a long input.
_FIRST_SIZES = (23, 24, 96, 6, 256, 224, 4, 1024, 3, 2, 4096, 16384, 48000)
# The sizes at which each axis is traced. They have many different remainders, and can be large
# since tracing computes nothing.
_SIZES = (1, 2, 3, 4, 5, 8, 14, 37, 64, 131, 250, 720, 1031)
# Further sizes, for functions that make no NumPy array that grows with them. They stay under 2^16,
# as the engine records longer loops differently.
_FAR_SIZES = (5003, 60013)
# The limits below are estimates. They give a formula several times as many traces as it has
# coefficients, and keep an export to a few dozen traces for each axis.
_LEAST_TRACES = 10
_MIXED_TRACES = 6
_MOST_AXES_TO_COMBINE = 6
_FURTHEST_SIZE = 1 << 20
_MOST_SPECIAL_SIZES = 4
_MOST_ROUNDS = 24
_COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt)
_DIVISIONS = (operator.floordiv, operator.mod)


@dataclass
class Program:
    """A general graph, and a program for each special size, by its (position, size)."""

    graph: Body[Value]
    formulas: Formulas
    special_sizes: dict[tuple[int, int], "Program"] = field(default_factory=dict)


class Trials:
    """Traces a function on demand, and works out which of its unknown axes vary together."""

    def __init__(self, fn: Callable[[list[Tensor]], list[Tensor]], ports: Sequence[Port]) -> None:
        self._fn, self._ports = fn, ports
        self._axes = [(i, a) for i, p in enumerate(ports) for a, n in enumerate(p.shape) if n < 0]
        self._traces: dict[Point, Body[Node] | Exception] = {}
        # For each size of a Point, the (input, axis) pairs that have it.
        self.groups = [self._axes] if self._axes else []
        self._base = self._first_point()
        if self._axes:
            self._group_axes(self._second_point()[0])

    def program(self, opset: int) -> Program:
        return self._program(self._base, range(len(self._base)), opset)

    def name_of(self, position: int) -> str:
        index, axis = self.groups[position][0]
        return "batch" if (position, axis) == (0, 0) else f"{self._ports[index].name}_dim_{axis}"

    def _specs(self, point: Point) -> list[Any]:
        shapes = [list(port.shape) for port in self._ports]
        for group, size in zip(self.groups, point, strict=True):
            for index, axis in group:
                shapes[index][axis] = size
        return [(shape, port.dtype) for shape, port in zip(shapes, self._ports, strict=True)]

    def _traced(self, specs: list[Any]) -> _engine.TracedGraph:
        """Only the first trace may warn: the user has not asked for the others' sizes."""
        with warnings.catch_warnings(action="ignore" if self._traces else None):
            return _engine.TracedGraph(self._fn, specs)

    def _trace(self, point: Point) -> Body[Node] | Exception:
        """The graph, or the error of a function that does not take these sizes."""
        specs = self._specs(point)
        key = tuple(specs[index][0][axis] for index, axis in self._axes)
        if key not in self._traces:
            try:
                traced = self._traced(specs)
            except TraceError as error:
                error.add_note("An exported function must be traceable: use `where` or `cond`.")
                raise
            except Exception as error:
                self._traces[key] = error
                return error
            if traced.made_variables:
                raise ValueError("export: the function made a variable. Call it once first.")
            self._traces[key] = read(traced)
        return self._traces[key]

    def _takes(self, point: Point) -> bool:
        return min(point, default=1) > 0 and isinstance(self._trace(point), Body)

    def _graphs(self, points: Sequence[Point]) -> list[Body[Node]]:
        return [graph for graph in map(self._trace, points) if isinstance(graph, Body)]

    def _first_point(self) -> Point:
        points = [(size,) * len(self.groups) for size in _FIRST_SIZES]
        for point in filter(self._takes, points):
            return point
        error = self._trace(points[0])
        assert isinstance(error, Exception)
        if self._axes:
            error.add_note(f"export: tried {_FIRST_SIZES} for each None. {_ADVICE}")
        raise error

    def _second_point(self) -> Point:
        (size,) = self._base
        for point in filter(self._takes, [(2 * size,), (size + 1,), (size - 1,), (size // 2,)]):
            # Failing here spares the larger traces, which are slow if Python unrolls a loop.
            try:
                align(self._graphs([self._base, point]))
            except Mismatch as mismatch:
                raise self._refusal(mismatch, [point]) from None
            return point
        raise ValueError(f"export: the function takes no length but {size} for None. {_ADVICE}")

    def _group_axes(self, other: int) -> None:
        """Splits the axes into groups.

        Axes share a size unless the function accepts different ones.
        """
        (size,) = self._base
        rest, groups = list(self._axes), []
        for subset in self._subsets(rest):
            if set(subset) < set(rest):
                self.groups = [subset, [axis for axis in self._axes if axis not in subset]]
                if self._takes((other, size)):
                    groups.append(subset)
                    rest[:] = [axis for axis in rest if axis not in subset]
        self.groups = sorted([*groups, rest], key=lambda group: group[0][::-1])
        self._base = (size,) * len(self.groups)

    def _subsets(self, rest: list[tuple[int, int]]) -> Iterator[list[tuple[int, int]]]:
        """Candidate groups: axes of one index, the fewest first, and then any that are left."""
        for count in range(1, len(self._ports) + 1):
            for number in sorted({axis for _, axis in self._axes}):
                alike = [each for each in self._axes if each[1] == number]
                if count in (1, len(alike)) or len(alike) <= _MOST_AXES_TO_COMBINE:
                    yield from map(list, itertools.combinations(alike, count))
        for count in range(2, len(rest) - 1) if len(rest) <= _MOST_AXES_TO_COMBINE else ():
            yield from map(list, itertools.combinations(rest, count))

    def _points(self, base: Point, free: Sequence[int]) -> list[Point]:
        """The points to trace: each free size varied alone, and then all of them together."""
        points, taken = [base], {}
        is_light = not any(self._has_growing_array(base, position) for position in free)
        far = _FAR_SIZES if is_light else ()
        for position in free:
            size = base[position]
            sizes = [*_SIZES, *far, *self._threshold_sizes(base, position)]
            taken[position] = [n for n in sizes if self._takes(moved(base, position, n))]
            further = [size * factor for factor in (2, 3, 5, 8, 11)]
            further += [size + step for step in (1, -1, 2, -2, 4, -4, 7, 8, -8, 16, 32, 101)]
            for n in [*further, *range(6, 16)]:
                is_wanted = len(taken[position]) < _LEAST_TRACES and n not in taken[position]
                if is_wanted and self._takes(moved(base, position, n)):
                    taken[position].append(n)
            points += [moved(base, position, n) for n in taken[position]]
        if len(free) < 2:
            return points
        reach = _SIZES[-1] if is_light else _SIZES[-1] // 16
        choices = [sorted(n for n in taken[i] if SMALL < n <= reach) or [base[i]] for i in free]
        for equal in (1, choices[0][-1]):
            points.append(tuple(equal if i in free else size for i, size in enumerate(base)))
        for turn in range(2, _MIXED_TRACES + 2):
            point = base
            for i, (position, sizes) in enumerate(zip(free, choices, strict=True)):
                point = moved(point, position, sizes[-(turn + i * (turn - 1)) % len(sizes)])
            points.append(point)
        return points

    def _has_growing_array(self, base: Point, position: int) -> bool:
        graphs = self._graphs([base, *(moved(base, position, n) for n in _SIZES[-2:])])
        arrays = [[x.shape for x in in_order(each.results) if x.op == "array"] for each in graphs]
        return any(each != arrays[0] for each in arrays)

    def _threshold_sizes(self, base: Point, position: int) -> list[int]:
        """Sizes around those at which a comparison or division of a length changes its outcome."""
        size = base[position]
        others = [moved(base, position, n) for n in (size + 240, 2 * size, size - 1, size // 2)]
        other = next(filter(self._takes, others), None)
        roots: set[int] = set()
        for here, there in self._paired_findings(base, other) if other else ():
            if here.function not in (*_COMPARISONS, *_DIVISIONS) or other is None:
                continue
            (a, b), (c, d) = here.operands, there.operands
            for multiple in (1, 2, 3) if here.function in _DIVISIONS else (1,):
                gap, later = a - multiple * b, c - multiple * d
                if gap != later and math.isfinite(gap - later):
                    roots.add(round(size + gap * (other[position] - size) / (gap - later)))
        return [
            n
            for root in sorted(roots)
            if SMALL < root < _FURTHEST_SIZE
            for n in (root - 1, root, root + 1, (2 * root // size + 1) * size)
        ]

    def _paired_findings(self, *points: Point) -> Iterator[tuple[lengths.Finding, ...]]:
        pairs = zip(*map(self._findings, points), strict=False)
        return itertools.takewhile(lambda pair: pair[0].function is pair[1].function, pairs)

    def _findings(self, point: Point) -> list[lengths.Finding]:
        trace = functools.partial(self._traced, self._specs(point))
        try:
            watch = traces.Watch(origins.origins, lambda frame: None)
            logged: Any = watch.run(lambda: lengths.logged(trace, even_if_partial=True))
        except Exception:  # The code takes no stand-in for a length.
            return []
        return [each for each in logged[1] if each.function is not None]

    def _program(self, base: Point, free: Sequence[int], opset: int) -> Program:
        points = dict.fromkeys(self._points(base, free))
        special_sizes: list[tuple[int, int]] = []
        for _ in range(_MOST_ROUNDS):
            usual = [p for p in points if self._takes(p) and not _is_among(p, special_sizes)]
            formulas = Formulas(usual)
            try:
                graph = translate(align(self._graphs(usual)), formulas, self.groups, opset)
            except Mismatch as mismatch:
                odd = [usual[i] for i in sorted(mismatch.odd)]
                found = self._special_sizes_for(odd, base, free)
                special_sizes += found
                if not found or len(special_sizes) > _MOST_SPECIAL_SIZES:
                    raise self._refusal(mismatch, odd) from None
                for position, size in found:
                    near = (size - 1, size + 1, 2 * size)
                    points |= dict.fromkeys(moved(base, position, n) for n in near)
                continue
            to_confirm = {
                p for p in formulas.to_confirm if _varies_only(p, base, free)
            } - points.keys()
            points |= dict.fromkeys(sorted(to_confirm))
            if any(map(self._takes, to_confirm)):
                continue
            program = Program(graph, formulas)
            for position, size in special_sizes:
                others = [each for each in free if each != position]
                own = self._program(moved(base, position, size), others, opset)
                program.special_sizes[position, size] = own
            return program
        raise ValueError(f"export: no formula for the function's lengths holds. {_ADVICE}")

    def _special_sizes_for(
        self, odd: Sequence[Point], base: Point, free: Sequence[int]
    ) -> list[tuple[int, int]]:
        """The special sizes that account for the outliers `odd`. Empty if there are none."""
        found: list[tuple[int, int]] = []
        for point in sorted(odd, key=lambda p: sum(map(operator.ne, p, base))):
            changed = [i for i in free if point[i] != base[i]]
            if _is_among(point, found):
                continue
            if not changed or (len(changed) > 1 and point[changed[0]] > 1):
                return []
            found.append((changed[0], point[changed[0]]))
            # The size is not special if the difference comes from comparing it with another size.
            for other in free if point[changed[0]] > SMALL else ():
                shifted = moved(point, other, 2 * base[other])
                if other != changed[0] and self._aligns([base, shifted]):
                    return []
        return found

    def _aligns(self, points: Sequence[Point]) -> bool:
        try:
            align(self._graphs(points))
        except Mismatch:
            return False
        return True

    def _refusal(self, mismatch: Mismatch, odd: Sequence[Point]) -> ValueError:
        shapes = [[tuple(shape) for shape, _ in self._specs(point)] for point in odd[:1]]
        where = f" at input shapes {shapes[0]}" if shapes else ""
        return ValueError(
            f"export: no one ONNX graph serves all sizes, since {mismatch}{where}. A Python loop "
            f"or branch on a length does that, and so does a NumPy array made from one. {_ADVICE}"
        )


_ADVICE = "Give that axis a length in place of None, for a Keras model in `input_signature`."


def _is_among(point: Point, special_sizes: Sequence[tuple[int, int]]) -> bool:
    return any(point[position] == size for position, size in special_sizes)


def _varies_only(point: Point, base: Point, free: Sequence[int]) -> bool:
    return all(i in free or a == b for i, (a, b) in enumerate(zip(point, base, strict=True)))
