"""Records what each reference workload costs in budgets.json: make budgets

A test holds every later build to these counts. They are for one step or gradient at full size, on
stated machines, so they are the same wherever they are taken.
"""

import json
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "steppe"

import keras
import numpy as np
from counting import MACHINES, WORK, Counts, counted, planned_for

import steppe.numpy as xp
from bench.workloads import keras_models, posteriors
from steppe import mcmc

FILE = Path(__file__).with_suffix(".json")
# A count may rise or fall by these shares before it must be recorded again.
RISE, FALL = 0.02, 0.10
# The same batches as the workload's, with its short last ones, but fewer of them.
FEWER_ROWS = {"mlp": {"rows": 2048 + 697_932 % 2048, "held_out": 2048 + 116_323 % 2048}}

Budget = dict[str, Counts]


def training(name: str, policy: str = "float32") -> Budget:
    with planned_for(next(iter(MACHINES.values()))):
        keras.config.set_dtype_policy(policy)
        model, data = keras_models.WORKLOADS[name](**FEWER_ROWS.get(name, {}))
        fit = counted(lambda: model.fit(**data, epochs=2, verbose=0))
    budget = {"two epochs": {"traces": fit["traces"]}}
    batch = [keras.tree.map_structure(lambda a: a[: data["batch_size"]], data[k]) for k in "xy"]
    for title, machine in MACHINES.items():
        with planned_for(machine):
            step = counted(lambda: model.fit(*batch, data["batch_size"], verbose=0))
        budget[title] = {key: step[key] for key in (*WORK, "peak_bytes")}
    return budget


def per_gradient(density: Callable[..., Any], start: Any, **options: Any) -> Counts:
    """As the sampler runs it: what ten more leapfrog steps add to a draw, over ten."""
    options |= {"kernel": "hmc", "adapt_step": "fixed", "step_size": 1e-4, "jitter": 0}
    options |= {"chains": 1, "warmup": 0, "draws": 1, "seed": 0, "progress": False}
    sample = partial(mcmc.sample, density, start, **options)
    first, short, long = (counted(partial(sample, steps=steps)) for steps in (1, 1, 11))
    work = {key: round((long[key] - short[key]) / 10) for key in WORK}
    return work | {key: first[key] for key in ("traces", "peak_bytes")}


def sampling(name: str) -> Budget:
    density, size = posteriors.WORKLOADS[name](xp, np.random.default_rng(0))
    budget = {}
    for title, machine in MACHINES.items():
        with planned_for(machine, skips_runs=False):
            budget[title] = per_gradient(density, np.zeros(size))
    return budget


WORKLOADS: dict[str, Callable[[], Budget]] = {
    **{name: partial(training, name) for name in keras_models.WORKLOADS},
    **{
        f"{name}:mixed_bfloat16": partial(training, name, "mixed_bfloat16")
        for name in ("lstm", "forecast", "albert")
    },
    **{name: partial(sampling, name) for name in posteriors.WORKLOADS},
}


def entry_of(name: str) -> str:
    """Keras's releases spell ALBERT's layers with different ops, so each has its own counts."""
    release = ".".join(keras.__version__.split(".")[:2])
    return f"{name} on Keras {release}" if name.startswith("albert") else name


def departures(found: Budget, recorded: Budget) -> list[str]:
    return [
        f"{title}: {key} went from {was:,} to {now:,}"
        for title, counts in found.items()
        for key, now in counts.items()
        if not (1 - FALL) * (was := recorded.get(title, {}).get(key, 0)) <= now <= (1 + RISE) * was
    ]


def main() -> None:
    warnings.simplefilter("ignore", mcmc.SamplingWarning)
    old = json.loads(FILE.read_text()) if FILE.exists() else {}
    new = {entry_of(name): count() for name, count in WORKLOADS.items()}
    for name in new.keys() & old.keys():
        for line in departures(new[name], old[name]):
            print(f"{name}, {line}")
    FILE.write_text(json.dumps(old | new, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
