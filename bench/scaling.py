"""How a training step's cost changes with its size, and with the number of cores.

    python bench/scaling.py [WORKLOAD...]

takes ten times each workload's rows or length. It compares the engine's counts of work, the planned
peak, and the CPU time and measured memory of a step, each size in its own process. `albert` has two
layers here. The exit status is 1 if FLOPs or memory grow over elevenfold, or other work or time
over fifteenfold; attention's work is exempt.

    python bench/scaling.py lstm lstm,units=512,batch=32 7 --cores 1 2 8 16 64

times workloads and seeds of the survey on the cores that this machine has, and simulates them on
all those counts. The exit status is 1 if more cores make one slower. See docs/cores.md.
"""

import argparse
import multiprocessing
import os
import sys
import time
from pathlib import Path

os.environ["KERAS_BACKEND"] = "steppe"

import keras
import keras_workloads as workloads
from cores import calibration, rates
from cores.cases import cases_named
from cores.machines import MACHINES
from cores.table import Table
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


def grows_linearly(chosen):
    is_linear = True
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
    return is_linear


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", default=list(workloads.WORKLOADS), metavar="WORKLOAD_OR_SEED")
    add("--cores", nargs="+", type=int, metavar="COUNT")
    add("--machine", choices=MACHINES, help="simulate only, on this kind of machine")
    add("--explain", type=int, default=0, metavar="STEPS", help="show the costliest, as simulated")
    add("--record", type=Path, metavar="FILE", help="add the real timings and their plans to it")
    add("--fit", type=Path, metavar="FILE", help="fit the simulator's factors to such a record")
    add("--check", type=Path, metavar="FILE", help="give the simulator's errors on such a record")
    add("--rates", action="store_true", help="measure the rates of the instruction set in use")
    args = parser.parse_args()
    if args.rates:
        print(", ".join(f"{name} {rate:.4g}" for name, rate in rates.measure().items()))
        return 0
    if args.fit:
        calibration.fit(calibration.read_timings(args.fit))
    if args.fit or args.check:
        return int(not calibration.check(calibration.read_timings(args.check or args.fit)))
    if not args.cores:
        return int(not grows_linearly(args.names))
    if min(args.cores) < 1:
        parser.error("--cores takes positive counts")
    table = Table(args.machine, args.record, args.explain)
    verdicts = [table.add(case, sorted(args.cores)) for case in cases_named(args.names)]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
