"""Serves calls of new sizes without running Python, once a function has been traced at a few.

The function is traced at trial sizes that reach well beyond those seen. If formulas in the sizes
explain every difference between the trial traces, one `SizedTrace` serves the range between them,
wherever the code's findings about lengths still hold.

A *length* is that of one axis. A *size* is an independent variable, which several lengths may
follow, such as a batch's sequence length. A *family* is the calls that differ only in lengths.
"""

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from steppe import _engine, _tree
from steppe._engine import Tensor, traces, xp
from steppe._traces import lengths
from steppe._traces.lengths import Finding
from steppe._traces.recording import CacheRequest, Recording, Replay, Request

# `fit` has two batch sizes, and should not pay for trials. Each further try waits twice as long.
_TRACES_BEFORE_FIRST_TRY = 3
# Ops take other forms at the very smallest sizes.
_LEAST_SIZE = 8
# The trials go this factor below and above the sizes seen so far.
_REACH = 2
# Each further size doubles the trials.
_MOST_SIZES = 3
# These three only bound memory.
_MOST_CALLS_KEPT = 16
_MOST_RANGES = 4
_MOST_FAMILIES = 16

# The lengths of all of a call's tensors, in order.
Lengths = tuple[int, ...]


class _Trial:
    """A call like another, with other lengths."""

    def __init__(self, request: Request, given: Lengths) -> None:
        self._request, self._lengths = request, given
        self.findings: list[Finding] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._request, name)

    def specs(self) -> list[tuple[tuple[int, ...], Any]]:
        rest = iter(self._lengths)
        return [(tuple(next(rest) for _ in shape), dtype) for shape, dtype in self._request.specs()]

    def invoke(self, tensors: list[Tensor], numbers: list[Any]) -> Any:
        result, self.findings = lengths.logged(lambda: self._request.invoke(tensors, numbers))
        return result


