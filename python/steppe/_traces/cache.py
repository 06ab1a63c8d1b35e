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
from steppe._traces.recording import CacheRequest, Recording, Replay
from steppe._traces.shortcuts import Shortcuts
from steppe._traces.sizes import Sizes
from steppe._untraced import Reporter, SetUpNeeded

# Tracing is paid for by replays. Each trace adds to a debt, counted in calls, and each replay takes
# one off. The numbers are estimates: a trace runs the Python code under a profiler hook and then
# builds guards, which takes a few times as long as a plain call.
_COST = 4
# A trace with side effects is never replayed. Effects in the first two calls may be set-up work, so
# this cost reaches the limit at the third.
_COST_WITH_EFFECT = 3 * _COST
# At this debt, the function pauses tracing and runs untraced.
_MOST_DEBT = 8 * _COST
# The length of that pause, in calls. It doubles each time that the limit is reached again.
_FIRST_PAUSE = 16
_LONGEST_PAUSE = 1024

# A trace holds a copy of each NumPy array that it read. For one kind of call, this bounds the
# copies of contents that the newest trace does not use.
_MOST_OLD_ARRAY_BYTES = 16 << 20

# Finding out whether a number can be a run-time input takes one trace for each number.
_MOST_NUMBERS_TRIED = 8
_KEEP_IN_VARIABLE = "Keep what changes in a variable, or pass it as an argument."

# Guards every cache's tables. It is never held while tracing.
_lock = _locks.fork_safe_lock()


class EndlessVariables(TraceError, ValueError):
    """The function makes variables on every call, which running untraced would only hide."""


class ChangesArguments(TraceError):
    """The function changes a list or a dict that it is given, of which a trace has a copy."""


@dataclass
class _History:
    """What is known about the calls of one kind."""

    first_numbers: list[Hashable]
    # The arguments whose `id` is part of the kind. Once one dies, a new object may reuse its id.
    anchors: list[weakref.ref[Any]]
    # The most recently used comes first. Readers take no lock, so the list is replaced, not
    # changed.
    recordings: list[Recording] = field(default_factory=list)
    # Positions among the call's numbers: of the run-time inputs, and of those that cannot be.
    run_time: frozenset[int] = frozenset()
    specialised: frozenset[int] = frozenset()
    # The latest recording, if it made variables.
    variable_maker: Recording | None = None
    debt: int = 0
    pause: int = 0
    next_pause: int = _FIRST_PAUSE
    # Whether the function reads a tensor's value, and so cannot be traced.
    needs_values: bool = False
    # Whether it has had the one untraced call that `SetUpNeeded` asks for.
    is_set_up: bool = False
    has_run_untraced: bool = False


