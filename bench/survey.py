"""Times seeded random models on steppe and on Keras's other backends, which take turns.

    bench/peers.sh
    python bench/survey.py [SEED...]

A step goes through `train_on_batch` or `predict_on_batch`. A lead is the median, over the rounds,
of the fastest peer's time over steppe's. The exit status is 1 if one is under 1, or if their
geometric mean is under 2.5 in training or 2 in prediction.
"""

import argparse
import contextlib
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import geometric_mean, median

from applications import PEER_ENVIRONMENTS
from compare import environment_for, peer_python

LEADS = {"train": 2.5, "predict": 2}
TURN_SECONDS, WARM_UP_STEPS = 0.04, 2
# A peer that is this many times as slow as the best one takes no more turns.
OUTRUN = 1.7
LINE = "{:>4} {:48}{:>6} {:15}{:9}{:>10}{:>10} {:11}{:>6}"


def warms_up(step: Callable[[], object]) -> bool:
    """False where TensorFlow lacks a gradient, as it does for a slice update."""
    try:
        for _ in range(WARM_UP_STEPS):
            step()
    except LookupError:
        if os.environ["KERAS_BACKEND"] != "tensorflow":
            raise
        return False
    return True


def serve() -> None:
    """Answers a seed with its model's description, and a phase with the seconds of a step."""
    import survey_models

    steps = {}
    for order in map(str.strip, sys.stdin):
        if order.isdigit():
            drawn = survey_models.draw(int(order))
            steps = survey_models.steps(drawn)
            steps = {phase: step for phase, step in steps.items() if warms_up(step)}
            print(drawn.title, drawn.batch, drawn.shape, sep="\t", flush=True)
            continue
        if order not in steps:
            print(math.inf, flush=True)
            continue
        began, count = time.perf_counter(), 0
        while time.perf_counter() - began < TURN_SECONDS:
            steps[order]()
            count += 1
        print((time.perf_counter() - began) / count, flush=True)


class Backend:
    def __init__(self, name: str, stack: contextlib.ExitStack) -> None:
        python = sys.executable if name == "steppe" else peer_python(PEER_ENVIRONMENTS[name])
        settings = environment_for(name) | {"TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONWARNINGS": "ignore"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.name = name
        self.process = stack.enter_context(
            subprocess.Popen([python, __file__, "--serve"], env=settings, **pipes)
        )
        stack.callback(self.process.kill)

    def tell(self, order: object) -> None:
        self.process.send_signal(signal.SIGCONT)
        print(order, file=self.process.stdin)

    def answer(self) -> str:
        line = self.process.stdout.readline().strip()
        # OpenMP's idle threads would spin for 0.2 s, on a core that the next backend needs.
        self.process.send_signal(signal.SIGSTOP)
        return line or sys.exit(f"{self.name} has ended.")

    def seconds(self, phase: str) -> float:
        self.tell(phase)
        return float(self.answer())


def race(
    ours: Backend, peers: list[Backend], phase: str, rounds: int
) -> tuple[float, float, str, float]:
    """Our seconds, those of the fastest peer, its name, and the lead."""
    own, times = [], {peer: [] for peer in peers}
    for _ in range(rounds):
        own.append(ours.seconds(phase))
        for peer, found in times.items():
            found.append(peer.seconds(phase))
        best = min(map(min, times.values()))
        times = {peer: found for peer, found in times.items() if min(found) < OUTRUN * best}
    peer = min(times, key=lambda each: median(times[each]))
    lead = median(theirs / mine for theirs, mine in zip(times[peer], own, strict=True))
    return median(own), median(times[peer]), peer.name, lead


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("seeds", nargs="*", type=int, default=range(42), metavar="SEED")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--peers", nargs="+", choices=PEER_ENVIRONMENTS, default=["tensorflow", "jax"]
    )
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve()
        return 0

    leads = {phase: [] for phase in LEADS}
    print(LINE.format("seed", "model", "batch", "row", "phase", "steppe ms", "peer ms", "", "lead"))
    with contextlib.ExitStack() as stack:
        ours, *peers = everyone = [Backend(name, stack) for name in ["steppe", *args.peers]]
        for seed in args.seeds:
            for backend in everyone:
                backend.tell(seed)
            (description,) = {backend.answer() for backend in everyone}
            for phase, found in leads.items():
                own, theirs, peer, lead = race(ours, peers, phase, args.rounds)
                found.append(lead)
                cells = f"{1e3 * own:.3g}", f"{1e3 * theirs:.3g}", peer, f"{lead:.2f}"
                print(LINE.format(seed, *description.split("\t"), phase, *cells), flush=True)
    for phase, found in leads.items():
        print(f"{phase}: geometric mean {geometric_mean(found):.2f}x, least {min(found):.2f}x")
    return int(any(min(leads[p]) < 1 or geometric_mean(leads[p]) < LEADS[p] for p in LEADS))


if __name__ == "__main__":
    sys.exit(main())
