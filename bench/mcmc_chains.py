"""Times the sampling workloads at several numbers of chains: on a card, on the CPU, and in NumPyro.

    python bench/mcmc_chains.py regression softmax --chains 4 64

Each cell is one run of mcmc_workloads.py in this Python: its seconds, with compiling and warm-up,
and in brackets the effective samples a second of its worst parameter. NumPyro takes JAX's device.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from mcmc_workloads import WORKLOADS

# All draws are kept, and their spectra take several times as much memory.
MOST_NUMBERS = 2e8
LINE = "{:12}{:>7}" + "{:>22}" * 3


def cell(engine: str, device: str, options: list[str], limit: float) -> str:
    if importlib.util.find_spec(engine) is None:
        return "not installed"
    command = [sys.executable, Path(__file__).with_name("mcmc_workloads.py"), f"--engine={engine}"]
    try:
        done = subprocess.run(
            [*command, *options],
            env=os.environ | {"STEPPE_DEVICE": device},
            stdout=subprocess.PIPE,
            timeout=limit,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return f"over {limit:g} s"
    found = json.loads(done.stdout)
    return f"{found['total_s']:.2f} s ({found['ess_per_s']:,.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--chains", nargs="+", type=int, default=[4, 64, 1024])
    parser.add_argument("--draws", type=int, default=200, help="and as many for warm-up")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--limit", type=float, default=60, metavar="SECONDS", help="for each run")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}")

    print(LINE.format("workload", "chains", args.device, "cpu", "NumPyro"))
    columns = [("steppe", args.device), ("steppe", "cpu"), ("numpyro", "cpu")]
    for name in args.workloads or WORKLOADS:
        _, size = WORKLOADS[name](np, np.random.default_rng(0))
        for chains in args.chains:
            options = [name, f"--chains={chains}", f"--draws={args.draws}"]
            fits = chains * args.draws * size <= MOST_NUMBERS
            cells = [cell(*c, options, args.limit) if fits else "too many draws" for c in columns]
            print(LINE.format(name, chains, *cells), flush=True)


if __name__ == "__main__":
    main()
