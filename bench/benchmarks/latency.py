"""How long a user waits for the first step to compile, and for Ctrl-C to stop `fit`."""

import signal
import subprocess
import sys
import time
from functools import partial

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.timing import durations

# Seconds from the call to Ctrl-C. The earliest falls into the first trace.
DELAYS = (0.01, 0.3, 0.47, 0.71, 1.03)
MOST_MS_TO_STOP = 1000
# Another process sends the signal: a thread of this one would have to wait for the GIL.
SENDER = """
import os, signal, sys, time
print(flush=True)
time.sleep(float(sys.argv[1]))
print(time.monotonic(), flush=True)
os.kill(os.getppid(), signal.SIGINT)
"""


def first_step(name: str) -> float:
    """Its seconds beyond those of a later step."""
    from bench.workloads.keras_models import WORKLOADS, first_batches

    model, data = WORKLOADS[name]()
    batch = first_batches(data, 1) | {"validation_data": None}
    first, *later = durations(partial(model.fit, **batch, verbose=0), 0, 3)
    return first - min(later)


def slowest_stop(name: str) -> float:
    from bench.workloads.keras_models import WORKLOADS

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    (model, data), found = WORKLOADS[name](), []
    for delay in DELAYS:
        command = [sys.executable, "-c", SENDER, str(delay)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as sender:
            try:
                sender.stdout.readline()
                model.fit(**data, epochs=10**9, verbose=0)
            except KeyboardInterrupt:
                found.append(time.monotonic() - float(sender.stdout.readline()))
    return max(found)


WAITS = {"Added to the first step, ms": first_step, "Ctrl-C, ms": slowest_stop}


def measure(run: Run):
    for name in run.cases:
        yield name, {title: 1e3 * run.alone(wait, name) for title, wait in WAITS.items()}


def report(rows: Rows) -> str:
    return tables.by_column(rows, {title: lambda row, key=title: row[key] for title in WAITS})


def misses(rows: Rows) -> list[str]:
    slow = [name for name, row in rows.items() if row["Ctrl-C, ms"] > MOST_MS_TO_STOP]
    return [f"`{name}` should stop within {MOST_MS_TO_STOP} ms" for name in slow]


BENCHMARK = Benchmark(
    measure,
    report,
    cases=["lstm", "forecast", "mlp", "small"],
    other_cases="convnet|albert",
    rounds=None,
    misses=misses,
)
