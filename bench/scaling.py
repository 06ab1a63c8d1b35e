"""How a training step grows at ten times each workload's rows or length.

    python bench/scaling.py [workload ...]

It compares the engine's counts of work, the planned peak, and the CPU time and measured memory of a
step, each size in its own process. `albert` has two layers here. The exit status is 1 if FLOPs or
memory grow over elevenfold, or other work or time over fifteenfold; attention's work is exempt.
"""

import argparse
import multiprocessing
import os
import sys
import time

os.environ["KERAS_BACKEND"] = "steppe"

import keras
import keras_workloads as workloads
from memory import PeakGrowth

import steppe

# The workload, its fixed options, and the one that grows, with its usual value.
CASES = [
    ("lstm", {}, "batch", 256),
    ("lstm", {}, "steps", 300),
    ("forecast", {"rows": 6000}, "batch", 600),
    ("forecast", {"rows": 600}, "steps", 60),
    ("mlp", {"rows": 20_480, "held_out": 1}, "batch", 2048),
    ("small", {}, "batch", 32),
    ("convnet", {}, "batch", 128),
    ("albert", {"depth": 2}, "batch", 2),
    ("albert", {"depth": 2}, "length", 512),
]
# A larger step may compute some values twice, to save their memory.
LIMITS = {"flops": 11, "elements": 15, "planned MB": 11, "measured MB": 11, "ms": 15}
QUADRATIC_IN_ATTENTION = {"flops", "elements", "ms"}
# Below this, resident memory says more about Python than about the step.
NOISE_MB = 10


def measure(name, options):
    keras.utils.set_random_seed(0)
    model, data = workloads.WORKLOADS[name](**options)
    batch = keras.tree.map_structure(lambda a: a[: data["batch_size"]], (data["x"], data["y"]))
    growth = PeakGrowth()
    step = model.make_train_function()
    model.optimizer.build(model.trainable_variables)
    step.peak_bytes(batch)  # The first trace builds the metrics.
    planned = step.peak_bytes(batch)
    step(batch)  # The first one waits for fresh memory.
    times, before = [], steppe.config.counters()
    while sum(times) < 0.5:
        began = time.process_time()
        step(batch)
        times.append(time.process_time() - began)
    after = steppe.config.counters()
    return {
        "flops": (after.product_flops - before.product_flops) / len(times),
        "elements": (after.elements - before.elements) / len(times),
        "planned MB": planned / 2**20,
        "measured MB": max(growth.mb(), NOISE_MB),
        "ms": 1e3 * min(times),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads.WORKLOADS))
    chosen, is_linear = parser.parse_args().workloads, True
    for name, fixed, option, value in (case for case in CASES if case[0] in chosen):
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            usual, tenfold = (
                pool.apply(measure, (name, fixed | {option: factor * value})) for factor in (1, 10)
            )
        ratios = {key: tenfold[key] / usual[key] for key in LIMITS}
        exempt = QUADRATIC_IN_ATTENTION if option == "length" else set()
        is_linear &= all(ratios[key] <= LIMITS[key] for key in LIMITS.keys() - exempt)
        figures = "  ".join(f"{key} {usual[key]:.3g} x{ratios[key]:.1f}" for key in LIMITS)
        print(f"{name:9}{option:7}{figures}", flush=True)
    return int(not is_linear)


if __name__ == "__main__":
    sys.exit(main())
