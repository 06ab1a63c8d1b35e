"""Looks for new cliffs: times random programs beside rewrites that mean the same."""

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run


def measure(run: Run):
    options = run.options
    for case in run.cases:
        first, count = (options.first, options.count) if case == "range" else (int(case), 1)
        seeds = list(range(first, first + count))
        yield case, run.alone("bench.cliffs.finder:find", seeds, options.quick, options.dump)


def report(rows: Rows) -> str:
    # Single seeds are looked at one by one, and say nothing of the whole.
    shown = [rows["range"]] if "range" in rows else list(rows.values())
    keys = [key for key in shown[0] if key != "fault"]
    return tables.table(keys, ([row[key] for key in keys] for row in shown))


BENCHMARK = Benchmark(
    measure,
    report,
    cases=["range"],
    other_cases=r"\d+",
    rounds=None,
    options={
        "first": (8_000_000, "the range's first seed"),
        "count": (200, "of seeds in the range"),
        "quick": (False, "neither shrink pairs, nor hold kernels against their floors"),
        "dump": (False, "print the plans of what is found"),
    },
)
