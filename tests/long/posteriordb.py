"""Samples eight models, and compares the draws with posteriordb's reference posteriors.

    POSTERIORDB=FOLDER pytest tests/long/posteriordb.py

The data is not in this repository. FOLDER has each model's as data/NAME.json, and reference.json,
which maps a model and then a quantity such as "beta[1]" to its "mean" and "sd".
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from steppe import mcmc
from steppe.mcmc import logp

# The reference has an error of its own: it comes from this many nearly independent draws.
REFERENCE_DRAWS = 10_000
MOST_ERRORS, MOST_RHAT, LEAST_ESS = 4, 1.01, 1000


def regression(predictors, y, prior):
    def density(p):
        return prior(p) + logp.normal(y, predictors @ p["beta"], p["sigma"]).sum()

    return {
        "log_density": density,
        "init": {"beta": np.zeros(predictors.shape[1]), "sigma": 1.0},
        "constraints": {"sigma": mcmc.positive()},
    }


def sblrc(data):
    def prior(p):
        return logp.normal(p["beta"], 0, 10).sum() + logp.half_normal(p["sigma"], 10)

    return regression(data["X"], data["y"], prior)


def kidiq(data):
    predictors = np.column_stack([np.ones(data["N"]), data["mom_iq"]])
    return regression(predictors, data["kid_score"], lambda p: logp.half_cauchy(p["sigma"], 2.5))


def earnings(data):
    height, male = data["height"], data["male"]
    predictors = np.column_stack([np.ones(data["N"]), height, male, height * male])
    return regression(predictors, np.log(data["earn"]), lambda p: 0)


def eight_schools(data):
    def density(p):
        prior = logp.normal(p["mu"], 0, 5) + logp.half_cauchy(p["tau"], 5)
        effects = logp.normal(p["theta"], p["mu"], p["tau"])
        return prior + xp.sum(effects + logp.normal(data["y"], p["theta"], data["sigma"]))

    return {
        "log_density": density,
        "init": {"mu": 0.0, "tau": 1.0, "theta": np.zeros(data["J"])},
        "constraints": {
            "tau": mcmc.positive(),
            "theta": lambda p: mcmc.affine(p["mu"], p["tau"]),
        },
    }


def autoregression(data):
    y, order = data["y"], int(data["K"])
    lagged = np.column_stack([y[order - lag : -lag] for lag in range(1, order + 1)])

    def density(p):
        prior = logp.normal(p["alpha"], 0, 10) + logp.normal(p["beta"], 0, 10).sum()
        fit = logp.normal(y[order:], p["alpha"] + lagged @ p["beta"], p["sigma"])
        return prior + logp.half_cauchy(p["sigma"], 2.5) + fit.sum()

    return {
        "log_density": density,
        "init": {"alpha": 0.0, "beta": np.zeros(order), "sigma": 1.0},
        "constraints": {"sigma": mcmc.positive()},
    }


def garch(data):
    def density(p):
        def step(variance, y):
            return p["alpha0"] + p["alpha1"] * (y - p["mu"]) ** 2 + p["beta1"] * variance, variance

        _, variances = steppe.scan(step, data["sigma1"] ** 2, data["y"])
        return logp.normal(data["y"], p["mu"], xp.sqrt(variances)).sum()

    return {
        "log_density": density,
        "init": {"mu": 0.0, "alpha0": 1.0, "alpha1": 0.5, "beta1": 0.25},
        "constraints": {
            "alpha0": mcmc.positive(),
            "alpha1": mcmc.interval(0, 1),
            "beta1": lambda p: mcmc.interval(0, 1 - p["alpha1"]),
        },
    }


def gp_pois_regr(data):
    distances = (data["x"][:, None] - data["x"]) ** 2

    def log_rates(p):
        covariance = p["alpha"] ** 2 * xp.exp(-distances / (2 * p["rho"] ** 2))
        return xp.linalg.cholesky(covariance + 1e-10 * np.eye(data["N"])) @ p["z"]

    def density(p):
        prior = logp.gamma(p["rho"], 25, 4) + logp.half_normal(p["alpha"], 2)
        return prior + xp.sum(logp.normal(p["z"]) + logp.poisson(data["k"], log_rate=log_rates(p)))

    return {
        "log_density": density,
        "init": {"rho": 5.0, "alpha": 1.0, "z": np.zeros(data["N"])},
        "constraints": {"rho": mcmc.positive(), "alpha": mcmc.positive()},
        "keep": lambda p: {"rho": p["rho"], "alpha": p["alpha"], "f": log_rates(p)},
        # Its scales move slowly, so it needs more draws for as many effective ones.
        "draws": 5000,
    }


def low_dim_gauss_mix(data):
    def density(p):
        prior = xp.sum(logp.normal(p["mu"], 0, 2) + logp.half_normal(p["sigma"], 2))
        components = [logp.normal(data["y"], p["mu"][i], p["sigma"][i]) for i in range(2)]
        fit = logp.mixture(components, [p["theta"], 1 - p["theta"]])
        return prior + logp.beta(p["theta"], 5, 5) + fit.sum()

    return {
        "log_density": density,
        "init": {"mu": np.array([-1.0, 1.0]), "sigma": np.ones(2), "theta": 0.5},
        "constraints": {
            "mu": mcmc.ordered(),
            "sigma": mcmc.positive(),
            "theta": mcmc.interval(0, 1),
        },
    }


MODELS = {
    "sblrc": sblrc,
    "kidiq": kidiq,
    "earnings": earnings,
    "eight_schools": eight_schools,
    "arK": autoregression,
    "garch": garch,
    "gp_pois_regr": gp_pois_regr,
    "low_dim_gauss_mix": low_dim_gauss_mix,
}


def errors(draws, reference):
    """How far the mean and the standard deviation lie from the reference's, in standard errors."""
    ours = mcmc.summarize(draws)["x"]
    mean_error = reference["sd"] / np.sqrt(REFERENCE_DRAWS)
    sd_error = np.std((draws - ours.mean) ** 2) / (2 * ours.sd * np.sqrt(REFERENCE_DRAWS))
    return (
        abs(ours.mean - reference["mean"]) / np.hypot(ours.mcse_mean, mean_error),
        abs(ours.sd - reference["sd"]) / np.hypot(ours.mcse_sd, sd_error),
    )


def quantity(draws, label):
    """The reference counts from 1."""
    name, _, position = label.removesuffix("]").partition("[")
    return draws[name][..., int(position) - 1] if position else draws[name]


@pytest.mark.parametrize("name", MODELS)
def test_a_posterior_matches_its_reference(name):
    folder = Path(os.environ["POSTERIORDB"])
    reference = json.loads((folder / "reference.json").read_text())[name]
    data = json.loads((folder / "data" / f"{name}.json").read_text())
    model = MODELS[name]({key: np.array(value) for key, value in data.items()})
    run = mcmc.sample(**{"draws": 2500, "seed": 0} | model)

    columns = [quantity(run.draws, label) for label in reference]
    assert np.max(list(map(errors, columns, reference.values()))) < MOST_ERRORS
    mixing = mcmc.summarize(np.stack(columns, -1))["x"]
    assert mixing.rhat.max() < MOST_RHAT
    assert np.min([mixing.ess_bulk, mixing.ess_tail]) > LEAST_ESS
