"""One trace, with its guards and all that turns its outputs into the call's result."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from steppe import _effects, _engine, _tree
from steppe._engine import Tensor, traces
from steppe._traces import numbers, rewriting
from steppe._traces.changes import Changes
from steppe._traces.guard_set import GuardSet
from steppe._traces.numbers import Arithmetic, Number
from steppe._traces.observation import Observation
from steppe._traces.snapshots import put
from steppe._traces.template import Companions, Fill, Templates, is_faithful
from steppe._traces.values import traced_tensors_in

_ASSERTING = _effects.assert_all.__code__


class Request(Protocol):
    """A call that wants a trace."""

    # Equal for the calls that differ at most in their tensors' values, numbers and Python's state.
    kind: Hashable
    # The function, and the other objects that the call is given.
    roots: list[Any]
    numbers: list[Any]
    # Whether the caller may go on to use what libraries leave in `origins.outputs`, such as losses.
    is_part_of_step: bool

    @property
    def companions(self) -> Companions | None:
        """Finds the `origins.companions` of the tensors that the call returns or stores."""

    def specs(self) -> Sequence[tuple[tuple[int, ...], Any]]: ...

    def invoke(self, tensors: list[Tensor], numbers: list[Any]) -> Any:
        """Runs the Python code with these tensors and numbers in place of the call's own."""

    def adapted(self, trace: _engine.Trace) -> _engine.Trace:
        """The trace to run in place of the recorded one. Most requests return it unchanged."""


class CacheRequest(Request, Protocol):
    """A request with what `TraceCache` needs besides."""

    @property
    def family(self) -> Hashable:
        """The kind without the tensors' shapes and dtypes, or None if sizes must not be shared."""

    def explain(self, previous: Any, previous_numbers: list[Any]) -> tuple[str, str]:
        """For a profile: how the call differs from the kind `previous`, and a remedy."""


class NumberNoticed(Exception):
    """The function may have told a stand-in from its number, or has kept it."""


class _Draft:
    """The state that only the traced call itself needs. It keeps the observed objects alive."""

    def __init__(self, inputs: list[Tensor]) -> None:
        self.seen = Observation(inputs)
        self.changes = Changes(self.seen)

    def undo(self, keeps_set_up: bool = True) -> None:
        self.seen.undo(keeps_set_up)
        for cell, old in self.changes.cells:
            put(cell, "cell_contents", old)


