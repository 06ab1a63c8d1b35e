"""The gradients of recursions and of Gaussian processes on one core, beside JAX."""

import os
from functools import partial

import numpy as np

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run, short_leads
from bench.runner.timing import race
from bench.workloads.recursions import MODELS


def agree(ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
    tolerance = 1e-9 if ours[0].dtype == "float64" else 1e-3
    return np.allclose(np.append(*ours), np.append(*theirs), tolerance, tolerance)


def measure(run: Run):
    pin = partial(os.sched_setaffinity, 0, {max(os.sched_getaffinity(0))})
    with run.workers(preexec_fn=pin) as workers:
        for name in run.cases:
            for worker in workers:
                worker.prepare("bench.workloads.recursions:prepare", name)
            results = [worker.ask("results") for worker in workers]
            fault = {} if agree(results[0], results[-1]) else {"fault": "the results differ"}
            yield name, race(workers, run.rounds, "turn") | fault


def report(rows: Rows) -> str:
    in_microseconds = {
        name: row | {"ms": {engine: 1e3 * ms for engine, ms in row["ms"].items()}}
        for name, row in rows.items()
    }
    return tables.raced("Model", in_microseconds)


BENCHMARK = Benchmark(
    measure, report, cases=list(MODELS), peers=["jax"], rounds=5, misses=short_leads
)
