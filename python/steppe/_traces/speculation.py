"""Makes the trace for an automatic replay, specialised to the values that this call reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from steppe._engine import Tensor, Trace, traces
from steppe._traces.guard_set import GuardSet
from steppe._traces.padding import LEAST_PADDED, MOST_COUNTS, PaddedLengths, limit_for
from steppe._traces.recording import Recording, Replay, Request
from steppe._traces.strictness import Refusal, strictly


class Reading(NamedTuple):
    """An integer or a boolean that traced code has read from a tensor."""

    # A trace that computes the value from the call's tensors.
    probe: Trace
    value: int
    is_padded: bool

    def bucket(self, value: int) -> int:
        """A key that is equal for the values that one trace serves."""
        return limit_for(value) if self.is_padded else value


def with_counts(numbers: list[Any], counts: list[int]) -> list[Any]:
    """The run-time numbers of a padded trace: the call's own, and then the counts."""
    return [*numbers, *counts, *[0] * (MOST_COUNTS - len(counts))]


class Speculation:
    """The attempts to trace one call. It wraps the call's request, and is a request itself."""

    def __init__(
        self, request: Request, arguments: list[Tensor], name: str, stands_for_eager_code: bool
    ) -> None:
        self._request, self._arguments, self._name = request, arguments, name
        self._stands_for_eager_code = stands_for_eager_code
        self.kind, self.roots, self.numbers = request.kind, request.roots, request.numbers
        self.is_part_of_step, self.companions = request.is_part_of_step, request.companions
        # Before tracing, the readings with which the trace is known to begin. Afterwards, all of
        # them.
        self.readings: list[Reading] = []
        self.guard_set: GuardSet | None = None
        # Whether the code has read a count that padding could serve.
        self.could_pad = False
        self._stops_to_pad = False
        self._lengths: PaddedLengths | None = None
        # The first of the two traces that `padded` makes, with its lengths.
        self._other: tuple[Trace, PaddedLengths] | None = None

    def exact(self, *, stops_to_pad: bool) -> Replay | None:
        """Traces for exactly the values that this call reads. Returns None if that fails.

        With `stops_to_pad`, it also gives up at a count that `padded` could serve.
        """
        self.numbers, self._stops_to_pad = self._request.numbers, stops_to_pad
        self._lengths = self._other = None
        return self._record(frozenset())

    def padded(self, may_set_up: bool = True) -> Replay | None:
        """Traces for all counts near this call's. Returns None if that fails.

        The code is traced twice with different padding, and the differences show what is padding.
        """
        self.numbers, self._other = with_counts(self._request.numbers, []), None
        counts = frozenset(range(len(self._request.numbers), len(self.numbers)))
        if (first := self._record(counts)) is None or self._lengths is None:
            return None
        first.abandon()
        if first.recording.made_variables and may_set_up:
            del first
            return self.padded(may_set_up=False)
        if not first.recording.is_reusable or first.recording.fixes_any(counts):
            return None
        self._other = first.trace, self._lengths
        del first  # It holds copies of all that the call could reach.
        return self._record(counts)

    def _record(self, run_time: frozenset[int]) -> Replay | None:
        recording = Recording(self.kind, run_time, self.guard_set, is_explicit=False)
        try:
            replay = recording.record(self, self._name, repeats_effects=True)
        except (Exception, Refusal):  # A real error is raised again when the code runs.
            return None
        if replay.is_distinguishable():
            replay.abandon()
            return None
        self.guard_set = recording.guard_set
        return replay

    def specs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        return self._request.specs()

    def invoke(self, tensors: list[Tensor], numbers: list[Any]) -> Any:
        own = len(self._request.numbers)
        if len(numbers) > own:
            self._lengths = PaddedLengths(
                numbers[own:], self._other[1].padded if self._other else []
            )
        self._padded_readings: set[int] = set()
        with strictly(self._stands_for_eager_code):
            result, made = traces.run_reading(
                lambda: self._request.invoke(tensors, numbers[:own]),
                tensors,
                self._arguments,
                [reading[:2] for reading in self.readings],
                self._length_for,
            )
        padded = self._padded_readings
        self.readings = [
            Reading(probe, value, i in padded) for i, (probe, value) in enumerate(made)
        ]
        if self._lengths is not None:
            self.numbers = with_counts(self._request.numbers, self._lengths.counts)
        return result

    def _length_for(self, position: int, count: int, is_certain: bool) -> int:
        """The length that stands for a count in the trace.

        A count is not `is_certain` if float rounding could make the trace and its probe disagree.
        """
        self.could_pad |= count >= LEAST_PADDED
        if count >= LEAST_PADDED and self._lengths is not None:
            self._padded_readings.add(position)
            traces.show_lengths_by(self._lengths.shown)
            return self._lengths.pad(count)
        if (self.could_pad and self._stops_to_pad) or (count and not is_certain):
            raise Refusal
        return count

    def adapted(self, trace: Trace) -> Trace:
        if self._other is None or self._lengths is None:
            return trace
        other, lengths = self._other
        unpadded = traces.ignoring_padding(trace, other, self._lengths.padded, lengths.padded)
        if unpadded is None or self._lengths.seen != lengths.seen:
            raise Refusal
        return unpadded
