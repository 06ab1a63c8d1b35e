"""One run of one engine on one model, which is built before the clock starts."""

import importlib
import logging
import os
import platform
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pymc as pm
from pymc.backends.arviz import find_constants, find_observations

from bench.workloads.pymc_models import build
from steppe import config, mcmc
from steppe.pymc import sample

CHAINS = 4
STAN = Path(__file__).with_name("stan")
STAN_BUILDS = Path(__file__).parents[2] / "build" / "stan"


def timed(function, *arguments, **options):
    began = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - began


def with_steppe(name, draws, seed):
    """Its sampling is that of a second call, less the least of three calls for one draw."""
    model = build(name)
    options = {"model": model, "chains": CHAINS, "random_seed": seed, "progressbar": False}
    result, total = timed(sample, draws, tune=draws, **options)
    set_up = min(sample(1, tune=0, **options).posterior.attrs["sampling_time"] for _ in range(3))
    again = sample(draws, tune=draws, **options).posterior.attrs["sampling_time"]
    return free_draws(model, result), total, again - set_up


def with_nutpie(name, draws, seed):
    """Its sampling is that of a second run of the compiled model, less one for a single draw."""
    import nutpie

    model = build(name)
    options = {"chains": CHAINS, "cores": config.threads(), "random_seed": seed, "model": model}
    plain_sample, seconds = nutpie.sample, []

    def timed_sample(compiled, **own):
        result = plain_sample(compiled, **own)
        _, whole = timed(plain_sample, compiled, **own)
        _, set_up = timed(plain_sample, compiled, **own | {"draws": 1, "tune": 1})
        seconds.extend((whole, set_up))
        return result

    with mock.patch("nutpie.sample", timed_sample):
        result, total = timed(
            pm.sample, draws, tune=draws, nuts_sampler="nutpie", progressbar=False, **options
        )
    whole, set_up = seconds
    return free_draws(model, result), total - whole - set_up, whole - set_up


def with_cmdstan(name, draws, seed):
    """The program is compiled once and kept. Its sampling is what CmdStan reports."""
    import cmdstanpy

    cmdstanpy.set_cmdstan_path(f"{sys.prefix}/bin/cmdstan")
    # The system's compiler may be too old for conda-forge's libraries.
    os.environ["CXX"] = f"{platform.machine()}-conda-linux-gnu-g++"
    model = build(name)
    data = find_constants(model) | find_observations(model)
    data |= {f"{key}_{axis}": n for key, x in data.items() for axis, n in enumerate(np.shape(x))}
    STAN_BUILDS.mkdir(parents=True, exist_ok=True)
    source = shutil.copy2(STAN / f"{name}.stan", STAN_BUILDS)
    threads = min(CHAINS, config.threads())

    def run(folder):
        fit = cmdstanpy.CmdStanModel(stan_file=source, stanc_optimizations=True).sample(
            data,
            chains=CHAINS,
            parallel_chains=threads,
            seed=seed,
            inits=1,
            iter_warmup=draws,
            iter_sampling=draws,
            show_progress=False,
            output_dir=folder,
        )
        return fit.draws_xr()

    with tempfile.TemporaryDirectory() as folder:
        found, total = timed(run, folder)
        reports = "".join(file.read_text() for file in Path(folder).glob("*.csv"))
    seconds = re.findall(r"# +(\S+) seconds \(Total\)", reports)
    arrays = {key: x.values for key, x in found.data_vars.items()}
    return arrays, total, sum(map(float, seconds)) / threads


def free_draws(model, result):
    return {rv.name: result.posterior[rv.name].values for rv in model.free_RVs}


ENGINES = {"steppe": with_steppe, "nutpie": with_nutpie, "cmdstan": with_cmdstan}


def load(peers):
    """Imports what would otherwise be imported in the middle of a call."""
    modules = {"nutpie": ["nutpie", "pytensor.link.numba.dispatch"], "cmdstan": ["cmdstanpy"]}
    for module in ["arviz", *(module for peer in peers for module in modules[peer])]:
        importlib.import_module(module)
    logging.disable(logging.WARNING)


def measure(name, engine, draws, seed):
    """The seconds of the call, and the effective samples for each second of sampling."""
    arrays, total, sampling = ENGINES[engine](name, draws, seed)
    ess = np.nanmin(np.concatenate([np.ravel(mcmc.ess_bulk(x)) for x in arrays.values()]))
    return total, float(ess / sampling if sampling > 0 else np.nan)  # Too short a run to tell.
