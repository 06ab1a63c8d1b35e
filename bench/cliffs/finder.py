"""Goes through seeds, and prints each cliff that it finds."""

import math
from typing import Any

from bench.cliffs.costs import apart, plan_ratio, slow_kernels, time_ratio
from bench.cliffs.pairs import draw_pair
from bench.cliffs.search import LIMIT, compare, shrink
from steppe import TraceError

SHARE_WITHIN, WORST, PLAN_LIMIT = 0.97, 1.5, 1.1
PROFILED_TOGETHER = 25


def print_slow_kernels(steps: dict[int, Any]) -> None:
    for seed, kernels in slow_kernels(steps).items():
        for kernel in kernels:
            figures = f"{kernel.times_floor:.0f}x its floor and {kernel.share:.0%} of A"
            print(f"{seed}: {kernel.name} takes {figures}, in {kernel.statement}")


def find(seeds: list[int], is_quick: bool, dumps: bool) -> dict[str, Any]:
    ratios, plans, differing, waiting = [], [], 0, {}
    for seed in seeds:
        try:
            found = compare(draw_pair(seed), time_ratio)
        except TraceError as error:
            ratios.append(math.inf)
            print(f"{seed}: it cannot be traced: {error}")
            continue
        ratios.append(apart(found.ratio))
        if found.results_differ():
            differing += 1
            print(f"{seed}: the results differ\n{found.listing()}")
        plans.append(plan_ratio(found.a, PLAN_LIMIT))
        if plans[-1] > PLAN_LIMIT:
            print(f"{seed}: A takes {plans[-1]:.2f}x its unplanned time\n{found.listing()}")
            print(found.a.plan() * dumps, end="")
        if ratios[-1] > LIMIT:
            small = found if is_quick else shrink(found, time_ratio)
            shrunk = f", and {small.ratio:.2f}x when shrunk" * (small is not found)
            print(f"{seed}: {found.pair.rewrite}: B takes {found.ratio:.2f}x{shrunk}")
            print(small.listing(), *[small.a.plan(), small.b.plan()] * dumps, sep="\n")
        waiting |= {} if is_quick else {seed: found.a}
        if len(waiting) == PROFILED_TOGETHER or (waiting and seed == seeds[-1]):
            print_slow_kernels(waiting)
            waiting.clear()

    within = sum(ratio <= LIMIT for ratio in ratios)
    over, slow_plans = sum(x > WORST for x in ratios), sum(x > PLAN_LIMIT for x in plans)
    faults = {
        f"under {SHARE_WITHIN:.0%} are within {LIMIT}x": within < SHARE_WITHIN * len(ratios),
        f"a pair is over {WORST}x apart": over,
        "a plan is slower than none": slow_plans,
        "results differ": differing,
    }
    return {
        "Pairs": len(ratios),
        f"Within {LIMIT}x": within,
        f"Over {WORST}x": over,
        "Worst ratio": max(ratios),
        f"Plans over {PLAN_LIMIT}x": slow_plans,
        "Worst plan": max(plans, default=None),
        "fault": "; ".join(text for text, is_there in faults.items() if is_there),
    }
