"""Replays code that would otherwise run untraced: a layer's call, or a step that reads a value.

Nobody has asked for these traces, so they are made only for calls that recur, and wherever a user
could tell a replay from the Python code, that runs instead.
"""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from steppe._engine import Tensor, Trace, traces
from steppe._traces.numbers import key_of
from steppe._traces.premises import Premises
from steppe._traces.recording import Recording, Replay, Request
from steppe._traces.strictness import Refusal, strictly

# A probe, and the integer or boolean that it gave.
Reading = tuple[Trace, int]

# A trace with known guards costs about so many runs of the Python code. Each one that replays have
# yet to pay for puts off the next by a call, up to a few.
_COST = 4
_MOST_DEBT = 7 * _COST
# The further calls before another try at the same thing: after a trace that serves few calls, and
# after one that can serve none. They double with each try.
_FIRST_PAUSE, _FIRST_PAUSE_AFTER_FAILURE = 4, 64
_CALLS_THAT_END_A_PAUSE = 16

_MOST_KINDS = 256
# For one kind of call: states of Python's values, and courses of the values that are read.
_MOST_STATES, _MOST_COURSES = 8, 256

# Python takes about 6 us for each node of Keras's layers, in which a core moves over 64 KB. Guards
# and probes may take half of that. These are their costs in such bytes.
_BYTES_A_NODE = 32 << 10
_BYTES_A_GUARD = 256
_FLOPS_A_BYTE = 4


@dataclass(slots=True)
class _Wait:
    """For the calls of one kind that have read the same values so far."""

    calls: int = 0
    pause: int = 0


@dataclass(slots=True)
class _Shortcut:
    recording: Recording
    readings: list[Reading]
    wait: _Wait
    served: int = 0


@dataclass(slots=True)
class _Kind:
    # The newest comes first. The list is replaced, never changed.
    shortcuts: list[_Shortcut] = field(default_factory=list)
    waits: dict[tuple[int, ...], _Wait] = field(default_factory=dict)


class Shortcuts:
    def __init__(self, name: str, *, stands_for_eager_code: bool) -> None:
        """Eager code first runs twice as it is. Any other has failed to be traced already."""
        self._name = name
        self._stands_for_eager_code = stands_for_eager_code
        self._kinds: dict[Hashable, _Kind] = {}
        self._debt = 0
        self._premises: Premises | None = None

    def replay_for(self, request: Request, tensors: list[Tensor]) -> Replay | None:
        """None if the call must run as plain Python."""
        key = (request.kind, *map(key_of, request.numbers)) if request.numbers else request.kind
        if (kind := self._kinds.get(key)) is None:
            if len(self._kinds) >= _MOST_KINDS:
                self._kinds = dict(list(self._kinds.items())[_MOST_KINDS // 2 :])
            kind = self._kinds[key] = _Kind()
        try:
            found = self._find(kind, request, tensors)
        except (IndexError, MemoryError):  # A probe's error is for the code itself to raise.
            return None
        if not isinstance(found, list):
            return found
        if len(kind.waits) > _MOST_COURSES * _COST:
            kind.waits = {}
        wait = kind.waits.setdefault(tuple([value for _, value in found]), _Wait())
        wait.calls += 1
        patience = 2 * self._stands_for_eager_code + max(self._debt // _COST - 1, 0)
        if wait.calls <= patience + wait.pause or _is_debugging():
            return None
        self._debt = min(self._debt + _COST, _MOST_DEBT)
        return self._record(
            kind, _Strict(request, tensors, found, self._stands_for_eager_code), wait
        )

    def _find(self, kind: _Kind, request: Request, tensors: list[Tensor]) -> Replay | list[Reading]:
        """Or the readings that a trace of this call would begin with."""
        values: dict[Trace, int] = {}
        broken: list[Premises] = []
        for shortcut in kind.shortcuts:
            recording, readings = shortcut.recording, shortcut.readings
            if values and any(values.get(probe, value) != value for probe, value in readings):
                continue
            if recording.premises in broken:
                continue
            if isinstance(replay := recording.check(request), str):
                broken.append(recording.premises)
                continue
            for probe, value in readings:
                if probe not in values:
                    values[probe] = traces.read_probe(probe, tensors)
                if values[probe] != value:
                    break
            else:
                self._debt -= self._debt > 0
                shortcut.served += 1
                if shortcut.served == _CALLS_THAT_END_A_PAUSE:
                    shortcut.wait.pause = 0
                return replay
            course = [(probe, values[probe]) for probe, _ in readings if probe in values]
            values = dict(course)
        return list(values.items())

    def _record(self, kind: _Kind, request: "_Strict", wait: _Wait) -> Replay | None:
        pause = 2 * wait.pause
        wait.calls, wait.pause = 0, max(pause, _FIRST_PAUSE_AFTER_FAILURE)
        recording = Recording(request.kind, frozenset(), self._premises)
        try:
            replay = recording.record(request, self._name, repeats_effects=True)
        except (Exception, Refusal):  # If the code is at fault, it will raise that again.
            return None
        if not recording.is_reusable or not _repays(replay, request.readings):
            return replay
        self._premises = recording.premises
        wait.pause = max(pause, _FIRST_PAUSE)
        older = [each for each in kind.shortcuts if not each.recording.premises.is_lost]
        most = _MOST_COURSES if request.readings else _MOST_STATES
        kind.shortcuts = [_Shortcut(recording, request.readings, wait), *older[: most - 1]]
        return replay


class _Strict:
    """A request whose code may read a few values, and do nothing that shows."""

    def __init__(
        self,
        request: Request,
        arguments: list[Tensor],
        known: list[Reading],
        stands_for_eager_code: bool,
    ) -> None:
        self._request, self._arguments = request, arguments
        self._stands_for_eager_code = stands_for_eager_code
        self.readings = known
        self.kind, self.roots, self.numbers = request.kind, request.roots, request.numbers
        self.is_part_of_step, self.companions = request.is_part_of_step, request.companions

    def specs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        return self._request.specs()

    def invoke(self, tensors: list[Tensor], numbers: list[Any]) -> Any:
        with strictly(self._stands_for_eager_code):
            result, self.readings = traces.run_reading(
                lambda: self._request.invoke(tensors, numbers),
                tensors,
                self._arguments,
                self.readings,
            )
        return result

    def adapted(self, trace: Trace) -> Trace:
        return trace


def _repays(replay: Replay, readings: list[Reading]) -> bool:
    """Whether finding that the trace serves a call takes less than the Python code."""
    premises = replay.recording.premises
    cost = sum(premises.array_bytes.values()) + _BYTES_A_GUARD * premises.guard_count
    for probe, _ in readings:
        moved, flops = traces.work_of(probe)
        cost += moved + flops // _FLOPS_A_BYTE
    call_itself = 16
    return cost <= _BYTES_A_NODE * (traces.nodes_of(replay.trace) + call_itself)


def _is_debugging() -> bool:
    """A breakpoint must find values, on every call."""
    tracer = sys.gettrace()
    module = getattr(tracer, "__module__", None) or ""
    return "bdb" in module or "pydevd" in module
