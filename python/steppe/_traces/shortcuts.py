"""Replays code that would otherwise run untraced: a layer's call, or a step that reads a value.

Nobody has asked for these traces, so they are made only for calls that recur, and wherever a user
could tell a replay from the Python code, that runs instead.
"""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from steppe._engine import Tensor, Trace, traces
from steppe._traces.numbers import key_of
from steppe._traces.premises import Premises
from steppe._traces.recording import Recording, Replay, Request
from steppe._traces.speculation import Reading, Speculation, with_counts

# Gives a call's tensors, which may take a copy.
Arguments = Callable[[], list[Tensor]]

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
    may_pad: bool = True


class Shortcuts:
    def __init__(self, name: str, *, stands_for_eager_code: bool) -> None:
        """Eager code first runs twice as it is. Any other has failed to be traced already."""
        self._name = name
        self._stands_for_eager_code = stands_for_eager_code
        self._kinds: dict[Hashable, _Kind] = {}
        self._debt = 0
        # Whether a trace has made variables. The first that does is no failure.
        self._has_set_up = False
        self._premises: Premises | None = None

    def replay_for(self, request: Request, tensors: Arguments) -> Replay | None:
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
        wait = kind.waits.setdefault(tuple([each.course(each.value) for each in found]), _Wait())
        wait.calls += 1
        patience = 2 * self._stands_for_eager_code + max(self._debt // _COST - 1, 0)
        # Ranks that chose differently would not make the same exchanges.
        if wait.calls <= patience + wait.pause or _is_debugging() or traces.has_ranks():
            return None
        self._debt = min(self._debt + _COST, _MOST_DEBT)
        traced = Speculation(request, tensors(), self._name, self._stands_for_eager_code)
        # Past a padded count, the code may go another way for this one.
        sure = next((i + 1 for i, each in enumerate(found) if each.is_padded), len(found))
        traced.readings, traced.premises = found[:sure], self._premises
        return self._record(kind, traced, wait)

    def _find(self, kind: _Kind, request: Request, tensors: Arguments) -> Replay | list[Reading]:
        """Or the readings that a trace of this call would begin with."""
        values: dict[Trace, int] = {}
        broken: list[Premises] = []
        known: list[Reading] = []
        for shortcut in kind.shortcuts:
            recording, readings = shortcut.recording, shortcut.readings
            if values and not all(_agrees(each, values) for each in readings):
                continue
            if readings:
                if recording.premises in broken or not recording.premises.hold(request.roots):
                    broken.append(recording.premises)
                    continue
                known = _read(readings, tensors, values)
                if not _agrees(readings[len(known) - 1], values):
                    continue
            counts = [each.value for each in known if each.is_padded] if readings else None
            replay = recording.check(request, counts and with_counts(request.numbers, counts))
            if not isinstance(replay, str):
                self._debt -= self._debt > 0
                shortcut.served += 1
                if shortcut.served == _CALLS_THAT_END_A_PAUSE:
                    shortcut.wait.pause = 0
                return replay
        return known

    def _record(self, kind: _Kind, traced: Speculation, wait: _Wait) -> Replay | None:
        pause = 2 * wait.pause
        wait.calls, wait.pause = 0, max(pause, _FIRST_PAUSE_AFTER_FAILURE)
        replay = traced.exact(stops_to_pad=kind.may_pad)
        if replay is None and kind.may_pad and traced.could_pad:
            known = traced.readings
            if (replay := traced.padded()) is None:
                kind.may_pad, traced.readings = False, known
                replay = traced.exact(stops_to_pad=False)
        if replay and replay.recording.made_variables and not self._has_set_up:
            self._has_set_up, wait.pause = True, pause
        if replay and replay.recording.is_reusable and _repays(replay, traced.readings):
            self._premises = replay.recording.premises
            wait.pause = max(pause, _FIRST_PAUSE)
            older = [each for each in kind.shortcuts if not each.recording.premises.is_lost]
            most = _MOST_COURSES if traced.readings else _MOST_STATES
            kind.shortcuts = [
                _Shortcut(replay.recording, traced.readings, wait),
                *older[: most - 1],
            ]
        return replay


def _agrees(reading: Reading, values: dict[Trace, int]) -> bool:
    """As far as this call's values are known."""
    return reading.course(values.get(reading.probe, reading.value)) == reading.course(reading.value)


def _read(readings: list[Reading], tensors: Arguments, values: dict[Trace, int]) -> list[Reading]:
    """This call's own, up to the first that takes another course. It adds them to `values`."""
    own = []
    for reading in readings:
        if reading.probe not in values:
            values[reading.probe] = traces.read_probe(reading.probe, tensors())
        own.append(Reading(reading.probe, values[reading.probe], reading.is_padded))
        if not _agrees(reading, values):
            break
    return own


def _repays(replay: Replay, readings: list[Reading]) -> bool:
    """Whether finding that the trace serves a call takes less than the Python code."""
    premises = replay.recording.premises
    cost = sum(premises.array_bytes.values()) + _BYTES_A_GUARD * premises.guard_count
    for reading in readings:
        moved, flops = traces.work_of(reading.probe)
        cost += moved + flops // _FLOPS_A_BYTE
    call_itself = 16
    return cost <= _BYTES_A_NODE * (traces.nodes_of(replay.trace) + call_itself)


def _is_debugging() -> bool:
    """A breakpoint must find values, on every call."""
    tracer = sys.gettrace()
    module = getattr(tracer, "__module__", None) or ""
    return "bdb" in module or "pydevd" in module
