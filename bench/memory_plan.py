"""Planned and measured memory of `albert`, under a limit and at growing lengths.

    python bench/memory_plan.py

Each case runs in its own process. The plan is asked for before the first step, and the weights,
which exist before the measurement starts, are taken off it. The exit status is 1 if a plan is off
by over 10%, if a limit changes the losses or costs over 1.4x, or if memory outgrows the length.
"""

import multiprocessing
import os
import sys
import time
from dataclasses import dataclass

os.environ["KERAS_BACKEND"] = "steppe"

import keras
import keras_workloads as workloads
import numpy as np
from memory import PeakGrowth

import steppe

STEPS = 2


@dataclass
class Outcome:
    planned_mb: float
    measured_mb: float
    seconds: float
    losses: list[float]


def train(limit: float | None, options: dict[str, int]) -> Outcome:
    keras.utils.set_random_seed(0)
    model, data = workloads.albert(**options)
    if limit:
        steppe.config.memory_limit = int(limit)
    weights = sum(4 * int(np.prod(w.shape)) for w in model.weights)
    growth = PeakGrowth()
    planned = model.make_train_function().peak_bytes((data["x"], data["y"])) - weights
    losses = []
    for _ in range(STEPS):
        began = time.perf_counter()
        losses.append(float(model.train_on_batch(data["x"], data["y"])[0]))
    return Outcome(planned / 2**20, growth.mb(), time.perf_counter() - began, losses)


def case(name: str, limit: float | None = None, **options: int) -> Outcome:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        outcome = pool.apply(train, (limit, options))
    print(
        f"{name:28}planned {outcome.planned_mb:5.0f} MB  measured {outcome.measured_mb:5.0f} MB  "
        f"step {outcome.seconds:5.2f} s  losses {np.round(outcome.losses, 5)}",
        flush=True,
    )
    return outcome


def main() -> int:
    free, limited = case("batch 16", batch=16), case("batch 16, 4 GB", 4e9, batch=16)
    lengths = [case(f"2 layers, length {n}", depth=2, length=n) for n in (1024, 2048, 4096)]
    short, middle, long = (outcome.measured_mb for outcome in lengths)
    faults = {
        "a plan is off": any(
            abs(o.planned_mb - o.measured_mb) > 0.1 * o.measured_mb
            for o in [free, limited, *lengths]
        ),
        "the limit changes the losses": not np.allclose(limited.losses, free.losses, 1e-4, 0),
        "the limit costs too much": limited.seconds > 1.4 * free.seconds,
        # Twice the added length adds twice the memory, and four times if it is quadratic.
        "memory outgrows the length": long - middle > 2.5 * (middle - short),
    }
    print("; ".join(name for name, fault in faults.items() if fault) or "ok")
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main())
