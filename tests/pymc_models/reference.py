"""Records nutpie's posteriors of the benchmark's models, for test_gallery.py. It needs nutpie.

PYTHONPATH=. python tests/pymc_models/reference.py [MODEL ...]
"""

import json
import sys
from pathlib import Path

import numpy as np
import pymc as pm

from bench.workloads.pymc_models import MODELS, build
from steppe import mcmc

FILE = Path(__file__).with_name("reference.json")
# Of a larger variable, the first so many are compared.
ELEMENTS = 12


def moments(model, result):
    """For each free variable: means, their standard errors, deviations, and theirs."""
    found = {}
    for rv in model.free_RVs:
        x = result.posterior[rv.name].values
        x = x.reshape(*x.shape[:2], -1)[..., :ELEMENTS]
        found[rv.name] = np.array(
            [x.mean((0, 1)), mcmc.mcse_mean(x), x.std((0, 1)), mcmc.mcse_sd(x)]
        )
    return found


def record(name):
    model = build(name)
    result = pm.sample(
        tune=1000, chains=4, model=model, nuts_sampler="nutpie", random_seed=1, progressbar=False
    )
    rounded = np.vectorize(lambda x: float(f"{x:.6g}"))
    entries = json.loads(FILE.read_text()) if FILE.exists() else {}
    entries[name] = {key: rounded(x).tolist() for key, x in moments(model, result).items()}
    lines = (f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in entries.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return result


if __name__ == "__main__":
    for each in sys.argv[1:] or MODELS:
        record(each)
