"""How a training step's time and memory grow with ten times its rows or length."""

import time

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.memory import PeakGrowth

# The workload and the argument that grows, with that one's usual value and the fixed arguments.
CASES = {
    "lstm:batch": (256, {}),
    "lstm:steps": (300, {}),
    "forecast:batch": (600, {"rows": 6000}),
    "forecast:steps": (60, {"rows": 600}),
    "mlp:batch": (2048, {"rows": 20_480, "held_out": 1}),
    "small:batch": (32, {}),
    "convnet:batch": (128, {}),
    "albert:batch": (2, {"depth": 2}),
    "albert:length": (512, {"depth": 2}),
}
SECONDS_TO_TIME = 0.5
# Below this, resident memory says more about Python than about the step.
NOISE_MB = 10
# A larger step may compute some values twice, to save their memory.
LIMITS = {"CPU time": 15, "Memory": 11}


def costs(name: str, arguments: dict[str, int]) -> dict[str, float]:
    import keras

    import steppe
    from bench.workloads.keras_models import WORKLOADS, first_batches

    steppe.config.set_threads(1)  # Waiting threads would add CPU time.
    keras.utils.set_random_seed(0)
    model, data = WORKLOADS[name](**arguments)
    batch = tuple(first_batches(data, 1)[part] for part in "xy")
    growth, step, times = PeakGrowth(), model.make_train_function(), []
    model.optimizer.build(model.trainable_variables)
    step.peak_bytes(batch)  # The first trace builds the metrics.
    step(batch)  # The first step waits for fresh memory.
    while sum(times) < SECONDS_TO_TIME:
        began = time.process_time()
        step(batch)
        times.append(time.process_time() - began)
    return {"CPU time": min(times), "Memory": max(growth.mb(), NOISE_MB)}


def measure(run: Run):
    for case in run.cases:
        (name, grown), (value, fixed) = case.split(":"), CASES[case]
        usual, tenfold = (run.alone(costs, name, fixed | {grown: n * value}) for n in (1, 10))
        yield case, {key: tenfold[key] / usual[key] for key in usual}


def report(rows: Rows) -> str:
    columns = {key: lambda row, key=key: f"{row[key]:.1f}x" for key in LIMITS}
    return tables.by_row("Ten times", rows, columns)


def misses(rows: Rows) -> list[str]:
    """Attention's time is quadratic in the length."""
    return [
        f"`{case}`: {key} should grow {limit}x at most"
        for case, row in rows.items()
        for key, limit in LIMITS.items()
        if row[key] > limit and (case, key) != ("albert:length", "CPU time")
    ]


BENCHMARK = Benchmark(measure, report, cases=list(CASES), rounds=None, misses=misses)
