"""Timing the programs of a comparison in turns, and judging the figures."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median, quantiles
from time import perf_counter

import numpy as np

from bench.runner.benchmark import Run
from bench.runner.workers import Failed, Worker
from bench.twins.confinement import confined
from bench.twins.pairs import Comparison, Twin

# Resident memory is read in whole MB, and Python's allocator takes it 1 MB at a time.
MEMORY_NOISE_MB = 2
RESULT_TOLERANCE = 1e-4
# A program gets about this much time, within these numbers of rounds.
SECONDS_EACH, FEWEST_ROUNDS, USUAL_ROUNDS = 1.0, 2, 15
# One whose ratio is near its limit goes on, up to this many times as long.
DOUBT_FACTOR = 4
# So does one that passes its limit, unless by this factor.
CLEAR_MISS = 1.5
# A process has only one first run. If that is too slow, A and B get this many more processes each.
MORE_FIRST_RUNS = 4


class Engine:
    """Imports an engine once, and forks it for each program."""

    def __init__(self, run: Run, server: Worker) -> None:
        self.name, self._run, self._server = server.engine, run, server
        self.comparisons: list[Comparison] = server.call("bench.twins.server:comparisons")

    @contextlib.contextmanager
    def worker(self, index: int, position: int) -> Iterator[Worker]:
        with contextlib.ExitStack() as stack:
            # Libraries count the cores as they load, so a confined program cannot be a fork.
            if confinement := self.comparisons[index].twins[position].confinement:
                env, enter = (
                    self._run.variables(self.name),
                    stack.enter_context(confined(confinement)),
                )
                env.pop("STEPPE_THREADS", None)
                worker = stack.enter_context(self._run.worker(self.name, env=env, preexec_fn=enter))
            else:
                worker = stack.enter_context(self._server.fork())
            worker.patience = self._run.options.time_limit
            worker.prepare("bench.twins.server:prepare", index, position)
            yield worker

    def counterpart(self, other: "Engine", index: int) -> int | None:
        """Where this engine has the other's comparison, if it can say it."""
        wanted = other.comparisons[index]

        def alike(engine: Engine) -> list[int]:
            kinds = [(c.row, c.workload) for c in engine.comparisons]
            return [i for i, kind in enumerate(kinds) if kind == (wanted.row, wanted.workload)]

        return dict(zip(alike(other), alike(self), strict=False)).get(index)


@dataclass
class Measurement:
    twin: Twin
    worker: Worker | None = None
    first_seconds: float = math.nan
    # After the first run, before rounding differences have had time to grow.
    result: list[np.ndarray] = field(default_factory=list)
    # By round.
    seconds: dict[int, float] = field(default_factory=dict)
    memory_mb: float = math.nan
    # Why the figures are missing or incomplete.
    stopped: Failed | None = None

    @contextlib.contextmanager
    def until_stopped(self) -> Iterator[None]:
        try:
            yield
        except Failed as reason:
            self.stopped = reason

    def time(self) -> float:
        return median(self.seconds.values()) if self.seconds else math.nan

    def ratios(self, a: "Measurement") -> list[float]:
        shared = self.seconds.keys() & a.seconds.keys()
        return [self.seconds[i] / a.seconds[i] / self.twin.work for i in shared]

    def ratio(self, a: "Measurement") -> float:
        return median(self.ratios(a) or [math.nan])

    def limit(self, a: "Measurement") -> float:
        return (self.twin.limit or math.inf) + self.twin.extra_seconds / a.time()

    def is_in_doubt(self, a: "Measurement") -> bool:
        ratios = self.ratios(a)
        if len(ratios) < 2:
            return False
        low, _, high = quantiles(ratios, n=4, method="inclusive")
        return low / CLEAR_MISS <= self.limit(a) <= high

    def starts_late(self, a: "Measurement") -> bool:
        limits = (self.twin.first_limit or math.inf) * a.first_seconds, self.twin.first_seconds
        return any(limit and self.first_seconds > limit for limit in limits)


