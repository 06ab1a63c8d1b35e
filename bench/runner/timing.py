"""Timing in turns. A shared machine's speed changes by the second, so rivals alternate quickly."""

import time
from collections.abc import Callable, Hashable
from functools import partial
from statistics import median
from typing import Any

from bench.runner.workers import Worker

# Does some work, and gives its seconds.
Turn = Callable[[], float]
# A peer that is this many times as slow as the best one takes no more turns.
OUTRUN = 1.7


def seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def durations(step: Callable[[], object], seconds: float, count: int = 1) -> list[float]:
    """Of at least `count` calls, which go on for at least `seconds`."""
    found, end = [], time.perf_counter() + seconds
    while len(found) < count or time.perf_counter() < end:
        found.append(seconds_of(step))
    return found


def turn_of(step: Callable[[], object], seconds: float = 0.04, warm_up: int = 2) -> Turn:
    """A turn repeats the step for so long. A step that made variables is traced twice."""
    durations(step, 0, warm_up)
    return lambda: median(durations(step, seconds))


def in_turns(turns: dict[Hashable, Turn], rounds: int) -> dict[Any, list[float]]:
    """The order alternates, so that a drift favours none."""
    times = {name: [] for name in turns}
    for number in range(rounds):
        for name in list(turns)[:: -1 if number % 2 else 1]:
            times[name].append(turns[name]())
    return times


def ratio(times: list[float], others: list[float]) -> float:
    """The median over the rounds."""
    return median(a / b for a, b in zip(times, others, strict=True))


def race(workers: list[Worker], rounds: int, action: str, *arguments: Any) -> dict[str, Any]:
    """Each engine's milliseconds for the action's turn, and steppe's lead over the fastest peer."""
    turns = {worker.engine: partial(worker.ask, action, *arguments) for worker in workers}
    times = in_turns(turns, 1)
    peers = [name for name in turns if name != "steppe"]
    peers = [name for name in peers if times[name][0] < OUTRUN * min(times[p][0] for p in peers)]
    remaining = {name: turns[name] for name in reversed(["steppe", *peers])}
    for name, further in in_turns(remaining, rounds - 1).items():
        times[name] += further
    figures = {"ms": {name: 1e3 * median(own) for name, own in times.items()}}
    if peer := min(peers, key=figures["ms"].get, default=None):
        figures |= {"peer": peer, "lead": ratio(times[peer], times["steppe"])}
    return figures
