"""Automatic replays of code that would run untraced: a layer's call, or a step that reads a value.

A *shortcut* is one such trace. The user has not asked for it, so it is made only for calls that
recur, and the Python code runs instead wherever the user could tell the difference.
"""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from steppe._engine import Tensor, Trace, traces
from steppe._traces.guard_set import GuardSet
from steppe._traces.numbers import key_of
from steppe._traces.recording import Recording, Replay, Request
from steppe._traces.speculation import Reading, Speculation, with_counts

# Returns a call's tensors. It is called only when needed, since it may copy arrays.
Arguments = Callable[[], list[Tensor]]

# Traces add to a debt as in `cache`, and these numbers are estimates too. Each trace that replays
# have not yet paid for delays the next trace by one call.
_COST = 4
_MOST_DEBT = 7 * _COST
# How many more calls must pass before a call is traced again: after a trace that worked, and after
# one that failed. The pause doubles each time, until a trace has served the last number of calls.
_FIRST_PAUSE, _FIRST_PAUSE_AFTER_FAILURE = 4, 64
_CALLS_THAT_END_A_PAUSE = 16

_MOST_KINDS = 256
# The shortcuts kept for one kind of call: if it reads no tensor's value, so that they differ in
# Python's state, and if it does, so that they differ in the values read.
_MOST_STATES, _MOST_PATHS = 8, 256

# A shortcut must be cheaper to check than its Python code is to run. Costs are counted in bytes of
# memory traffic. Keras's Python takes about 6 us for each node, in which a core moves over 64 KB,
# and guards and probes may take half of that. The other two rates are estimates.
_BYTES_A_NODE = 32 << 10
_BYTES_A_GUARD = 256
_FLOPS_A_BYTE = 4


@dataclass(slots=True)
class _Wait:
    """Counts the untraced calls of one kind that begin by reading the same values."""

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
    # The newest comes first. Readers take no lock, so the list is replaced, not changed.
    shortcuts: list[_Shortcut] = field(default_factory=list)
    waits: dict[tuple[int, ...], _Wait] = field(default_factory=dict)
    may_pad: bool = True


class Shortcuts:
    """The automatic replays of one function or layer."""

    def __init__(self, name: str, *, stands_for_eager_code: bool) -> None:
        """`stands_for_eager_code` is true for plain calls, such as a layer's.

        Those run twice before they are traced. Otherwise the code is a function whose ordinary
        trace has already failed.
        """
        self._name = name
        self._stands_for_eager_code = stands_for_eager_code
        self._kinds: dict[Hashable, _Kind] = {}
        self._debt = 0
        # Whether a trace has made variables. The first such trace does not count as a failure.
        self._has_set_up = False
        self._guard_set: GuardSet | None = None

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
        if len(kind.waits) > _MOST_PATHS * _COST:
            kind.waits = {}
        wait = kind.waits.setdefault(tuple([each.bucket(each.value) for each in found]), _Wait())
        wait.calls += 1
        patience = 2 * self._stands_for_eager_code + max(self._debt // _COST - 1, 0)
        # Ranks that chose differently would not make the same exchanges.
        if wait.calls <= patience + wait.pause or _is_debugging() or traces.has_ranks():
            return None
        self._debt = min(self._debt + _COST, _MOST_DEBT)
        traced = Speculation(request, tensors(), self._name, self._stands_for_eager_code)
        # After a padded count, this call's code may branch differently from the known trace.
        sure = next((i + 1 for i, each in enumerate(found) if each.is_padded), len(found))
        traced.readings, traced.guard_set = found[:sure], self._guard_set
        return self._record(kind, traced, wait)

    def _find(self, kind: _Kind, request: Request, tensors: Arguments) -> Replay | list[Reading]:
        """A replay that serves the call, or else the readings with which its trace would begin."""
        values: dict[Trace, int] = {}
        broken: list[GuardSet] = []
        known: list[Reading] = []
        for shortcut in kind.shortcuts:
            recording, readings = shortcut.recording, shortcut.readings
            if values and not all(_agrees(each, values) for each in readings):
                continue
            if readings:
                if recording.guard_set in broken or not recording.guard_set.hold(request.roots):
                    broken.append(recording.guard_set)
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
            self._guard_set = replay.recording.guard_set
            wait.pause = max(pause, _FIRST_PAUSE)
            older = [each for each in kind.shortcuts if not each.recording.guard_set.is_lost]
            most = _MOST_PATHS if traced.readings else _MOST_STATES
            kind.shortcuts = [
                _Shortcut(replay.recording, traced.readings, wait),
                *older[: most - 1],
            ]
        return replay


def _agrees(reading: Reading, values: dict[Trace, int]) -> bool:
    """False if this call is known to read a value that the reading's trace does not serve."""
    return reading.bucket(values.get(reading.probe, reading.value)) == reading.bucket(reading.value)


def _read(readings: list[Reading], tensors: Arguments, values: dict[Trace, int]) -> list[Reading]:
    """Runs the probes on this call's tensors, up to the first that disagrees with its reading.

    Returns this call's readings, and caches their values in `values`.
    """
    own = []
    for reading in readings:
        if reading.probe not in values:
            values[reading.probe] = traces.read_probe(reading.probe, tensors())
        own.append(Reading(reading.probe, values[reading.probe], reading.is_padded))
        if not _agrees(reading, values):
            break
    return own


def _repays(replay: Replay, readings: list[Reading]) -> bool:
    """Whether checking the guards and probes costs less than running the Python code."""
    guard_set = replay.recording.guard_set
    cost = sum(guard_set.array_bytes.values()) + _BYTES_A_GUARD * guard_set.guard_count
    for reading in readings:
        moved, flops = traces.work_of(reading.probe)
        cost += moved + flops // _FLOPS_A_BYTE
    call_itself = 16  # An estimate of a call's fixed cost, in nodes.
    return cost <= _BYTES_A_NODE * (traces.nodes_of(replay.trace) + call_itself)


def _is_debugging() -> bool:
    """Under a debugger the code must run, so that breakpoints are hit and see values."""
    tracer = sys.gettrace()
    module = getattr(tracer, "__module__", None) or ""
    return "bdb" in module or "pydevd" in module
