"""Prediction through sixteen Dense(2048) layers in float32, int8 and int4, beside ONNX Runtime."""

import tempfile
from functools import partial
from pathlib import Path

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Run
from bench.runner.timing import race

PROGRAMS = {"steppe": "dense_on_keras", "onnxruntime": "dense_on_onnx_runtime"}


def measure(run: Run):
    for form in run.cases:
        with tempfile.TemporaryDirectory() as folder, run.workers() as workers:
            for worker in workers:
                program = f"bench.workloads.inference:{PROGRAMS[worker.engine]}"
                worker.prepare(program, form, Path(folder, "model.onnx"))
            for rows in run.options.rows:
                yield f"{form} at batch {rows}", race(workers, run.rounds, "batch", rows)


BENCHMARK = Benchmark(
    measure,
    partial(tables.raced, "Weights"),
    cases=["float32", "int8", "int4"],
    peers=["onnxruntime"],
    rounds=7,
    options={"rows": ([1, 4, 64], "of a batch")},
    needs=["onnx"],
)
