"""Large matrix products, as a share of the processor's multiply-add peak."""

from functools import partial

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.timing import in_turns, turn_of


def rates(dtype: str, size: int, rounds: int) -> dict[str, float]:
    """Each one's best turn says what it can do when the neighbours are quiet."""
    import numpy as np

    import steppe
    import steppe.numpy as xp

    rng = np.random.default_rng(0)
    a, b = (xp.array(rng.standard_normal((size, size))).astype(dtype) for _ in range(2))
    steppe.evaluate(a, b)
    product = turn_of(partial(steppe.function(xp.matmul), a, b))
    turns = {
        "product": lambda: 2 * size**3 / product(),
        "peak": partial(steppe.config.measure_peak_flops, dtype),
    }
    return {name: max(found) / 1e9 for name, found in in_turns(turns, rounds).items()}


def measure(run: Run):
    for dtype in run.cases:
        yield dtype, run.alone(rates, dtype, run.options.size, run.rounds)


def report(rows: Rows) -> str:
    lines = {
        "Peak, GFLOP/s": lambda row: row["peak"],
        "Share reached": lambda row: tables.share(row["product"] / row["peak"]),
    }
    return tables.by_column(rows, lines)


BENCHMARK = Benchmark(
    measure,
    report,
    cases=["float32", "float64", "bfloat16"],
    rounds=9,
    options={"size": (2048, "of the square matrices")},
)
