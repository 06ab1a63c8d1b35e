"""How the time to trace and compile a training step grows with ten times the layers."""

from functools import partial

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run

MODELS = "dense differing_widths residual convolutions attention unrolled recurrent outputs".split()
COUNTS = 20, 200
MOST_GROWTH = 12


def measure(run: Run):
    with run.worker() as worker:
        seconds = partial(worker.call, "bench.workloads.deep_models:seconds_to_compile")
        seconds("dense", 2, 8)
        # Each round has another width, so that no program is found in the cache. The widest is
        # first, or each round would also wait for the system to clear a larger workspace.
        widths = [64 + 4 * i for i in reversed(range(run.rounds))]
        for name in run.cases:
            yield name, {str(n): 1e3 * min(seconds(name, n, x) for x in widths) for n in COUNTS}


def report(rows: Rows) -> str:
    columns = {f"{n} layers, ms": lambda row, n=n: row[str(n)] for n in COUNTS}
    return tables.by_row("Model", rows, columns)


def misses(rows: Rows) -> list[str]:
    few, many = map(str, COUNTS)
    slow = [name for name, row in rows.items() if row[many] > MOST_GROWTH * row[few]]
    return [f"`{name}` should grow {MOST_GROWTH}x at most" for name in slow]


BENCHMARK = Benchmark(measure, report, cases=MODELS, misses=misses)
