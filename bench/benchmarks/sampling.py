"""NUTS on four posteriors, in effective samples a second, beside NumPyro and nutpie."""

from statistics import median

import numpy as np

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run, short_leads
from bench.runner.workers import TimedOut
from bench.workloads.posteriors import WORKLOADS

# All draws are kept, and their spectra take several times as much memory.
MOST_NUMBERS = 2e8
LEAST_LEADS = {"schools": 10, "regression": 2, "softmax": 3, "choice": 3}


def rate(run: Run, engine: str, name: str, chains: int, seed: int) -> float | None:
    """None if the engine passes the time limit."""
    # TensorFlow Probability reaches Keras through TensorFlow, and the others not at all.
    env = run.variables("steppe" if engine == "steppe" else "tensorflow")
    with run.worker(engine, env=env) as worker:
        worker.prepare(
            "bench.workloads.samplers:prepare", engine, name, chains, run.options.draws, seed
        )
        worker.patience = run.options.time_limit
        try:
            return worker.ask("rate")
        except TimedOut:
            return None


def compare(run: Run, name: str, chains: int) -> dict:
    found = {engine: [] for engine in run.engines}
    for seed in range(run.rounds):
        for engine, own in found.items():
            own += [] if None in own else [rate(run, engine, name, chains, seed)]
    rates = {engine: median(own) for engine, own in found.items() if None not in own}
    figures = {"ESS/s": {engine: rates.get(engine, "stopped") for engine in found}}
    peer = max(rates.keys() - {"steppe"}, key=rates.get, default=None)
    if peer and "steppe" in rates:
        figures |= {"peer": peer, "lead": rates["steppe"] / rates[peer]}
    return figures


def measure(run: Run):
    for name in run.cases:
        _, size = WORKLOADS[name](np, np.random.default_rng(0))
        for chains in run.options.chains:
            if chains * run.options.draws * size > MOST_NUMBERS:
                print(f"{name}: the draws of {chains} chains would take too much memory")
            else:
                yield name + f" in {chains} chains" * (chains != 2), compare(run, name, chains)


def report(rows: Rows) -> str:
    lead = {"Lead": lambda row: tables.times(row.get("lead"))}
    return tables.by_row("Posterior", rows, tables.of_engines(rows, "ESS/s") | lead)


def headline(rows: Rows) -> tuple[str, str]:
    _, least, most = tables.spread(tables.leads(rows))
    subject = "NUTS, beside the faster of NumPyro and nutpie, compiling included"
    return subject, f"{least} to {most}"


BENCHMARK = Benchmark(
    measure,
    report,
    cases=list(WORKLOADS),
    peers=["numpyro", "nutpie"],
    other_peers=["tensorflow-probability"],
    rounds=1,
    options={
        "chains": ([2], "counts to time in turn"),
        "draws": (500, "and as many for warm-up"),
        "time_limit": (40.0, "seconds for each run"),
    },
    headline=headline,
    misses=lambda rows: short_leads(rows, LEAST_LEADS),
)