class _Range:
    """Calls whose lengths follow from a few sizes, each between two bounds."""

    def __init__(self, calls: Sequence[Lengths], model: Recording) -> None:
        self.model = model
        # For each length: the index of the size that it follows or None, and a constant offset.
        self._rules: list[tuple[int | None, int]] = []
        # For each size: its position among the lengths.
        self._positions: list[int] = []
        self._bounds: list[tuple[int, int]] = []
        known: dict[tuple[int, ...], int] = {}
        for position, series in enumerate(zip(*calls, strict=True)):
            changes = tuple(length - series[0] for length in series)
            if not any(changes):
                self._rules.append((None, series[0]))
                continue
            if (size := known.setdefault(changes, len(known))) == len(self._positions):
                self._positions.append(position)
                self._bounds.append((min(series) // _REACH | 1, max(series) * _REACH))
            self._rules.append((size, series[0] - calls[0][self._positions[size]]))
        # A function, and the positions of its operands and its outcome among the formulas' values.
        self._guards: list[tuple[Callable[..., Any], list[int | float], int]] = []
        # The positions of the formulas' values that vary with the sizes.
        self._varying: list[int] = []

    def generalise(self, request: Request, traced: Replay, name: str) -> bool:
        """Runs the trials, and returns whether one `SizedTrace` explains them all.

        `traced` is the request's own trace, made without stand-ins. Fitting it too shows that the
        stand-ins changed nothing.
        """
        if len(self._bounds) > _MOST_SIZES or traced.recording.inspects:
            return False
        trial_sizes = self._trial_sizes()
        trials: list[Any] = [_Trial(request, self._lengths_at(sizes)) for sizes in trial_sizes]
        replays = []
        for trial in trials:
            try:
                replay = Recording(None, frozenset(), self.model.guard_set).record(
                    trial, name, True
                )
            except Exception:  # The function has no meaning at these sizes.
                return False
            replay.abandon(keeps_set_up=False)
            is_plain = trial.findings is not None and _is_plain(replay.recording)
            if not is_plain or not _fills_alike(replay, traced):
                return False
            replays.append(replay)
        sized = traces.SizedTrace.fit(
            [each.trace for each in (*replays, traced)],
            [*trial_sizes, self._sizes_in(_lengths_of(request))],
        )
        # The caller of a function may take its gradient.
        if sized is None or (request.is_part_of_step and not sized.is_differentiable):
            return False
        if not self._add_guards(sized, [trial.findings for trial in trials]):
            return False
        columns = zip(*map(sized.values, trial_sizes), strict=True)
        self._varying = [i for i, column in enumerate(columns) if len(set(column)) > 1]
        self.model.guard_set.traces[self] = sized
        return True

    def trace_at(self, given: Lengths) -> _engine.Trace | None:
        sizes, sized = self._sizes_in(given), self.model.guard_set.traces.get(self)
        pairs = zip(sizes, self._bounds, strict=True)
        is_within = all(low <= size <= high for size, (low, high) in pairs)
        if sized is None or not is_within or self._lengths_at(sizes) != given:
            return None
        values = sized.values(sizes)
        # Ops give -1, 0 and 1 special meanings: an inferred, an empty and a broadcast axis.
        if any(-1 <= values[position] <= 1 for position in self._varying):
            return None
        for function, operands, outcome in self._guards:
            try:
                found = function(*(values[x] if type(x) is int else x for x in operands))
            except (ArithmeticError, ValueError):
                return None
            if found != values[outcome]:
                return None
        trace: _engine.Trace = sized.at(sizes)
        return trace

    def _sizes_in(self, given: Lengths) -> list[int]:
        return [given[position] for position in self._positions]

    def _lengths_at(self, sizes: Sequence[int]) -> Lengths:
        return tuple(more + (0 if size is None else sizes[size]) for size, more in self._rules)

    def _trial_sizes(self) -> list[list[int]]:
        """The corners of the range, and one or two points inside it.

        The first two differ in every size, and in its parity. A comparison of sums and products of
        the sizes that has one outcome at all corners is taken to have it inside too.
        """

        def inside(share: float) -> list[int]:
            # Golden-ratio offsets keep the sizes off the diagonal.
            shares = (share + 0.15 * (i * 0.618 % 1) for i in range(len(self._bounds)))
            pairs = zip(self._bounds, shares, strict=True)
            return [round(low * (high / low) ** part) for (low, high), part in pairs]

        least, *others, most = map(list, itertools.product(*self._bounds))
        return [least, most, *(others or [inside(0.7)]), inside(0.3)]

    def _add_guards(self, sized: traces.SizedTrace, logs: list[list[Finding]]) -> bool:
        """Turns the findings that vary between trials into guards. False if one has no formula."""
        if any(len(log) != len(logs[0]) for log in logs):
            return False
        for alike in set(zip(*logs, strict=True)):
            if len(set(alike)) == 1:
                continue
            functions, operands, outcomes = zip(*alike, strict=True)
            if len(set(functions)) > 1 or functions[0] is None:
                return False
            columns = [*zip(*operands, strict=True), outcomes]
            *positions, outcome = found = [_fit(sized, column) for column in columns]
            if None in found:
                return False
            self._guards.append((functions[0], positions, outcome))
        return True


@dataclasses.dataclass
class _Family:
    calls: list[Lengths] = dataclasses.field(default_factory=list)
    traces_to_wait: int = _TRACES_BEFORE_FIRST_TRY
    tries: int = 0
    # The newest comes first. Readers take no lock, so the list is replaced, not changed.
    ranges: list[_Range] = dataclasses.field(default_factory=list)


class Sizes:
    """What a function's traces have shown about its other sizes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._families: dict[Hashable, _Family] = {}

    def replay_for(self, request: CacheRequest) -> Replay | None:
        """A replay with a new recording of the request's kind, if a known range covers the call."""
        family = self._families.get(_family_of(request))
        for each in family.ranges if family else ():
            if isinstance(replay := each.model.check(request), str):
                continue
            if (trace := each.trace_at(_lengths_of(request))) is not None:
                recording = each.model.with_trace(request.kind, trace)
                return dataclasses.replace(replay, recording=recording, trace=trace)
        return None

    def learn_from(self, request: CacheRequest, traced: Replay) -> None:
        """Notes a call that has just been traced, and tries a range once there are enough."""
        if request.family is None or not _is_plain(traced.recording):
            return
        key, given = _family_of(request), _lengths_of(request)
        if key not in self._families and len(self._families) >= _MOST_FAMILIES:
            self._families = {}
        family = self._families.setdefault(key, _Family())
        if given in family.calls:
            return
        family.calls = [*family.calls[1 - _MOST_CALLS_KEPT :], given]
        family.traces_to_wait -= 1
        calls = [call for call in family.calls if _differ_only_in_sizes(call, given)]
        if family.traces_to_wait > 0 or len(calls) < _TRACES_BEFORE_FIRST_TRY:
            return
        family.tries += 1
        family.traces_to_wait = _TRACES_BEFORE_FIRST_TRY << family.tries
        if (new := _Range(calls, traced.recording)).generalise(request, traced, self._name):
            family.ranges = [new, *family.ranges[: _MOST_RANGES - 1]]


def _family_of(request: CacheRequest) -> Hashable:
    return request.family, *[(len(shape), dtype) for shape, dtype in request.specs()]


def _lengths_of(request: Request) -> Lengths:
    return tuple(length for shape, _ in request.specs() for length in shape)


def _differ_only_in_sizes(first: Lengths, second: Lengths) -> bool:
    return all(a == b or min(a, b) >= _LEAST_SIZE for a, b in zip(first, second, strict=True))


def _is_plain(recording: Recording) -> bool:
    return recording.is_reusable and not recording.run_time and not recording.has_output


def _fills_alike(first: Replay, second: Replay) -> bool:
    """Whether two replays return and store the same Python values, which then hold no length."""
    outputs = [xp.asarray(i) for i in range(len(first.trace.results))]
    if len(outputs) != len(second.trace.results):
        return False
    (ours, structure), (theirs, other) = (_tree.flatten(x.filled(outputs)) for x in (first, second))
    return bool(structure == other) and all(map(_is_same_leaf, ours, theirs))


def _is_same_leaf(first: Any, second: Any) -> bool:
    if isinstance(first, int | float | str):
        return type(first) is type(second) and first == second
    return first is second or (isinstance(first, Tensor) and first.item() == second.item())


def _fit(sized: traces.SizedTrace, series: Sequence[Any]) -> Any:
    """The position of a formula that fits `series`, or its constant float, or None."""
    if all(isinstance(x, int) and abs(x) < 1 << 62 for x in series):
        return sized.fit_number([int(x) for x in series])
    return series[0] if type(series[0]) is float and len(set(series)) == 1 else None
