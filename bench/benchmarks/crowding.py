"""What a busy core, or too many threads, costs a training step on two cores."""

import os
import subprocess
from functools import partial
from statistics import median

from bench.benchmarks import training
from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.timing import Turn, in_turns, ratio
from bench.runner.workers import Failed

MANY_THREADS = 16
# A busy loop on one of two cores leaves a core and a half.
FAIR_SHARE = 0.75
LEAST_KEPT, MOST_COST = 0.85, 1.2


def beside_busy_loop(turn: Turn, core: int) -> float:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as loop:
        try:
            os.sched_setaffinity(loop.pid, {core})
            return turn()
        finally:
            loop.kill()


def measure(run: Run):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise Failed("it needs two cores")
    for case in run.cases:
        with run.worker(preexec_fn=partial(os.sched_setaffinity, 0, cores)) as worker:
            training.prepare([worker], case)
            (turn := partial(worker.ask, "turn", 2))()
            turns = {"alone": turn, "busy": partial(beside_busy_loop, turn, cores[0])}
            times = in_turns(turns, run.rounds)
            # Each change of the count compiles anew, so these turns come last.
            _, *many = (worker.ask("turn", MANY_THREADS) for _ in range(run.rounds + 1))
        kept = ratio(times["alone"], times["busy"]) / FAIR_SHARE
        yield case, {"kept": kept, "many threads": median(many) / median(times["alone"])}


def report(rows: Rows) -> str:
    lines = {
        "Kept": lambda row: tables.share(row["kept"]),
        f"{MANY_THREADS} threads": lambda row: tables.times(row["many threads"]),
    }
    return tables.by_column(rows, lines)


def misses(rows: Rows) -> list[str]:
    """`small` is exempt from the first limit."""
    starved = [name for name, row in rows.items() if row["kept"] < LEAST_KEPT and name != "small"]
    slowed = [name for name, row in rows.items() if row["many threads"] > MOST_COST]
    return [f"`{name}` should keep {LEAST_KEPT:.0%}" for name in starved] + [
        f"many threads should cost `{name}` {MOST_COST}x at most" for name in slowed
    ]


BENCHMARK = Benchmark(measure, report, cases=list(training.GFLOP), misses=misses)
