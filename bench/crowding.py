"""What a busy core, or too many threads, costs each workload on two cores.

    python bench/crowding.py [WORKLOAD...] [--rounds 5]

A busy loop that is pinned to one core leaves a core and a half. `kept` is the workload's rate
beside that loop, over three quarters of its rate alone. `16 threads` is its time with that many
threads on the two cores, over its time with two. Each is a median over rounds of short turns. The
exit status is 1 if a workload other than `small` keeps under 85%, or 16 threads cost over 1.2x.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

os.environ["KERAS_BACKEND"] = "steppe"

from compare import GFLOP
from in_turns import on_keras, steps_on_the_cpu

LEAST_KEPT, MOST_COST = 0.85, 1.2
MANY_THREADS = 16


@contextlib.contextmanager
def busy_loop(core: int) -> Iterator[None]:
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as loop:
        try:
            os.sched_setaffinity(loop.pid, {core})
            yield
        finally:
            loop.send_signal(signal.SIGKILL)


def measure(name: str, cores: list[int], args: argparse.Namespace) -> bool:
    turn = on_keras(name, "float32", False, args.steps or steps_on_the_cpu(name))
    turn(2)
    alone, kept = [], []
    for round_ in range(args.rounds):
        alone.append(turn(2))
        with busy_loop(cores[round_ % 2]):
            kept.append(alone[-1] / turn(2) / 0.75)
    line = f"{name:10}{1e3 * median(alone):9.4g} ms  kept {median(kept):4.0%}"
    line += f" ({min(kept):.0%} to {max(kept):.0%})"
    cost = 1.0
    if not args.only_busy:
        # Each change of the count compiles anew, so these turns come last.
        turn(MANY_THREADS)
        cost = median(turn(MANY_THREADS) for _ in range(args.rounds)) / median(alone)
        line += f"  {MANY_THREADS} threads {cost:.2f}x"
    print(line, flush=True)
    return (name == "small" or median(kept) >= LEAST_KEPT) and cost <= MOST_COST


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(GFLOP), metavar="WORKLOAD")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, help="in a turn")
    parser.add_argument("--only-busy", action="store_true", help="leave out the 16 threads")
    args = parser.parse_args()
    if unknown := set(args.names) - GFLOP.keys():
        parser.error(f"the workloads are {', '.join(GFLOP)}, not {', '.join(sorted(unknown))}")
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        parser.error("it needs two cores")
    os.sched_setaffinity(0, cores)
    passed = [measure(name, cores, args) for name in args.names]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
