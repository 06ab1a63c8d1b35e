"""What profiling costs in time and memory, and whether its accounts add up to the wall clock."""

import contextlib
import os
import statistics
import time

os.environ["KERAS_BACKEND"] = "steppe"

import numpy as np
from keras_workloads import WORKLOADS
from memory import PeakGrowth

import steppe


def overhead(name: str, steps: int, rounds: int) -> None:
    """Profiled and plain epochs take turns. Starting and stopping a profile are timed apart."""
    model, data = WORKLOADS[name]()
    rows = steps * data["batch_size"]
    data = {"x": data["x"][:rows], "y": data["y"][:rows], "batch_size": data["batch_size"]}
    model.fit(**data, verbose=0)
    ratios, fixed, shares = [], [], []
    for turn in range(rounds):
        seconds = {}
        for is_profiled in (turn % 2 == 0, turn % 2 == 1):
            outer = time.perf_counter()
            with steppe.profile() if is_profiled else contextlib.nullcontext() as profile:
                start = time.perf_counter()
                model.fit(**data, verbose=0)
                seconds[is_profiled] = time.perf_counter() - start
            if profile:
                fixed.append(time.perf_counter() - outer - seconds[True])
                in_layers = sum(kernel["seconds"] for kernel in profile.data["kernels"])
                others = profile.seconds - profile.phases["compute"]
                shares.append((in_layers + others) / seconds[True])
        ratios.append(seconds[True] / seconds[False])
    print(
        f"{name}: {statistics.median(ratios) - 1:+.1%} with a profile, over {rounds} pairs; layers "
        f"and other phases add up to {min(shares):.1%} to {max(shares):.1%} of the clock; starting "
        f"and stopping take {statistics.median(fixed):.2f} s"
    )


def endurance() -> None:
    total = steppe.Variable(np.zeros(8, "float32"))
    step = steppe.function(lambda x: total.assign_add(x.sum(0)))
    x = steppe.numpy.ones((4, 8), "float32")
    step(x)
    growth, marks = PeakGrowth(), []
    with steppe.profile():
        for count in range(1, 1_000_001):
            step(x)
            if count in (10_000, 100_000, 1_000_000):
                marks.append(f"{growth.mb()} MB after {count:,} steps")
    print("memory has grown by", ", ".join(marks))


if __name__ == "__main__":
    endurance()
    overhead("small", steps=1000, rounds=30)
    overhead("lstm", steps=2, rounds=24)