class Recording:
    """The outcome of tracing one call, against which later calls are checked."""

    def __init__(
        self,
        kind: Hashable,
        run_time: frozenset[int],
        known: GuardSet | None,
        *,
        is_explicit: bool = True,
    ) -> None:
        """Makes an empty recording, which `record` fills in.

        `run_time` has the positions of the numbers that are run-time inputs. The guards in `known`
        are reused if they fit. `is_explicit` is false for automatic replays.
        """
        self._is_explicit = is_explicit
        self.kind = kind
        self.run_time = run_time
        self._known = known

    def record(self, request: Request, name: str, repeats_effects: bool) -> "Replay":
        """Runs the Python code. If that fails, what it has changed is taken back."""
        if self._is_explicit:
            return rewriting.as_needed(lambda: self._record(request, name, repeats_effects))
        with rewriting.at(rewriting.Stage.PLAIN):
            return self._record(request, name, repeats_effects)

    def _record(self, request: Request, name: str, repeats_effects: bool) -> "Replay":
        drafts: list[_Draft] = []
        specs = [*request.specs(), *(numbers.SPECS if self.run_time else [])]
        try:
            trace = _engine.Trace(
                lambda inputs: self._observe(request, inputs, drafts), specs, name
            )
            (draft,) = drafts
            narrowings = traces.integer_narrowings(trace) if self.run_time else set()
            self._arithmetic.finish(draft.seen.watch.has_used, narrowings)
            if (values := self._arithmetic.redo(request.numbers)) is None:
                raise NumberNoticed
            return self._first_replay(request.adapted(trace), draft, values, repeats_effects)
        except BaseException:
            for draft in drafts:
                draft.undo()
            raise

    def _first_replay(
        self, trace: _engine.Trace, draft: _Draft, values: list[Any], repeats_effects: bool
    ) -> "Replay":
        effects = [each.what for each in draft.changes.effects if each.matters or repeats_effects]
        # Why the trace serves only this call, or None. A trace that made variables may contain
        # set-up work, so it is not reusable either.
        self.why_single_use = (
            draft.seen.changing_input()
            or next(iter(effects), None)
            or (draft.seen.output() if repeats_effects else None)
        )
        # Whether the code could tell a stand-in from an int.
        self.inspects = draft.seen.uses.inspects
        self.has_output = draft.seen.output() is not None
        self.made_variables = trace.made_variables
        self.is_reusable = not (self.why_single_use or self.made_variables)
        if self.is_reusable and not self.guard_set.is_lost:
            self.guard_set.traces[self] = trace
        owners = [place.owner for place, _ in draft.changes.stores]
        return Replay(self, trace, values, owners, draft)

    def _observe(
        self, request: Request, inputs: list[Tensor], drafts: list[_Draft]
    ) -> list[Tensor]:
        count = len(inputs) - (len(numbers.SPECS) if self.run_time else 0)
        arithmetic = self._arithmetic = Arithmetic(request.numbers, inputs[count:])
        given = [
            arithmetic.stand_in(i) if i in self.run_time else arithmetic.fix(i)
            for i in range(len(request.numbers))
        ]
        drafts.append(draft := _Draft(inputs))
        try:
            result = draft.seen.run(lambda: request.invoke(inputs[:count], given))
            draft.changes.result = result
        finally:
            known, self._known, changes = self._known, None, draft.changes
            if known is None or not known.serve(draft.seen, request.roots):
                known = GuardSet(draft.seen, request.roots, changes)
            self.guard_set = known
        if self.run_time and (
            draft.seen.may_notice_numbers or any(type(x) is Number for x in changes.escaped)
        ):
            raise NumberNoticed
        if not self._is_explicit:
            changes.note_leftovers()
        # The results come first, then what is stored, then what effects have left elsewhere.
        templates = Templates(request.companions, draft.seen.is_old)
        self._result = templates.of(result)
        self.result_count, self.structure = len(templates.outputs), _tree.flatten(result)[1]
        changes.stores += changes.outputs if request.is_part_of_step else []
        self._holders = [place.holder for place, _ in changes.stores]
        self._stores = [
            (place.key, _stored(x, templates, draft.seen)) for place, x in changes.stores
        ]
        return templates.outputs + changes.escaped

    def check(self, request: Request, numbers: list[Any] | None = None) -> "Replay | str":
        """A replay for this call of the same kind, or else the name of a changed value, or ""."""
        numbers = numbers or request.numbers
        values = self._arithmetic.redo(numbers) if numbers else []
        if values is None or (trace := self.guard_set.traces.get(self)) is None:
            return ""
        owners = self.guard_set.check(request.roots, self._holders)
        return owners if isinstance(owners, str) else Replay(self, trace, values, owners)

    def fixes_any(self, positions: frozenset[int]) -> bool:
        """Whether the trace serves only one value of any of these numbers."""
        return any(map(self._arithmetic.is_fixed, positions))

    def with_trace(self, kind: Hashable, trace: _engine.Trace) -> "Recording":
        """A copy with another trace, for a kind of call in which the Python code acts the same."""
        other = copy.copy(self)
        other.kind, self.guard_set.traces[other] = kind, trace
        return other

    def filled(self, outputs: Sequence[Tensor], values: list[Any]) -> list[Any]:
        """The call's result, and the keys and values of its stores, without making them."""
        stores = [(key, fill(outputs, values)) for key, fill in self._stores]
        return [self._result(outputs, values), stores]

    def vectors(self, values: list[Any]) -> list[Any]:
        return self._arithmetic.vectors(values) if self.run_time else []

    def finish(self, outputs: Sequence[Tensor], values: list[Any], owners: list[Any]) -> Any:
        """Makes the call's stores, and returns its result."""
        for owner, (key, fill) in zip(owners, self._stores, strict=True):
            put(owner, key, fill(outputs, values))
        return self._result(outputs, values)


def _stored(value: Any, templates: Templates, seen: Observation) -> Fill:
    """The template of a stored value. A container that was only given a new name is not copied."""
    if seen.is_old_container(value) and not traced_tensors_in(value):
        return lambda tensors, numbers: value
    return templates.of(value)


@dataclass(slots=True)
class Replay:
    """A trace that serves a call."""

    recording: Recording
    trace: _engine.Trace
    # The values of the `Arithmetic` for this call's numbers, and the objects to store into.
    _values: list[Any]
    _owners: list[Any]
    _draft: _Draft | None = None

    def __call__(self, tensors: list[Any]) -> Any:
        return self.run(lambda: self.trace(self.arguments(tensors)))

    def arguments(self, tensors: list[Any]) -> list[Any]:
        """The trace's arguments: these tensors, and the vectors of run-time numbers."""
        return tensors + self.recording.vectors(self._values)

    def run(self, launch: Callable[[], Sequence[Tensor]]) -> Any:
        """Gives the function's result, from the outputs that `launch` gets from the trace."""
        try:
            outputs = launch()
            if self._draft is not None:
                escaped = self._draft.changes.escaped
                for tensor, value in zip(reversed(escaped), reversed(outputs), strict=False):
                    traces.rebind(tensor, value)
            return self.recording.finish(outputs, self._values, self._owners)
        except BaseException:
            self.abandon()
            raise

    def is_distinguishable(self) -> bool:
        """Whether the user could tell a replay of the call just traced from running its code."""
        assert self._draft is not None
        seen = self._draft.seen
        # A trace raises a failed assertion only after the code that would catch it.
        if seen.uses.catches and any(code is _ASSERTING for code, _ in seen.watch.library_code):
            return True
        if self.recording.run_time and "type" in seen.uses.globals:
            return True
        kept = [self._draft.changes.result, *seen.new_values(in_new_objects=False)]
        return not is_faithful(kept, seen.is_old)

    def filled(self, outputs: Sequence[Tensor]) -> list[Any]:
        return self.recording.filled(outputs, self._values)

    def abandon(self, keeps_set_up: bool = True) -> None:
        """Undoes the Python changes of a traced call that will not be run after all."""
        if self._draft is not None:
            self._draft.undo(keeps_set_up)
