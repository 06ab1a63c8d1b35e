"""Data-parallel training on two MPI ranks of a core each, beside one process on one core."""

import json
import subprocess
from functools import partial
from statistics import median

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.timing import in_turns, ratio, seconds_of

STEPS = {"lstm": 4, "convnet": 100, "mlp": 100, "albert": 1}
VARIABLES = {
    "STEPPE_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
# For the estimate: bytes a second, and seconds for a message.
NETWORKS = {"10 Gbit/s": (1.25e9, 50e-6), "100 Gbit/s": (12.5e9, 5e-6)}
HOSTS, CORES_OF_A_HOST = 64, 16


def work(name: str) -> None:
    """Runs in each rank. The first prints a step's seconds, and what it sent."""
    import keras

    import steppe
    from bench.workloads.keras_models import WORKLOADS, first_batches

    keras.distribution.set_distribution(keras.distribution.DataParallel())
    keras.utils.set_random_seed(0)
    model, data = WORKLOADS[name]()
    batch = [first_batches(data, 1)[part] for part in "xy"]
    for _ in range(2):
        model.train_on_batch(*batch)
    with steppe.profile() as profile:
        for _ in range(3):
            model.train_on_batch(*batch)
    epoch = first_batches(data, STEPS[name]) | {"validation_data": None}
    seconds = seconds_of(partial(model.fit, **epoch, verbose=0)) / STEPS[name]
    # The profile's accounts begin after the first step.
    sent = next(iter(profile.data["ranks"]), {"bytes": 0, "exchanges": 0})
    if steppe.distributed.rank() == 0:
        print(json.dumps([seconds, sent["bytes"] / 2, sent["exchanges"] / 2]))


def launch(run: Run, name: str, *launcher: str) -> list[float]:
    command = [*launcher, run.python, "-c", f"from {__name__} import work; work({name!r})"]
    env = run.variables() | VARIABLES
    output = subprocess.check_output(command, env=env, text=True, stdin=subprocess.DEVNULL)
    return json.loads(output.splitlines()[-1])


def measure(run: Run):
    for name in run.cases:
        turns = {1: partial(launch, run, name), 2: partial(launch, run, name, "mpirun", "-n", "2")}
        found = in_turns(turns, run.rounds)
        (one, _, _), (two, sent, exchanges) = (zip(*found[n], strict=True) for n in turns)
        figures = {"speed-up": ratio(one, two), "one core, s": median(one)}
        yield name, figures | {"bytes": sent[0], "exchanges": exchanges[0]}


def estimate(rate: float, latency: float, row: dict) -> str:
    """Each host keeps the workload's batch, and a ring all-reduce follows its step."""
    moving = 2 * (HOSTS - 1) / HOSTS * row["bytes"] / rate
    meeting = row["exchanges"] * 3 * (HOSTS.bit_length() - 1) * latency
    return tables.share(1 / (1 + (moving + meeting) * CORES_OF_A_HOST / row["one core, s"]))


def report(rows: Rows) -> str:
    lines = {
        "Two ranks, of linear speed-up": lambda row: tables.share(row["speed-up"] / 2),
        "MB reduced in a step": lambda row: row["bytes"] / 1e6,
        **{f"Estimate: {HOSTS} hosts, {n}": partial(estimate, *x) for n, x in NETWORKS.items()},
    }
    return tables.by_column(rows, lines)


BENCHMARK = Benchmark(measure, report, cases=list(STEPS))
