"""Runs steppe's sampler and its peers in turn on the reference posteriors.

    bench/peers.sh --samplers
    python bench/sampling.py schools=10 softmax --peers numpyro nutpie

The measure is effective samples a second of the worst parameter, with compilation and warm-up
included. `=N` is the lead over NumPyro that must be reached; the exit status is 1 if one isn't.
Each figure is the median of interleaved rounds, each with its own seed. A peer that took over a
minute runs in the first only, and one that passes the time limit is stopped.
"""

import argparse
import contextlib
import subprocess
import sys
from statistics import median

from compare import HERE, Command, Results, peer_python, run
from mcmc_workloads import WORKLOADS

DEFAULT_CASES = ["schools=10", "regression=2", "softmax=3", "choice=3"]
# Each peer's environment and script.
PEERS = {
    "numpyro": ("jax-torch", "mcmc_workloads.py"),
    "nutpie": ("nutpie", "mcmc_peers.py"),
    "tfp": ("tfp", "mcmc_peers.py"),
}
LONG_SECONDS = 60
LINE = "{:12}{:10}{:>10}{:>10}{:>12}{:>14}"


def command(engine: str, workload: str, seed: int) -> Command:
    if engine == "steppe":
        start: Command = [sys.executable, HERE / "mcmc_workloads.py"]
    else:
        start = [peer_python(PEERS[engine][0]), HERE / PEERS[engine][1]]
    return [*start, workload, f"--engine={engine}", f"--seed={seed}"]


def measure(workload: str, peers: list[str], rounds: int, limit: float | None) -> Results:
    """A peer that did not finish has no rounds."""
    results: Results = {engine: [] for engine in ["steppe", *peers]}
    for seed in range(rounds):
        for engine, found in results.items():
            is_peer = engine != "steppe"
            if is_peer and seed > 0 and (not found or found[0]["total_s"] >= LONG_SECONDS):
                continue
            with contextlib.suppress(subprocess.TimeoutExpired):
                seconds = limit if is_peer else None
                found.append(run("tensorflow", command(engine, workload, seed), seconds))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="WORKLOAD[=LEAD]")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limit", type=float, metavar="SECONDS", help="for each run of a peer")
    args = parser.parse_args()

    print(LINE.format("workload", "engine", "seconds", "least ESS", "ESS/s", "lead"))
    short = False
    for case in args.cases or DEFAULT_CASES:
        workload, _, wanted = case.partition("=")
        if workload not in WORKLOADS:
            parser.error(f"the workloads are {', '.join(WORKLOADS)}, not {workload}")
        rates = {}
        for engine, rounds in measure(workload, args.peers, args.rounds, args.limit).items():
            if not rounds:
                print(f"{workload:12}{engine:10}  did not finish in {args.limit:g} s", flush=True)
                continue
            seconds, ess, rates[engine] = (
                median(r[key] for r in rounds) for key in ("total_s", "min_ess", "ess_per_s")
            )
            lead = rates["steppe"] / max(rates[engine], 1e-9)
            missed = engine == "numpyro" and lead < float(wanted or 0)
            short |= missed
            cells = f"{seconds:.3g}", f"{ess:.0f}", f"{rates[engine]:.1f}", f"{lead:.2f}x"
            note = f"  FAILED: needs {wanted}x" * missed
            print(LINE.format(workload, engine, *cells) + note, flush=True)
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
