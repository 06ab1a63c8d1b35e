"""Looks for performance cliffs: make cliffs CLIFFS_FLAGS="--first 1000 --count 200"

Each seed gives a random program and a rewrite of it that means the same. The two take turns, the
first is also timed without its plan, and its kernels are held against their floors. The exit status
is 1 unless 97% of the pairs are within 1.15x and all within 1.5x, no plan is over 1.1x, and all
results agree.
"""

import argparse
import math
import os
import sys
from collections import Counter

os.environ["KERAS_BACKEND"] = "steppe"

from cliffs.costs import apart, count_ratio, plan_ratio, slow_kernels, time_ratio
from cliffs.pairs import draw_pair
from cliffs.search import LIMIT, compare, shrink
from steppe import TraceError

SHARE_WITHIN, WORST, PLAN_LIMIT = 0.97, 1.5, 1.1
PROFILED_TOGETHER = 25


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "cliffs", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("seeds", nargs="*", type=int, metavar="SEED", help="in place of a range")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--counts", action="store_true", help="compare planned work, not time")
    parser.add_argument("--skip", nargs="+", default=[], choices=["plans", "kernels", "shrinking"])
    parser.add_argument("--dump", action="store_true", help="print the plans of what is found")
    args = parser.parse_args()
    if args.count < 1:
        parser.error("--count must be positive")
    args.seeds = args.seeds or range(args.first, args.first + args.count)
    args.skip += ["plans", "kernels"] * args.counts
    return args


def main() -> int:
    args = parse_arguments()
    measure = count_ratio if args.counts else time_ratio
    ratios, plans, tally, waiting = [], [], Counter(), {}
    for seed in args.seeds:
        try:
            found = compare(draw_pair(seed), measure)
        except TraceError as error:
            ratios.append(math.inf)
            print(f"{seed}: it cannot be traced: {error}")
            continue
        ratios.append(apart(found.ratio))
        if not args.counts and found.results_differ():
            tally["differ"] += 1
            print(f"{seed}: the results differ\n{found.listing()}")
        if "plans" not in args.skip:
            plans.append(plan_ratio(found.a, PLAN_LIMIT))
            if plans[-1] > PLAN_LIMIT:
                print(f"{seed}: A takes {plans[-1]:.2f}x its unplanned time\n{found.listing()}")
                print(found.a.plan() * args.dump, end="")
        if ratios[-1] > LIMIT:
            small = found if "shrinking" in args.skip else shrink(found, measure)
            shrunk = f", and {small.ratio:.2f}x when shrunk" * (small is not found)
            print(f"{seed}: {found.pair.rewrite}: B takes {found.ratio:.2f}x{shrunk}")
            print(small.listing(), *[small.a.plan(), small.b.plan()] * args.dump, sep="\n")
        waiting |= {} if "kernels" in args.skip else {seed: found.a}
        if len(waiting) == PROFILED_TOGETHER or (waiting and seed == args.seeds[-1]):
            for owner, kernels in slow_kernels(waiting).items():
                for kernel in kernels:
                    figures = f"{kernel.times_floor:.0f}x its floor and {kernel.share:.0%} of A"
                    print(f"{owner}: {kernel.name} takes {figures}, in {kernel.statement}")
                tally["slow kernels"] += len(kernels)
            waiting.clear()
        sys.stdout.flush()

    within = sum(ratio <= LIMIT for ratio in ratios) / len(ratios)
    over = sum(ratio > WORST for ratio in ratios)
    print(f"{len(ratios)} pairs: {within:.1%} within {LIMIT}x, {over} over {WORST}x,", end=" ")
    print(f"the worst {max(ratios):.2f}x. The results of {tally['differ']} differ.")
    bad_plans = sum(ratio > PLAN_LIMIT for ratio in plans)
    if plans:
        print(f"{bad_plans} plans are over {PLAN_LIMIT}x, and the worst takes {max(plans):.2f}x.")
    if "kernels" not in args.skip:
        print(f"{tally['slow kernels']} kernels are far from their floors.")
    return int(within < SHARE_WITHIN or bool(over or bad_plans or tally["differ"]))


if __name__ == "__main__":
    sys.exit(main())