def start(
    stack: contextlib.ExitStack, engine: Engine, index: int, position: int, warm: bool = True
) -> Measurement:
    measured = Measurement(engine.comparisons[index].twins[position])
    with measured.until_stopped():
        worker = measured.worker = stack.enter_context(engine.worker(index, position))
        measured.first_seconds = worker.ask("first run")
        if warm and engine.comparisons[index].equal_results:
            measured.result = worker.ask("result")
        if warm and measured.twin.limit:
            worker.ask("warm up")  # A step that made variables is traced a second time.
    return measured


def take_turns(programs: list[Measurement], rounds: int | None, settle_doubts: bool) -> None:
    """The first of them is A. The order alternates, so that a drift favours none."""
    a, programs = programs[0], [program for program in programs if program.twin.limit]

    def play(number: int, players: list[Measurement]) -> None:
        for player in players[:: -1 if number % 2 else 1]:
            if not player.stopped:
                with player.until_stopped():
                    player.seconds[number] = player.worker.ask("turn")

    began = perf_counter()
    play(0, programs)
    affordable = math.ceil(SECONDS_EACH * len(programs) / (perf_counter() - began))
    least = rounds or min(max(affordable, FEWEST_ROUNDS), USUAL_ROUNDS)
    for number in range(1, least):
        play(number, programs)
    for number in range(least, DOUBT_FACTOR * least if settle_doubts and not rounds else 0):
        if not (doubted := [b for b in programs[1:] if b.is_in_doubt(a)]):
            break
        play(number, [a, *doubted])


def repeat_first_runs(engine: Engine, index: int, programs: list[Measurement]) -> None:
    """Keeps each program's best."""
    for _ in range(MORE_FIRST_RUNS):
        late = [i for i, b in enumerate(programs) if b.starts_late(programs[0])]
        for position in late and [0, *late]:
            with contextlib.ExitStack() as stack:
                again = start(stack, engine, index, position, warm=False)
            best = programs[position]
            best.first_seconds = min(best.first_seconds, again.first_seconds)


def measure(
    engine: Engine, index: int, rounds: int | None, rival: tuple[Engine, int] | None = None
) -> tuple[list[Measurement], float]:
    """Also gives A's time over that of the `rival`'s A, which takes its turns beside it.

    Only steppe's figures decide anything, so a peer, which has a rival, gets no extra runs.
    """
    with contextlib.ExitStack() as stack:
        count = len(engine.comparisons[index].twins)
        programs = [start(stack, engine, index, position) for position in range(count)]
        rivals = [start(stack, *rival, 0)] if rival else []
        take_turns([programs[0], *rivals, *programs[1:]], rounds, settle_doubts=not rival)
        for program in programs:
            if program.stopped:
                continue
            with program.until_stopped():
                for _ in range(0 if rival else program.twin.soak):
                    program.worker.ask("turn")
                program.memory_mb = program.worker.ask("memory")
    if not rival:
        repeat_first_runs(engine, index, programs)
    return programs, programs[0].ratio(rivals[0]) if rival else math.nan


def agree(found: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    return [x.shape for x in found] == [x.shape for x in expected] and all(
        np.abs(b - a).max() <= RESULT_TOLERANCE * np.abs(a).max()
        for b, a in zip(found, expected, strict=True)
    )


def faults(comparison: Comparison, programs: list[Measurement], b: Measurement) -> list[str]:
    """The limits that a program passes."""
    a, base_mb = programs[0], programs[comparison.memory_base(b.twin)].memory_mb
    most_mb = max((b.twin.memory_limit or math.inf) * max(base_mb, 1), base_mb + MEMORY_NOISE_MB)
    found = {
        "time": b.ratio(a) > b.limit(a),
        "first run": b.starts_late(a),
        "memory": b.memory_mb > most_mb,
        "results": bool(a.result) and not agree(b.result, a.result),
    }
    return [name for name, fault in found.items() if fault]
