"""Keeps a function's traces, and decides for each call whether to replay, trace or do neither."""

import contextlib
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from steppe import _locks
from steppe._engine import Tensor, TraceError, profiler
from steppe._sources import at_users_line
from steppe._traces.numbers import key_of
from steppe._traces.recording import Explicable, Recording, Replay
from steppe._traces.shortcuts import Shortcuts
from steppe._traces.sizes import Sizes
from steppe._untraced import Reporter, SetUpNeeded

# A trace costs about as much as replaying it so many times saves.
_COST = 4
# One whose Python code has effects counts for more, as only setting up can explain those.
_COST_WITH_EFFECT = 3 * _COST
# Once traces have cost this much more than they have saved, the function runs untraced.
_PATIENCE = 8 * _COST
# The calls that then run untraced before the next try. It doubles with each try that fails.
_FIRST_PAUSE = 16
_LONGEST_PAUSE = 1024

# Of the arrays as they once were, the traces of one kind of call keep copies of this much.
_MOST_OLD_ARRAY_BYTES = 16 << 20

# Each one takes a trace, to find whether it can be an input.
_MOST_NUMBERS_TRIED = 8
_KEEP_IN_VARIABLE = "Keep what changes in a variable, or pass it as an argument."

# Guards every cache's tables. It is never held while tracing.
_lock = _locks.fork_safe_lock()


class EndlessVariables(TraceError, ValueError):
    """Running untraced would hide this mistake."""


class ChangesArguments(TraceError):
    """The function changes a list or a dict that it is given, of which a trace has a copy."""


@dataclass
class _History:
    """What is known about the calls of one kind."""

    first_numbers: list[Hashable]
    # A new object may get the address, and so the kind, of one that has died.
    anchors: list[weakref.ref[Any]]
    # The one used last comes first. The list is replaced, never changed.
    recordings: list[Recording] = field(default_factory=list)
    # Positions among the numbers: those that are inputs, and those that cannot be.
    run_time: frozenset[int] = frozenset()
    specialised: frozenset[int] = frozenset()
    # The last recording, if it made variables.
    maker: Recording | None = None
    debt: int = 0
    pause: int = 0
    next_pause: int = _FIRST_PAUSE
    # Whether the function needs a tensor's value, and whether it has had its one call to set up.
    needs_values: bool = False
    is_set_up: bool = False
    has_run_untraced: bool = False


