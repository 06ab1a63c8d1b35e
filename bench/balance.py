"""How evenly the plans for many threads share out each workload's training step.

    python bench/balance.py [WORKLOAD...] [--threads 4 16]

It reads the compiled programs and runs nothing, so it needs no more cores than one. Work is counted
as the cost model counts it. `serial` is the share that one thread does alone. `even` is the mean
thread's work over the busiest one's, in the rest. The exit status is 1 if over 5% is serial.
"""

import argparse
import math
import os
import re
import sys
from dataclasses import dataclass
from itertools import pairwise

os.environ["KERAS_BACKEND"] = "steppe"

import keras
import keras_workloads as workloads
from counting import Machine, rehearsed

import steppe

FLOPS_PER_CYCLE, ELEMENTS_PER_CYCLE = 48, 6
MOST_SERIAL = 0.05
CACHE_BYTES = 1 << 20


@dataclass
class Cycles:
    serial: float = 0
    shared: float = 0
    # The busiest thread's part of `shared`.
    busiest: float = 0

    def add(self, other: "Cycles", times: float = 1) -> None:
        self.serial += times * other.serial
        self.shared += times * other.shared
        self.busiest += times * other.busiest


def cycles_of_kernel(line: str) -> float:
    step = line.partition("  #")[0]
    shapes = [
        list(map(int, re.findall(r"\d+", s))) for s in re.findall(r"(?<!/)\(([\d, ]*)\)", step)
    ]
    if step.startswith("product"):
        return 2 * math.prod(shapes[0]) * shapes[1][-1] / FLOPS_PER_CYCLE
    if step.startswith(("gather", "copy unless")):
        return math.prod(shapes[-1]) / ELEMENTS_PER_CYCLE * step.startswith("gather")
    ops = len(step.partition("{")[2].split()) or 1
    return ops * math.prod(shapes[0] if shapes else []) / ELEMENTS_PER_CYCLE


def cycles_of(lines: list[str]) -> Cycles:
    """For the steps of a program's text, or of one body."""
    total = Cycles()
    starts = [i for i, line in enumerate(lines) if not line.startswith(" ")]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        step, inner = lines[start], lines[start + 1 : end]
        threads = int(found[1]) if (found := re.search(r"on (\d+) threads", step)) else 1
        share = 1 / threads
        if step.startswith("row blocks"):
            rows, blocks = map(int, re.findall(r"\d+", step)[:2])
            # The last body is that of the larger blocks.
            last = max(i for i, line in enumerate(inner) if line.startswith("  for"))
            body = cycles_of([line[4:] for line in inner[last + 1 :]])
            cycles = body.serial * rows / math.ceil(rows / blocks)
            ends = [blocks * part // threads * rows // blocks for part in range(threads + 1)]
            share = max(b - a for a, b in pairwise(ends)) / rows
        elif inner:
            steps = int(found[1]) if (found := re.match(r"scan over (\d+)", step)) else 1
            total.add(cycles_of([line[4:] for line in inner if line.startswith("  |")]), steps)
            continue
        else:
            cycles = cycles_of_kernel(step)
        total.add(Cycles(cycles) if threads == 1 else Cycles(0, cycles, cycles * share))
    return total


def plan_of(name: str, threads: int) -> Cycles:
    with rehearsed(Machine(threads, CACHE_BYTES)):
        model, data = workloads.WORKLOADS[name](**({"rows": 2048} if name == "mlp" else {}))
        batch = keras.tree.map_structure(lambda a: a[: data["batch_size"]], (data["x"], data["y"]))
        for _ in range(2):
            model.make_train_function()(batch)
        lines = steppe.config.last_program().splitlines()
    return cycles_of(lines[next(i for i in range(4, len(lines)) if lines[i][0] != " ") :])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(workloads.WORKLOADS), metavar="WORKLOAD")
    parser.add_argument("--threads", nargs="+", type=int, default=[4, 16])
    args = parser.parse_args()
    most = 0.0
    for name in args.names:
        for threads in args.threads:
            plan = plan_of(name, threads)
            serial = plan.serial / (plan.serial + plan.shared)
            even = plan.shared / threads / max(plan.busiest, 1)
            print(
                f"{name:10}{threads:3} threads: {serial:6.2%} serial, {even:4.0%} even", flush=True
            )
            most = max(most, serial)
    return int(most > MOST_SERIAL)


if __name__ == "__main__":
    sys.exit(main())
