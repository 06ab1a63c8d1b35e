"""Constraints and densities together, in the sampler, against moments that theory gives."""

import numpy as np

import steppe.numpy as xp
from steppe import mcmc
from steppe.mcmc import logp

WEIGHTS = np.array([1.0, 2.0, 5.0])


def test_priors_come_back():
    def log_density(p):
        return (
            logp.dirichlet(p["shares"], WEIGHTS)
            + logp.lkj_cholesky(p["factor"], 2)
            + logp.normal(p["pair"]).sum()
            + logp.normal(p["balanced"]).sum()
            + logp.gamma(p["limit"], 3, 2)
            + logp.uniform(p["below"], 0, p["limit"])
        )

    def keep(p):
        correlations = (p["factor"] @ p["factor"].T)[np.tril_indices(3, -1)]
        return {name: xp.ravel(p[name]) for name in p} | {"factor": correlations}

    entries = {
        "shares": (np.ones(3) / 3, mcmc.simplex()),
        "factor": (np.eye(3), mcmc.correlation_cholesky()),
        "pair": (np.array([-1.0, 1.0]), mcmc.ordered()),
        "balanced": (np.zeros(4), mcmc.sum_to_zero()),
        "limit": (1.0, mcmc.positive()),
        "below": (0.5, lambda p: mcmc.interval(0, p["limit"])),
    }
    init, constraints = ({name: entry[i] for name, entry in entries.items()} for i in (0, 1))
    run = mcmc.sample(
        log_density, init, constraints=constraints, keep=keep, seed=0, target_accept=0.9
    )

    shares = WEIGHTS / 8
    means_and_variances = {
        "shares": (shares, shares * (1 - shares) / 9),
        "factor": (0, 1 / 6),
        "pair": (np.array([-1, 1]) / np.sqrt(np.pi), 1 - 1 / np.pi),
        "balanced": (0, 3 / 4),
        "limit": (1.5, 0.75),
        "below": (0.75, 1 - 0.75**2),
    }
    for name, found in run.summary().items():
        mean, variance = means_and_variances[name]
        assert np.all(abs(found.mean - mean) < 4 * found.mcse_mean), name
        assert np.all(abs(found.sd - np.sqrt(variance)) < 4 * found.mcse_sd), name
