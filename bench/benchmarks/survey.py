"""Seeded random models of 14 kinds, beside Keras's other backends."""

from statistics import geometric_mean

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run, short_leads
from bench.runner.timing import race
from bench.runner.workers import ask_all

PHASES = {"train": "Training", "predict": "Prediction"}
LEAST_MEAN_LEADS = {"train": 2.5, "predict": 2}


def measure(run: Run):
    with run.workers() as workers:
        for seed in run.cases:
            ask_all(workers, "prepare", "bench.workloads.survey:prepare", int(seed))
            for phase in PHASES:
                title = {"model": workers[0].ask("title")}
                yield f"{seed} {phase}", title | race(workers, run.rounds, phase)


def leads_in(phase: str, rows: Rows) -> list[float]:
    return tables.leads({name: row for name, row in rows.items() if name.endswith(phase)})


def report(rows: Rows) -> str:
    leads = {title: leads_in(phase, rows) for phase, title in PHASES.items()}
    lines = ([title, len(found), *tables.spread(found)] for title, found in leads.items())
    return tables.table(["Lead in", "Models", "Geometric mean", "Least", "Most"], lines)


def headline(rows: Rows) -> tuple[str, str]:
    train, predict = (tables.spread(leads_in(phase, rows))[0] for phase in PHASES)
    subject = "Random Keras models, beside the faster of TensorFlow and JAX"
    return subject, f"{train} in training and {predict} in prediction, as geometric means"


def misses(rows: Rows) -> list[str]:
    return short_leads(rows) + [
        f"the mean lead in `{phase}` should be {least}x"
        for phase, least in LEAST_MEAN_LEADS.items()
        if geometric_mean(leads_in(phase, rows) or [least]) < least
    ]


BENCHMARK = Benchmark(
    measure,
    report,
    cases=[str(seed) for seed in range(42)],
    other_cases=r"\d+",
    peers=["tensorflow", "jax"],
    other_peers=["torch"],
    headline=headline,
    misses=misses,
)
