"""Bayesian sampling: Markov chains, constraints, log densities and diagnostics."""

from steppe._engine.constraints import (
    Constraint,
    affine,
    correlation_cholesky,
    covariance_cholesky,
    greater_than,
    interval,
    less_than,
    ordered,
    positive,
    positive_ordered,
    simplex,
    sum_to_zero,
)
from steppe.mcmc import logp
from steppe.mcmc._diagnostics import (
    Summary,
    ess_bulk,
    ess_tail,
    mcse_mean,
    mcse_sd,
    rhat,
    summarize,
    to_arviz,
)

__all__ = [
    "Constraint",
    "Summary",
    "affine",
    "correlation_cholesky",
    "covariance_cholesky",
    "ess_bulk",
    "ess_tail",
    "greater_than",
    "interval",
    "less_than",
    "logp",
    "mcse_mean",
    "mcse_sd",
    "ordered",
    "positive",
    "positive_ordered",
    "rhat",
    "simplex",
    "sum_to_zero",
    "summarize",
    "to_arviz",
]
