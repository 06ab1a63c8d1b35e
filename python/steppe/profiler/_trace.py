"""Profiles as Chrome trace events, which Perfetto opens."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from steppe.profiler._differences import steady_functions
from steppe.profiler._format import Document
from steppe.profiler._output import printable
from steppe.profiler._totals import Total, layer_of, pass_of, totals_by

_MEAN_TRACK, _FIRST_LANE = 1, 2
_MOST_LANES = 16
# A profile stores ten digits of each time.
_STORED_PRECISION = 2e-9


@dataclass
class _Span:
    """In whole nanoseconds, as Perfetto has them."""

    category: str
    name: str
    start: int
    end: int
    details: Document = field(default_factory=dict)


class _Lane:
    """Spans that are disjoint or nested, as one track needs. They are added in order of start."""

    def __init__(self) -> None:
        self.spans: list[_Span] = []
        self._ends: list[int] = []
        self._earliest = 0

    def take(self, span: _Span, must: bool) -> bool:
        """Adds the span, clipping an overlap that comes from rounding.

        Returns False for a span that really crosses another, unless it `must` be clipped too.
        """
        slack = 2 + span.end * _STORED_PRECISION
        ends = self._ends
        while ends and (ends[-1] <= span.start or ends[-1] <= min(span.start + slack, span.end)):
            self._earliest = max(self._earliest, ends.pop())
        if ends and span.end > ends[-1] + slack and not must:
            return False
        span.start = max(span.start, self._earliest)
        span.end = max(span.start, min([span.end, *ends[-1:]]))
        ends.append(span.end)
        self.spans.append(span)
        return True


def trace_events(runs: list[Document]) -> Document:
    """A process for each run. Two runs are those of a diff."""
    labels = ["before: ", "after: "] if len(runs) == 2 else [""] * len(runs)
    events = [
        event | {"pid": number}
        for number, (run, label) in enumerate(zip(runs, labels, strict=True), 1)
        for event in _events(run, label + (" ".join(run["command"]) or "steppe"), number)
    ]
    return {"displayTimeUnit": "ms", "traceEvents": events}


def _events(run: Document, name: str, number: int) -> Iterator[Document]:
    yield {"ph": "M", "name": "process_name", "args": {"name": printable(name)}}
    yield {"ph": "M", "name": "process_sort_index", "args": {"sort_index": number}}
    # Perfetto takes a thread's number to be the same in all processes.
    base = 100 * number
    if function := next(iter(steady_functions(run)), None):
        title = f"Mean run of {function['name']} (not a timeline)"
        yield from _track(base + _MEAN_TRACK, title, _mean_step(run, function))
    for index, lane in enumerate(_lanes(run)):
        title = "Overlapping events" if index else "Events"
        yield from _track(base + _FIRST_LANE + index, title, lane.spans)
    yield from _counters(run)


def _track(thread: int, title: str, spans: list[_Span]) -> Iterator[Document]:
    yield {"ph": "M", "tid": thread, "name": "thread_name", "args": {"name": printable(title)}}
    for span in spans:
        yield {
            "ph": "X",
            "tid": thread,
            "cat": printable(span.category),
            "name": printable(span.name),
            "ts": _microseconds(span.start),
            "dur": _microseconds(span.end - span.start),
            "args": span.details,
        }


def _lanes(run: Document) -> list[_Lane]:
    spans = []
    # Events are stored as they close. So of two with the same times, the later holds the earlier.
    for phase, name, start, seconds in reversed(run["events"]):
        title = f"{phase}: {name}" if name and name != phase else phase
        spans.append(_Span(phase, title, _nanoseconds(start), _nanoseconds(start + seconds)))
    # The profiler ends start-up only during the first step, so it is cut back to that step's start.
    if startup := next((span for span in spans if span.name == "startup"), None):
        across = [
            span.start for span in spans if startup.start < span.start < startup.end < span.end
        ]
        startup.end = min(across, default=startup.end)
    lanes = [_Lane() for _ in range(_MOST_LANES)]
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        for lane in lanes:
            if lane.take(span, must=lane is lanes[-1]):
                break
    return [lane for lane in lanes if lane.spans]


def _mean_step(run: Document, function: Document) -> list[_Span]:
    """By pass, layer and kernel, the costliest first. It starts at 0, so that two runs line up."""
    runs = function["runs"]
    spans: list[_Span] = []
    levels = [pass_of, layer_of, lambda kernel: f"{kernel['kernel']} {kernel['precision']}".strip()]

    def lay_out(name: str, total: Total, start: int, depth: int) -> int:
        span = _Span("mean", name, start, start)
        span.details = {"flops": total.flops / runs, "memory_bytes": total.memory_bytes / runs}
        spans.append(span)
        if depth == len(levels):
            span.end += _nanoseconds(total.seconds / runs)
            return span.end
        parts = list(totals_by(total.kernels, levels[depth]).items())
        if depth == 0:
            parts.sort(key=lambda part: part[0] != "forward")
        for part in parts:
            span.end = lay_out(*part, span.end, depth + 1)
        return span.end

    by_function = totals_by(run["kernels"], lambda kernel: kernel["function"])
    if total := by_function.get(function["name"]):
        lay_out(f"{function['name']}, mean of {runs:,}", total, 0, 0)
    return [span for span in spans if span.end > span.start]


def _counters(run: Document) -> Iterator[Document]:
    """The counters cover the whole run, even where its short events were dropped."""
    timeline = run["timeline"]
    phases = {printable(name): own for name, own in timeline["phases"].items() if any(own)}
    for i, resident in enumerate(timeline["resident_bytes"]):
        time = _microseconds(_nanoseconds(i * timeline["interval_seconds"]))
        memory = {"resident": resident / 1e6, "engine": timeline["engine_bytes"][i] / 1e6}
        yield {"ph": "C", "name": "Memory (MB):", "ts": time, "args": memory}
        if whole := sum(own[i] for own in phases.values()):
            shares = {name: round(100 * own[i] / whole, 2) for name, own in phases.items()}
            yield {"ph": "C", "name": "Share of time (%):", "ts": time, "args": shares}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


def _microseconds(nanoseconds: int) -> float:
    """A reader gets the same nanoseconds back, whether it rounds or truncates."""
    value = nanoseconds / 1000
    return value if value * 1000 >= nanoseconds else math.nextafter(value, math.inf)
