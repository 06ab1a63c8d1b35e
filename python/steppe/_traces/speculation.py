"""Traces code that may read a few values, and that must do nothing else which shows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from steppe._engine import Tensor, Trace, traces
from steppe._traces.padding import LEAST_PADDED, MOST_COUNTS, Lengths, limit_for
from steppe._traces.premises import Premises
from steppe._traces.recording import Recording, Replay, Request
from steppe._traces.strictness import Refusal, strictly


class Reading(NamedTuple):
    # It takes the call's tensors, and gives an integer or a boolean.
    probe: Trace
    value: int
    is_padded: bool

    def course(self, value: int) -> int:
        """Equal for the values that one trace serves."""
        return limit_for(value) if self.is_padded else value


def with_counts(numbers: list[Any], counts: list[int]) -> list[Any]:
    """The numbers of a trace with padding."""
    return [*numbers, *counts, *[0] * (MOST_COUNTS - len(counts))]


class Speculation:
    """The traces of one call."""

    def __init__(
        self, request: Request, arguments: list[Tensor], name: str, stands_for_eager_code: bool
    ) -> None:
        self._request, self._arguments, self._name = request, arguments, name
        self._stands_for_eager_code = stands_for_eager_code
        self.kind, self.roots, self.numbers = request.kind, request.roots, request.numbers
        self.is_part_of_step, self.companions = request.is_part_of_step, request.companions
        # At first, those that a trace is sure to begin with.
        self.readings: list[Reading] = []
        self.premises: Premises | None = None
        # Whether the code has read a count that padding could serve.
        self.could_pad = False
        self._stops_to_pad = False
        self._lengths: Lengths | None = None
        # The trace with the other padding.
        self._other: tuple[Trace, Lengths] | None = None

    def exact(self, *, stops_to_pad: bool) -> Replay | None:
        """For the very values that this call reads. None if the code cannot be traced."""
        self.numbers, self._stops_to_pad = self._request.numbers, stops_to_pad
        self._lengths = self._other = None
        return self._record(frozenset())

    def padded(self, may_set_up: bool = True) -> Replay | None:
        """For all counts near this call's."""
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
        recording = Recording(self.kind, run_time, self.premises, is_asked_for=False)
        try:
            replay = recording.record(self, self._name, repeats_effects=True)
        except (Exception, Refusal):  # If the code is at fault, it will raise that again.
            return None
        if replay.could_be_told():
            replay.abandon()
            return None
        self.premises = recording.premises
        return replay

    def specs(self) -> Sequence[tuple[tuple[int, ...], Any]]:
        return self._request.specs()

    def invoke(self, tensors: list[Tensor], numbers: list[Any]) -> Any:
        own = len(self._request.numbers)
        if len(numbers) > own:
            self._lengths = Lengths(numbers[own:], self._other[1].padded if self._other else [])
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
        """Unless it `is_certain`, rounding may give the trace another count than its probe."""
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
