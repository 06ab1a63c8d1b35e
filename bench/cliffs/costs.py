"""What steps cost: against each other, against their unplanned form, and against the machine."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

import numpy as np

import steppe
from bench.cliffs.programs import Step
from steppe._engine import plan_overrides

TURN_SECONDS = 0.002
# A ratio within its limit is believed after the first count of rounds, and any other after both.
ROUNDS, MORE_ROUNDS = 7, 24
# A kernel is reported if it takes this many times its floor, and this share of its program.
FLOOR_FACTOR, FLOOR_SHARE = 6, 0.25


def warm_up(step: Step) -> int:
    """Gives the number of runs in a turn."""
    for _ in range(3):
        began = time.perf_counter()
        step.run()
    return math.ceil(TURN_SECONDS / (time.perf_counter() - began))


def turn(step: Step, runs: int) -> float:
    began = time.perf_counter()
    for _ in range(runs):
        step.run()
    return (time.perf_counter() - began) / runs


def apart(ratio: float) -> float:
    """Either side may be the slow one."""
    return max(ratio, 1 / ratio)


def time_ratio(a: Step, b: Step, work: float, limit: float) -> float:
    """B's time over A's, where B has `work` times as much to do."""
    runs_a, runs_b = warm_up(a), warm_up(b)

    def ratios(rounds: int) -> list[float]:
        return [turn(b, runs_b) / turn(a, runs_a) / work for _ in range(rounds)]

    found = ratios(ROUNDS)
    if apart(median(found)) > limit:
        found += ratios(MORE_ROUNDS)
    return median(found)


@contextlib.contextmanager
def unplanned() -> Iterator[None]:
    plan_overrides.begin(unplanned=True)
    try:
        yield
    finally:
        plan_overrides.end()


def plan_ratio(step: Step, limit: float) -> float:
    """Its time over that without row blocks and the other planned passes."""

    def best() -> float:
        runs = warm_up(step)
        return min(turn(step, runs) for _ in range(3))

    def ratio() -> float:
        planned = best()
        with unplanned():
            return planned / best()

    if (first := ratio()) <= limit:
        return first
    plan = step.plan()
    with unplanned():
        is_unplanned = step.plan() == plan
    return 1.0 if is_unplanned else median(ratio() for _ in range(MORE_ROUNDS))


@dataclass(frozen=True)
class SlowKernel:
    name: str
    statement: str
    times_floor: float
    share: float


def slow_kernels(steps: dict[int, Step]) -> dict[int, list[SlowKernel]]:
    """One profile serves them all, since it takes a while to measure the machine."""
    runs = {seed: warm_up(step) for seed, step in steps.items()}
    with steppe.profile() as profile:
        for seed, step in steps.items():
            turn(step, 3 * runs[seed])
    machine, found = profile.data["machine"], {}
    for seed, step in steps.items():
        kernels = [kernel for kernel in profile.data["kernels"] if kernel["function"] == step.name]
        total, found[seed] = sum(kernel["seconds"] for kernel in kernels), []
        for kernel in kernels:
            # A vector op handles a quarter as many elements as two multiply-adds have FLOPs.
            arithmetic = (kernel["flops"] + 4 * kernel["elements"]) / machine["peak_flops"][
                "float32"
            ]
            floor = max(arithmetic, kernel["bytes"] / machine["bytes_per_second"] / 4, 1e-9)
            if kernel["seconds"] > max(FLOOR_FACTOR * floor, FLOOR_SHARE * total):
                name = "backward " * kernel["backward"] + kernel["kernel"]
                figures = kernel["seconds"] / floor, kernel["seconds"] / total
                found[seed].append(SlowKernel(name, kernel["layer"], *figures))
    return found


def agree(a: Step, b: Step) -> bool:
    """Loosely, as a rounding may tip a comparison. Random programs in tests/fuzz are exact."""
    return all(
        np.linalg.norm(np.asarray(x) - np.asarray(y)) <= 0.02 * np.linalg.norm(x) + 1e-6
        for x, y in zip(a.run(), b.run(), strict=True)
    )
