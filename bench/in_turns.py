"""Has steppe and its peers take short turns at the workloads.

    python bench/in_turns.py albert
    python bench/in_turns.py lstm mlp --threads 1 2 4 8 16
    python bench/in_turns.py albert:mixed_bfloat16 --device cuda --peers pytorch jax --installed

compare.py runs them one after another, for many seconds each. On a machine whose speed changes in
that time, short turns give the better ratio. Each figure is the median over the rounds. steppe, JAX
and TensorFlow go through Keras's `fit`, and a turn's figure is its median epoch over that epoch's
steps. PyTorch's programs are written by hand. The peers keep their defaults, which on a card
include TF32. With STEPPE_ISA=avx2, they are held to AVX2 too.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median

from compare import GFLOP, environment_for, peer_python

# Gives the seconds of a step, on so many threads or with 0 on its own choice.
Turn = Callable[[int], float]

# OpenMP's idle threads spin for 0.2 s.
PAUSE_SECONDS = 0.25
TURN_GFLOP = 25
PEERS = {"pytorch": "jax-torch", "jax": "jax-torch", "tensorflow": "tensorflow"}
GPU_EPOCHS, GPU_STEPS = 5, 20
LINE = "{:24}{:9}{:10}{:>11}{:>10}  {}"


def steps_on_the_cpu(name: str) -> int:
    return min(max(round(TURN_GFLOP / GFLOP[name]), 1), 1000)


def on_keras(name: str, policy: str, on_gpu: bool, most_steps: int | None) -> Turn:
    import keras
    from keras_workloads import WORKLOADS, EpochClock

    keras.config.set_dtype_policy(policy)
    # PyTorch's batch is the mean of `forecast`'s, whose last one is short.
    model, data = WORKLOADS[name](**{"batch": 552} if name == "forecast" and not on_gpu else {})
    if most_steps:
        rows = most_steps * data["batch_size"]
        data = {key: keras.tree.map_structure(lambda a: a[:rows], data[key]) for key in "xy"} | {
            "batch_size": data["batch_size"]
        }
    steps = -(-len(keras.tree.flatten(data["x"])[0]) // data["batch_size"])
    epochs = GPU_EPOCHS if on_gpu and steps < GPU_STEPS else 1

    def turn(threads: int) -> float:
        if threads:
            import steppe

            if threads != steppe.config.threads():
                steppe.config.set_threads(threads)
        clock = EpochClock()
        model.fit(**data, epochs=epochs, verbose=0, callbacks=[clock])
        return median(clock.seconds) / steps

    return turn


def on_pytorch(name: str, policy: str, on_gpu: bool, most_steps: int | None) -> Turn:
    import torch
    from torch_workloads import WORKLOADS

    torch.set_flush_denormal(True)
    device = torch.accelerator.current_accelerator().type if on_gpu else "cpu"
    model, x, y = (part.to(device) for part in WORKLOADS[name]())
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    steps = most_steps or GPU_STEPS
    half = None if policy == "float32" else getattr(torch, policy.removeprefix("mixed_"))

    def turn(threads: int) -> float:
        if threads:
            torch.set_num_threads(threads)
        began = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast(device, half, enabled=half is not None):
                loss = model(x, y)
            loss.backward()
            optimizer.step()
        if on_gpu:
            torch.accelerator.synchronize()
        return (time.perf_counter() - began) / steps

    return turn


def serve(engine: str, case: str, device: str, steps: int | None) -> None:
    name, _, policy = case.partition(":")
    prepare = on_pytorch if engine == "pytorch" else on_keras
    if device == "cpu":
        steps = steps or steps_on_the_cpu(name)
    turn = prepare(name, policy or "float32", device != "cpu", steps)
    if engine == "jax" and device != "cpu":
        import jax

        if jax.default_backend() == "cpu":
            sys.exit("JAX finds no GPU.")
    for threads in sys.stdin:
        print(turn(int(threads)), flush=True)


class Player:
    def __init__(self, case: str, engine: str, process: subprocess.Popen) -> None:
        self.case, self.engine, self._process = case, engine, process

    def begin(self, threads: int) -> None:
        print(threads, file=self._process.stdin, flush=True)

    def end(self) -> float:
        return float(self._process.stdout.readline() or sys.exit(f"{self.engine} has ended."))


@contextlib.contextmanager
def started(case: str, engine: str, args: argparse.Namespace) -> Iterator[Player]:
    is_here = engine == "steppe" or args.installed
    python = sys.executable if is_here else peer_python(PEERS[engine])
    env = environment_for(engine) | {"STEPPE_DEVICE": args.device}
    env |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [python, __file__, case, "--serve", engine, "--device", args.device]
    command += [f"--steps={args.steps}"] * bool(args.steps)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, text=True, **pipes) as process:
        yield Player(case, engine, process)


def warm_up(players: list[Player], threads: int, together: bool) -> None:
    """Compiles side by side where the turns leave cores free."""
    for group in [players] if together else [[player] for player in players]:
        for player in group:
            player.begin(threads)
        for player in group:
            player.end()


def play(players: list[Player], threads: int, args: argparse.Namespace) -> None:
    """The first player is steppe."""
    seconds: list[list[float]] = [[] for _ in players]
    for _ in range(args.rounds):
        for player, own in zip(players, seconds, strict=True):
            player.begin(threads)
            own.append(player.end())
            time.sleep(PAUSE_SECONDS * (player.engine == "pytorch" and args.device == "cpu"))
    for player, own in zip(players, seconds, strict=True):
        leads = [b / a for a, b in zip(seconds[0], own, strict=True)]
        lead = [f"{median(leads):.2f}x", f"({min(leads):.2f} to {max(leads):.2f})"]
        figures = [f"{1e3 * median(own):.4g}", *(lead if own is not seconds[0] else ["", ""])]
        where = f"{threads} cpu" if threads else args.device
        print(LINE.format(player.case, where, player.engine, *figures).rstrip(), flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="+", metavar="WORKLOAD[:POLICY]")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--steps", type=int, help="the most in an epoch")
    parser.add_argument("--device", default="cpu", help="steppe's; the peers take a GPU with it")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["pytorch"])
    parser.add_argument("--installed", action="store_true", help="the peers are in this Python")
    parser.add_argument("--threads", nargs="+", type=int, default=[0])
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := {case.partition(":")[0] for case in args.cases} - GFLOP.keys():
        parser.error(f"the workloads are {', '.join(GFLOP)}, not {', '.join(sorted(unknown))}")
    if args.threads != [0] and set(args.peers) - {"pytorch"}:
        parser.error("of the peers, only PyTorch's threads can be set")
    return args


def main() -> None:
    args = parse_arguments()
    if args.serve:
        return serve(args.serve, args.cases[0], args.device, args.steps)
    print(LINE.format("workload", "on", "engine", "step ms", "our lead", "").rstrip())
    engines, cores = ["steppe", *args.peers], len(os.sched_getaffinity(0))
    at_once = max(1, cores // 2)
    for first in range(0, len(args.cases), at_once):
        with contextlib.ExitStack() as stack:
            teams = [
                [stack.enter_context(started(case, engine, args)) for engine in engines]
                for case in args.cases[first : first + at_once]
            ]
            players = [player for team in teams for player in team]
            # A step that made variables is traced a second time.
            warm_up(players, min(max(args.threads), 2), together=True)
            for threads in args.threads:
                warm_up(players, threads, together=2 * threads < cores)
                time.sleep(PAUSE_SECONDS)
                for team in teams:
                    play(team, threads, args)
    return None


if __name__ == "__main__":
    main()
