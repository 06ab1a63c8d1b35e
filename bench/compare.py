"""Runs steppe and its peers in turn on the reference workloads, and prints them side by side.

    bench/peers.sh
    python bench/compare.py lstm=1.5 mlp forecast:mixed_bfloat16

Run it with a Python that has steppe installed, on an otherwise idle machine. `=N` is the lead
over the fastest peer that must be reached; the exit status is 1 if one isn't. Each figure is the
median of interleaved rounds. A peer over twice as slow as the best one runs in the first only.
The share of the peak is the workload's matrix products over the measured FMA rate of its dtype.
With STEPPE_ISA=avx2, the peers are held to AVX2 too.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("STEPPE_PEERS", Path.home() / ".cache/steppe-peers"))
# The matrix products of one step's forward and backward passes.
GFLOP = {"lstm": 36.5, "forecast": 55, "mlp": 1.03, "small": 0.013, "convnet": 1.83, "albert": 605}
DEFAULT_CASES = ["lstm=1.5", "forecast=1.5", "mlp=1.5", "small=1.5", "convnet=2"]
LINE = "{:24}{:26}{:>10}{:>9}{:>14}{:>11}"
# The limits of oneDNN, MKL, OpenBLAS, PyTorch's own kernels and XLA's generated code.
PEERS_ON_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}

Command = list[str | Path]
Results = dict[str, list[dict[str, float]]]


def peer_python(environment: str) -> Path:
    python = PEERS / environment / "bin/python"
    if not python.exists():
        option = " --newest" * environment.endswith("-newest")
        option += " --samplers" * (environment in ("nutpie", "tfp"))
        sys.exit(f"{python} is missing. Run: {HERE / 'peers.sh'}{option}")
    return python


def contenders(workload: str, policy: str, newest: bool) -> dict[str, tuple[str, Command]]:
    """Maps each name to its Keras backend and its command."""
    script = [HERE / "keras_workloads.py", workload, f"--policy={policy}", "--epochs=3"]
    native = [HERE / "torch_workloads.py", workload] + ["--bf16"] * (policy == "mixed_bfloat16")
    found = {"steppe": ("steppe", [sys.executable, *script])}
    for suffix in ["", "-newest"] if newest else [""]:
        jax_torch, tensorflow = (peer_python(n + suffix) for n in ("jax-torch", "tensorflow"))
        found[f"keras-tensorflow{suffix}"] = ("tensorflow", [tensorflow, *script])
        found[f"keras-jax{suffix}"] = ("jax", [jax_torch, *script])
        if policy != "mixed_float16":
            found[f"pytorch{suffix}"] = ("", [jax_torch, *native])
    return found


def environment_for(backend: str) -> dict[str, str]:
    # OPENBLAS_* settings can pin a peer to an older instruction set.
    kept = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    limits = PEERS_ON_AVX2 if os.environ.get("STEPPE_ISA") == "avx2" else {}
    return kept | limits | {"KERAS_BACKEND": backend}


def run(backend: str, command: Command, seconds: float | None = None) -> dict[str, float]:
    env = environment_for(backend)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=seconds)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def step_ms(rounds: list[dict[str, float]]) -> float:
    return median(r["step_ms"] for r in rounds)


def best_peer_ms(results: Results) -> float:
    return min(step_ms(rounds) for name, rounds in results.items() if name != "steppe")


def measure(entries: dict[str, tuple[str, Command]], rounds: int) -> Results:
    results = {name: [run(*entry)] for name, entry in entries.items()}
    for _ in range(1, rounds):
        cutoff = 2 * best_peer_ms(results)
        for name, entry in entries.items():
            if name == "steppe" or step_ms(results[name]) <= cutoff:
                results[name].append(run(*entry))
    return results


def measure_peak_gflops(policy: str) -> float:
    import steppe

    dtype = policy.removeprefix("mixed_")
    peak = max(steppe.config.measure_peak_flops(dtype) for _ in range(3)) / 1e9
    print(
        f"{steppe.config.threads()} threads, {steppe.config.isa()}: {peak:.0f} GFLOP/s in {dtype}"
    )
    return peak


def print_results(label: str, results: Results, floor_ms: float | None) -> None:
    for name, rounds in results.items():
        share = f"{floor_ms / step_ms(rounds):.0%}" if floor_ms else "-"
        first_steps = [r["first_step_s"] for r in rounds if "first_step_s" in r]
        first = f"{median(first_steps):.2f}" if first_steps else "-"
        memory = f"{median(r['training_mb'] for r in rounds):.0f}"
        print(LINE.format(label, name, f"{step_ms(rounds):.4g}", share, first, memory), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="WORKLOAD[:POLICY][=LEAD]")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers-only", action="store_true", help="needs no steppe")
    parser.add_argument(
        "--newest", action="store_true", help="add the PyPI releases from `peers.sh --newest`"
    )
    args = parser.parse_args()

    cases = args.cases or DEFAULT_CASES
    policies = {case.partition("=")[0].partition(":")[2] or "float32" for case in cases}
    peaks = {} if args.peers_only else {p: measure_peak_gflops(p) for p in sorted(policies)}
    print(LINE.format("workload", "engine", "step ms", "of peak", "first step s", "memory MB"))
    verdicts, short = [], False
    for case in cases:
        label, _, wanted = case.partition("=")
        workload, _, policy = label.partition(":")
        if workload not in GFLOP:
            parser.error(f"the workloads are {', '.join(GFLOP)}, not {workload}")
        entries = contenders(workload, policy or "float32", args.newest)
        if args.peers_only:
            del entries["steppe"]
        results = measure(entries, args.rounds)
        peak = peaks.get(policy or "float32")
        print_results(label, results, peak and 1e3 * GFLOP[workload] / peak)
        if not args.peers_only:
            lead = best_peer_ms(results) / step_ms(results["steppe"])
            verdicts.append(f"{label} {lead:.2f}x" + (f" (needs {wanted})" if wanted else ""))
            short |= lead < float(wanted or 0)
    if verdicts:
        print("Lead over the fastest peer:", "; ".join(verdicts))
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
