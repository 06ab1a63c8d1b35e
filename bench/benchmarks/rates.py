"""Measures this machine's row of the table in src/system/rates.cpp."""

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run


def measure(run: Run):
    yield "all", run.alone("bench.cores.rates:measure")


def report(rows: Rows) -> str:
    return tables.table(["Rate", "Value"], rows["all"].items())


BENCHMARK = Benchmark(measure, report, cases=["all"], rounds=None)