class TraceCache:
    def __init__(
        self, name: str, max_traces: int, reporter: Reporter, *, repeats_effects: bool
    ) -> None:
        """Without `repeats_effects`, those that change no result happen only while tracing."""
        self.name = name
        self._reporter = reporter
        self._max_traces = max_traces
        self._repeats_effects = repeats_effects
        # Both are in order of last use.
        self._histories: OrderedDict[Hashable, _History] = OrderedDict()
        self._recordings: OrderedDict[Recording, _History] = OrderedDict()
        self._latest: Recording | None = None
        self._changes_arguments = False
        self._sizes = Sizes(name)
        self._shortcuts = Shortcuts(name, stands_for_eager_code=False)
        # The kind and the numbers of the last call that was traced.
        self._last: tuple[Hashable, list[Any]] = None, []

    def replay_for(self, request: Explicable) -> Replay | None:
        """None if the call must run as plain Python."""
        if not isinstance(found := self._find(request), str):
            return found
        history = self._history_of(request)
        if history.needs_values or self._changes_arguments:
            return None
        if history.pause > 0:
            history.pause -= 1
            return None
        if replay := self._sizes.replay_for(request):
            self._remember(replay.recording, history)
            return replay
        # An abandoned trace has changed nothing, so the call can start again.
        try:
            replay = self._record(request, history, found)
            self._sizes.learn_from(request, replay)
            return replay
        except EndlessVariables:
            raise
        except ChangesArguments:
            self._changes_arguments = True
            self._reporter.has_effect(self.name, "changes a list or a dict among its arguments")
        except TraceError as error:
            history.needs_values = history.is_set_up or not isinstance(error, SetUpNeeded)
            history.is_set_up = True
            if history.needs_values:
                self._reporter.needs_value(self.name, error)
        return None

    def shortcut_for(
        self, request: Explicable, tensors: list[Tensor], *, will_recur: bool = False
    ) -> Replay | None:
        """After `replay_for` has given none: a trace for the values that this call reads."""
        history = self._histories.get(request.kind)
        if history is None or not history.needs_values:
            return None
        if not (history.has_run_untraced or will_recur):
            history.has_run_untraced = True
            return None
        return self._shortcuts.replay_for(request, lambda: tensors)

    def traced(self, request: Explicable) -> Replay:
        """Traces however often that takes, and raises TraceError if it cannot."""
        if not isinstance(found := self._find(request), str):
            return found
        return self._record(request, self._history_of(request), found)

    def peak_bytes(self, request: Explicable) -> int:
        """Of a call that is not made. What it would set up is left to the first real one."""
        replay = self.traced(request)
        replay.abandon(keeps_set_up=False)
        self._history_of(request).maker = None
        return replay.trace.peak_bytes()

    def _find(self, request: Explicable) -> Replay | str:
        """Or the name of a value that has changed, if one is known."""
        history = self._histories.get(request.kind)
        if history is None:
            return ""
        changed = ""
        for recording in history.recordings:
            if not isinstance(found := recording.check(request), str):
                if history.debt or recording is not self._latest:
                    self.note_replays(recording, 1)
                return found
            changed = changed or found
        return changed

    def note_replays(self, recording: Recording, count: int) -> None:
        """Finding a trace counts as one. A caller that runs it more often says so."""
        with _lock, contextlib.suppress(KeyError):  # Another thread may have dropped it.
            history = self._recordings[recording]
            self._latest = recording
            self._recordings.move_to_end(recording)
            self._histories.move_to_end(recording.kind)
            history.debt = max(history.debt - count, 0)
            if history.debt <= _PATIENCE - _COST:
                history.pause, history.next_pause = 0, _FIRST_PAUSE
            history.maker = None
            if history.recordings[0] is not recording:
                others = [each for each in history.recordings if each is not recording]
                history.recordings = [recording, *others]

    def _history_of(self, request: Explicable) -> _History:
        known = self._histories.get(request.kind)
        if known is not None and all(anchor() is not None for anchor in known.anchors):
            return known
        anchors = [weakref.ref(x) for x in request.roots[1:] if _counts_by_identity(x)]
        history = _History([key_of(x) for x in request.numbers], anchors)
        with _lock:
            dropped = [self._histories.pop(request.kind, None)]
            self._histories[request.kind] = history
            if len(self._histories) > self._max_traces:
                dropped.append(self._histories.popitem(last=False)[1])
            for recording in (each for old in dropped if old for each in old.recordings):
                self._recordings.pop(recording, None)
        return history

    def _record(self, request: Explicable, history: _History, changed: str) -> Replay:
        if profiler.is_profiling():
            self._note_trace(request, history, changed)
        self._last = request.kind, request.numbers
        made_before = history.maker is not None and history.maker.premises.hold(request.roots)
        replay = self._most_general_trace(request, history)
        try:
            self._account_for(replay.recording, history, changed, made_before)
        except BaseException:  # Such as a warning that is an error, or Ctrl-C.
            replay.abandon()
            raise
        return replay

    def _account_for(
        self, recording: Recording, history: _History, changed: str, made_before: bool
    ) -> None:
        if recording.made_variables and made_before:
            raise EndlessVariables(
                f"{self._reporter.title} `{self.name}` makes new variables on every call: make "
                "them outside it, or on its first call only"
            )
        history.maker = recording if recording.made_variables else None
        cost = _COST_WITH_EFFECT if recording.flaw and not recording.made_variables else _COST
        history.debt = min(history.debt + cost, _PATIENCE)
        if recording.is_reusable:
            self._remember(recording, history)
        if history.debt == _PATIENCE:
            history.pause = history.next_pause
            history.next_pause = min(2 * history.pause, _LONGEST_PAUSE)
            self._note_pause(recording, changed)

    def _most_general_trace(self, request: Explicable, history: _History) -> Replay:
        """Makes run-time inputs of as many of the numbers that change as the function allows."""
        pairs = enumerate(zip(request.numbers, history.first_numbers, strict=True))
        changed = {i for i, (number, first) in pairs if key_of(number) != first}
        wanted = (history.run_time | changed) - history.specialised

        known = self._latest.premises if self._latest else None

        def record(run_time: frozenset[int]) -> Replay:
            return Recording(request.kind, run_time, known).record(
                request, self.name, self._repeats_effects
            )

        def attempt(run_time: frozenset[int]) -> Replay | None:
            try:
                return record(run_time)
            except Exception:
                return None

        if wanted and (replay := attempt(wanted)):
            history.run_time = wanted
            return replay
        possible: frozenset[int] = frozenset()
        for position in sorted(wanted) if 1 < len(wanted) <= _MOST_NUMBERS_TRIED else ():
            if (more := possible | {position}) != wanted and (replay := attempt(more)):
                replay.abandon()
                possible = more
        # What this one raises is the function's own error.
        replay = record(possible)
        history.run_time, history.specialised = possible, history.specialised | (wanted - possible)
        return replay

    def _remember(self, recording: Recording, history: _History) -> None:
        with _lock:
            history.recordings = [recording, *history.recordings]
            self._recordings[recording] = history
            self._latest = recording
            dropped = [each for each in self._recordings if each.premises.is_lost]
            dropped += [each for each in _with_old_arrays(history) if each not in dropped]
            if not dropped and len(self._recordings) > self._max_traces:
                dropped = [next(iter(self._recordings))]
            for old in dropped:
                owner = self._recordings.pop(old)
                owner.recordings = [each for each in owner.recordings if each is not old]

    def _note_trace(self, request: Explicable, history: _History, changed: str) -> None:
        if history.maker is not None:
            return
        if changed:
            cause, remedy = f"`{changed}` changes", _KEEP_IN_VARIABLE
        else:
            cause, remedy = request.explain(*self._last)
        profiler.note(profiler.Note.RETRACED, self.name, cause + at_users_line(), remedy)

    def _note_pause(self, recording: Recording, changed: str) -> None:
        if recording.flaw:
            self._reporter.has_effect(self.name, recording.flaw)
        else:
            cause = f"`{changed}` keeps changing" if changed else "what it reads keeps changing"
            profiler.note(profiler.Note.UNTRACED, self.name, cause, _KEEP_IN_VARIABLE)


def _with_old_arrays(history: _History) -> Iterator[Recording]:
    """The recordings that hold too much of arrays that the latest one does not."""
    kept = set(history.recordings[0].premises.array_bytes)
    room = _MOST_OLD_ARRAY_BYTES
    for recording in history.recordings:
        arrays = recording.premises.array_bytes
        size = sum(arrays[digest] for digest in arrays.keys() - kept)
        if size > room:
            yield recording
        else:
            room -= size
            kept.update(arrays)


def _counts_by_identity(value: Any) -> bool:
    kind: Any = type(value)
    return bool(kind.__weakrefoffset__) and (kind.__eq__ is object.__eq__ or not kind.__hash__)