class TraceCache:
    """The traces of one function."""

    def __init__(
        self, name: str, max_traces: int, reporter: Reporter, *, repeats_effects: bool
    ) -> None:
        """`repeats_effects` says whether prints and the like must happen on every call.

        Without it, effects that change no result happen only while tracing, as in TensorFlow.
        """
        self.name = name
        self._reporter = reporter
        self._max_traces = max_traces
        self._repeats_effects = repeats_effects
        # Both are ordered from the least to the most recently used.
        self._histories: OrderedDict[Hashable, _History] = OrderedDict()
        self._recordings: OrderedDict[Recording, _History] = OrderedDict()
        self._latest: Recording | None = None
        self._changes_arguments = False
        self._sizes = Sizes(name)
        self._shortcuts = Shortcuts(name, stands_for_eager_code=False)
        # The kind and the numbers of the last call that was traced.
        self._last: tuple[Hashable, list[Any]] = None, []

    def replay_for(self, request: CacheRequest) -> Replay | None:
        """Finds or makes a trace for the call. Returns None if it must run as plain Python."""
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
        self, request: CacheRequest, tensors: list[Tensor], *, will_recur: bool = False
    ) -> Replay | None:
        """For a call that `replay_for` refused because the function reads tensors' values.

        Returns a trace for the particular values that this call reads, if there is one or it is
        worth making. The first such call runs untraced, unless the caller says that it
        `will_recur`.
        """
        history = self._histories.get(request.kind)
        if history is None or not history.needs_values:
            return None
        if not (history.has_run_untraced or will_recur):
            history.has_run_untraced = True
            return None
        return self._shortcuts.replay_for(request, lambda: tensors)

    def traced(self, request: CacheRequest) -> Replay:
        """As `replay_for`, but never pauses, and raises TraceError if the call cannot be traced."""
        if not isinstance(found := self._find(request), str):
            return found
        return self._record(request, self._history_of(request), found)

    def peak_bytes(self, request: CacheRequest) -> int:
        """The memory that the call would need. It is traced, and its Python changes are undone."""
        replay = self.traced(request)
        replay.abandon(keeps_set_up=False)
        self._history_of(request).variable_maker = None
        return replay.trace.peak_bytes()

    def _find(self, request: CacheRequest) -> Replay | str:
        """A replay that serves the call, or else the name of a value that changed, or ""."""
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
        """Credits a recording with replays. A lookup counts as one, and a loop reports the rest."""
        with _lock, contextlib.suppress(KeyError):  # Another thread may have dropped it.
            history = self._recordings[recording]
            self._latest = recording
            self._recordings.move_to_end(recording)
            self._histories.move_to_end(recording.kind)
            history.debt = max(history.debt - count, 0)
            if history.debt <= _MOST_DEBT - _COST:
                history.pause, history.next_pause = 0, _FIRST_PAUSE
            history.variable_maker = None
            if history.recordings[0] is not recording:
                others = [each for each in history.recordings if each is not recording]
                history.recordings = [recording, *others]

    def _history_of(self, request: CacheRequest) -> _History:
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

    def _record(self, request: CacheRequest, history: _History, changed: str) -> Replay:
        if profiler.is_profiling():
            self._note_trace(request, history, changed)
        self._last = request.kind, request.numbers
        made_before = history.variable_maker is not None and history.variable_maker.guard_set.hold(
            request.roots
        )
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
        """Keeps a new recording, adds its cost to the debt, and starts a pause at the limit."""
        if recording.made_variables and made_before:
            raise EndlessVariables(
                f"{self._reporter.title} `{self.name}` makes new variables on every call: make "
                "them outside it, or on its first call only"
            )
        history.variable_maker = recording if recording.made_variables else None
        cost = (
            _COST_WITH_EFFECT
            if recording.why_single_use and not recording.made_variables
            else _COST
        )
        history.debt = min(history.debt + cost, _MOST_DEBT)
        if recording.is_reusable:
            self._remember(recording, history)
        if history.debt == _MOST_DEBT:
            history.pause = history.next_pause
            history.next_pause = min(2 * history.pause, _LONGEST_PAUSE)
            self._note_pause(recording, changed)

    def _most_general_trace(self, request: CacheRequest, history: _History) -> Replay:
        """Makes run-time inputs of as many of the numbers that change as the function allows."""
        pairs = enumerate(zip(request.numbers, history.first_numbers, strict=True))
        changed = {i for i, (number, first) in pairs if key_of(number) != first}
        wanted = (history.run_time | changed) - history.specialised

        known = self._latest.guard_set if self._latest else None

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
        # An error from this last attempt is the function's own, and goes to the caller.
        replay = record(possible)
        history.run_time, history.specialised = possible, history.specialised | (wanted - possible)
        return replay

    def _remember(self, recording: Recording, history: _History) -> None:
        with _lock:
            history.recordings = [recording, *history.recordings]
            self._recordings[recording] = history
            self._latest = recording
            dropped = [each for each in self._recordings if each.guard_set.is_lost]
            dropped += [each for each in _with_old_arrays(history) if each not in dropped]
            if not dropped and len(self._recordings) > self._max_traces:
                dropped = [next(iter(self._recordings))]
            for old in dropped:
                owner = self._recordings.pop(old)
                owner.recordings = [each for each in owner.recordings if each is not old]

    def _note_trace(self, request: CacheRequest, history: _History, changed: str) -> None:
        if history.variable_maker is not None:
            return
        if changed:
            cause, remedy = f"`{changed}` changes", _KEEP_IN_VARIABLE
        else:
            cause, remedy = request.explain(*self._last)
        profiler.note(profiler.Note.RETRACED, self.name, cause + at_users_line(), remedy)

    def _note_pause(self, recording: Recording, changed: str) -> None:
        if recording.why_single_use:
            self._reporter.has_effect(self.name, recording.why_single_use)
        else:
            cause = f"`{changed}` keeps changing" if changed else "what it reads keeps changing"
            profiler.note(profiler.Note.UNTRACED, self.name, cause, _KEEP_IN_VARIABLE)


def _with_old_arrays(history: _History) -> Iterator[Recording]:
    """The recordings to drop, so that old arrays' copies stay within the limit."""
    kept = set(history.recordings[0].guard_set.array_bytes)
    room = _MOST_OLD_ARRAY_BYTES
    for recording in history.recordings:
        arrays = recording.guard_set.array_bytes
        size = sum(arrays[digest] for digest in arrays.keys() - kept)
        if size > room:
            yield recording
        else:
            room -= size
            kept.update(arrays)


def _counts_by_identity(value: Any) -> bool:
    kind: Any = type(value)
    return bool(kind.__weakrefoffset__) and (kind.__eq__ is object.__eq__ or not kind.__hash__)
