"""Simulates a training step on a described machine with up to 64 cores. Nothing is timed."""

from bench.benchmarks.training import GFLOP
from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.workers import Failed

KINDS = ["avx2", "avx512", "hybrid"]
# A seed of the survey, or a workload with arguments, as in lstm,units=512,batch=32.
CASES = rf"\d+|({'|'.join(GFLOP)})(,\w+=[\w.]+)*"


def measure(run: Run):
    options = run.options
    if options.machine not in KINDS:
        raise Failed(f"the machines are {', '.join(KINDS)}, not {options.machine}")
    with run.worker() as worker:
        for case in run.cases:
            arguments = case, options.machine, options.cores, options.explain
            yield from worker.call("bench.cores.scaling:simulated", *arguments).items()


def report(rows: Rows) -> str:
    counts = list(next(iter(rows.values()))["efficiency"])
    columns = {
        f"{n} cores": lambda row, n=n: tables.share(row["efficiency"][n]) for n in counts[1:]
    }
    columns[f"Workspace on {counts[-1]}, MB"] = lambda row: row["workspace MB"][counts[-1]]
    return tables.by_row("Workload", rows, columns)


BENCHMARK = Benchmark(
    measure,
    report,
    cases=list(GFLOP),
    other_cases=CASES,
    rounds=None,
    options={
        "cores": ([1, 8, 16, 32, 64], "counts; efficiency is relative to the least"),
        "machine": ("avx2", ", ".join(KINDS)),
        "explain": (0, "show so many of the costliest steps"),
    },
)
