"""Holds the simulator of `cores` against real timings on this machine, or fits it to them."""

import os
from statistics import median

from bench.benchmarks.cores import CASES
from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.workers import Failed


def measure(run: Run):
    if max(run.options.cores) > (own := len(os.sched_getaffinity(0))):
        raise Failed(f"this machine has {own} cores; `cores` simulates more")
    with run.worker() as worker:
        worker.prepare("bench.cores.scaling:comparing", run.options.cores, run.rounds)
        for case in run.cases:
            yield from worker.ask("compare", case).items()
        if run.options.fit:
            worker.ask("fit")


def report(rows: Rows) -> str:
    lines = []
    for cores in next(iter(rows.values()))["real ms"]:
        errors = [abs(x["simulated ms"][cores] / x["real ms"][cores] - 1) for x in rows.values()]
        lines.append([cores, len(errors), tables.share(median(errors)), tables.share(max(errors))])
    return tables.table(["Cores", "Steps", "Median error", "Worst"], lines)


BENCHMARK = Benchmark(
    measure,
    report,
    # The factors were fitted to seeds 42 to 97.
    cases=[str(seed) for seed in range(14)],
    other_cases=CASES,
    rounds=1,
    options={"cores": ([1, 2], "counts"), "fit": (False, "then rewrite cores/factors.json")},
)
