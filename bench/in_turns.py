"""Has steppe and hand-written PyTorch take turns at a workload: python bench/in_turns.py albert

compare.py runs them one after another, for many seconds each. On a machine whose speed changes in
that time, short turns give the better ratio. It is the median over the rounds.
"""

import argparse
import contextlib
import subprocess
import sys
import time
from collections.abc import Callable
from statistics import median

from compare import GFLOP, environment_for, peer_python

# OpenMP's idle threads spin for 0.2 s.
PAUSE_SECONDS = 0.25
TURN_GFLOP = 50
WARM_UP_ROUNDS = 2


def on_steppe(name: str, steps: int) -> Callable[[], object]:
    import keras
    from keras_workloads import WORKLOADS

    model, data = WORKLOADS[name]()
    batch = data["batch_size"]
    x, y = (keras.tree.map_structure(lambda a: a[: steps * batch], data[key]) for key in "xy")
    return lambda: model.fit(x, y, batch, verbose=0)


def on_pytorch(name: str, steps: int) -> Callable[[], object]:
    import torch
    from torch_workloads import WORKLOADS

    torch.set_flush_denormal(True)
    model, x, y = WORKLOADS[name]()
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)

    def turn() -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            model(x, y).backward()
            optimizer.step()

    return turn


ENGINES = {"steppe": on_steppe, "pytorch": on_pytorch}


def serve(engine: str, name: str) -> None:
    steps = min(max(round(TURN_GFLOP / GFLOP[name]), 1), 1000)
    turn = ENGINES[engine](name, steps)
    for _ in sys.stdin:
        began = time.perf_counter()
        turn()
        print((time.perf_counter() - began) / steps, flush=True)


def seconds_of(process: subprocess.Popen) -> float:
    time.sleep(PAUSE_SECONDS)
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline() or sys.exit("An engine has ended."))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # The two programs of `forecast` have different batches.
    parser.add_argument("workload", choices=sorted(GFLOP.keys() - {"forecast"}))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--serve", choices=ENGINES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve, args.workload)

    options = {"env": environment_for("steppe"), "text": True}
    options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen([python, __file__, args.workload, "--serve", engine], **options)
            )
            for engine, python in zip(
                ENGINES, [sys.executable, peer_python("jax-torch")], strict=True
            )
        ]
        rounds = [list(map(seconds_of, processes)) for _ in range(WARM_UP_ROUNDS + args.rounds)]
    ours, theirs = zip(*rounds[WARM_UP_ROUNDS:], strict=True)
    leads = [b / a for a, b in zip(ours, theirs, strict=True)]
    return print(
        f"{args.workload}: {1e3 * median(ours):.4g} ms a step against {1e3 * median(theirs):.4g}, "
        f"a lead of {median(leads):.2f}x ({min(leads):.2f}x to {max(leads):.2f}x)"
    )


if __name__ == "__main__":
    main()
