"""Checks that programs which should cost the same do: python bench/twins.py [ROW...]

Each comparison in twin_programs.py and input_twins.py has a program A and its twins. Every program
lives in its own process, so that its peak memory is its own, and takes turns with A on an otherwise
idle machine.
A ratio is the median over the rounds. The exit status is 1 if a limit is passed, or if programs
that must give equal results do not.
"""

import argparse
import contextlib
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from statistics import median

os.environ["KERAS_BACKEND"] = "steppe"

import input_twins
import keras
import numpy as np
import twin_programs
from memory import PeakGrowth
from twin_programs import Comparison, Twin

COMPARISONS = sorted(twin_programs.COMPARISONS + input_twins.COMPARISONS, key=lambda c: c.row)
MEMORY_LIMIT = 1.15
# Resident memory is read in whole MB, and Python's allocator takes it 1 MB at a time.
MEMORY_NOISE_MB = 2
RESULT_TOLERANCE = 1e-4
# A process has only one first run, so a limit on it takes the best of this many processes.
FIRST_RUNS = 3
LINE = "{:>4}  {:10}{:31}{:>9}{:>7}{:>7}{:>7}{:>6}{:>8}  {}"


@dataclass
class Measurement:
    first_seconds: float
    # After the first run, before rounding differences have had time to grow.
    result: list[np.ndarray]
    seconds: list[float] = field(default_factory=list)
    memory_mb: float = 0


def serve(twin: Twin, orders: Connection) -> None:
    """Runs the program once for each true order, and reports its memory at a false one."""
    keras.utils.set_random_seed(0)
    run, result = twin.prepare()

    def timed() -> float:
        began = time.perf_counter()
        run()
        return time.perf_counter() - began

    growth = PeakGrowth()
    first = Measurement(timed(), result())
    run()  # A step that made variables is traced a second time.
    orders.send(first)
    while orders.recv():
        orders.send(timed())
    orders.send(growth.mb())


@contextlib.contextmanager
def started(twin: Twin) -> Iterator[tuple[Connection, Measurement]]:
    # Forked, to import Keras only once. This process never runs the engine.
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(twin, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        measurement = ours.recv()
        yield ours, measurement
        ours.send(False)
        measurement.memory_mb = ours.recv()
    except EOFError:
        sys.exit(f"The process of a program failed, while {twin.name!r} was the newest.")
    finally:
        process.kill()
        process.join()


def measure(comparison: Comparison, rounds: int) -> list[Measurement]:
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(started(twin)) for twin in comparison.twins]
        for turn in range(rounds):
            for orders, measurement in workers[:: -1 if turn % 2 else 1]:
                orders.send(True)
                measurement.seconds.append(orders.recv())
    measurements = [measurement for _, measurement in workers]
    if any(twin.first_run_too for twin in comparison.twins):
        for twin, best in (FIRST_RUNS - 1) * list(zip(comparison.twins, measurements, strict=True)):
            if twin.first_run_too or best is measurements[0]:
                with started(twin) as (_, again):
                    best.first_seconds = min(best.first_seconds, again.first_seconds)
    return measurements


def agree(found: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    return all(
        np.abs(b - a).max() <= RESULT_TOLERANCE * np.abs(a).max()
        for b, a in zip(found, expected, strict=True)
    )


def report(comparison: Comparison, measurements: list[Measurement]) -> bool:
    """Prints a line for each program. Returns whether all are within their limits."""
    a, passed = measurements[0], True
    by_name = {twin.name: m for twin, m in zip(comparison.twins, measurements, strict=True)}
    for twin, b in zip(comparison.twins, measurements, strict=True):
        ratio = median(y / x for x, y in zip(a.seconds, b.seconds, strict=True)) / twin.work
        limit = twin.limit + twin.extra_seconds / median(a.seconds)
        first_ratio = b.first_seconds / a.first_seconds
        base_mb = by_name.get(twin.memory_as, a).memory_mb
        faults = {
            "time": ratio > limit,
            "first run": twin.first_run_too and first_ratio > (twin.first_limit or twin.limit),
            "memory": b.memory_mb > max(MEMORY_LIMIT * base_mb, base_mb + MEMORY_NOISE_MB),
            "results": comparison.equal_results and not agree(b.result, a.result),
        }
        failed = ", ".join(name for name, fault in faults.items() if fault)
        passed &= not failed
        cells = [
            f"{1e3 * median(b.seconds):.1f}",
            f"{ratio:.2f}",
            "-" if b is a else f"{limit:.2f}",
            f"{first_ratio:.2f}" if twin.first_run_too else "-",
            f"{b.memory_mb:.0f}",
            f"{b.memory_mb / max(base_mb, 1):.2f}",
            f"FAILED: {failed}" if failed else "A" if b is a else "ok",
        ]
        print(LINE.format(comparison.row, comparison.workload, twin.name, *cells), flush=True)
    return passed


def main() -> int:
    rows = sorted({comparison.row for comparison in COMPARISONS})
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", type=int, metavar="ROW", help=f"from {rows}")
    parser.add_argument("--rounds", type=int, help="by default, each comparison's own number")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(rows):
        parser.error(f"the rows are {rows}, not {sorted(unknown)}")

    print(
        LINE.format(
            "row", "workload", "program", "ms", "time", "limit", "first", "MB", "memory", ""
        )
    )
    chosen = [c for c in COMPARISONS if c.row in (args.rows or rows)]
    verdicts = [report(c, measure(c, args.rounds or c.rounds)) for c in chosen]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
