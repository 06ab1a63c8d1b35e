"""What a comparison consists of."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

LIMIT = 1.15


@dataclass
class Program:
    # One turn of the timed work. A short one lets the twins meet the same state of the machine.
    run: Callable[[], object]
    # What equal programs must agree on after their first run.
    result: Callable[[], list[np.ndarray]] = list
    # The first run, if it is longer than a turn.
    first_run: Callable[[], object] | None = None
    # What brings it to a steady state after that, if a turn is not needed.
    warm_up: Callable[[], object] | None = None
    # The gradients taken so far, where the cost is for each of those and not for a turn.
    gradients: Callable[[], int] | None = None


@dataclass
class Twin:
    """A program and its limits. Those are multiples of A's figure, and None is no limit."""

    name: str
    prepare: Callable[[], Program] | None
    limit: float | None = LIMIT
    # Its arithmetic as a multiple of A's, where the limit is per FLOP.
    work: float = 1.0
    # Time that each turn may take on top of the limit.
    extra_seconds: float = 0.0
    # On the first run, with its tracing and compiling.
    first_limit: float | None = None
    first_seconds: float | None = None
    memory_limit: float | None = LIMIT
    # The name of the twin whose memory this one is held to, if that is not A.
    memory_as: str | None = None
    # Turns to add before its memory is read.
    soak: int = 0
    # The name of a setting in confinement.py that its process starts under.
    confinement: str | None = None
    # How many more traces than A it may need.
    extra_traces: int = 0
    # Limits on counts of work, where the program must do more than its time shows.
    count_limits: dict[str, float] = field(default_factory=dict)
    # Of its own variables, which do not count towards its planned peak.
    own_bytes: int = 0


@dataclass
class Comparison:
    # None for a pair beyond the numbered ones.
    row: int | None
    workload: str
    # The first is A.
    twins: list[Twin]
    equal_results: bool = True
    # Whether tests/counts/ can compare them without running them.
    countable: bool = True

    @property
    def label(self) -> str:
        return "+" if self.row is None else str(self.row)

    def memory_base(self, twin: Twin) -> int:
        """The position of the twin whose memory this one is held to."""
        names = [other.name for other in self.twins]
        return names.index(twin.memory_as or names[0])
