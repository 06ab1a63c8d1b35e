"""Whole models: their densities beside PyMC's, and their posteriors beside nutpie's."""

import json

import numpy as np
import pytest
from comparing import assert_same_density, points_of
from reference import FILE, moments

from bench.workloads.pymc_models import MODELS, build
from steppe.pymc import sample

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


@pytest.mark.parametrize("name", MODELS)
def test_density_and_gradient_are_pymcs(name):
    model = build(name)
    assert_same_density(model, points_of(model, 3))


@pytest.mark.parametrize("name", MODELS)
def test_posterior_is_nutpies(name):
    """Means and deviations agree within 5 standard errors, counting both sides' errors."""
    model = build(name)
    ours = moments(model, sample(1000, tune=400, chains=2, model=model, random_seed=0, quiet=True))
    theirs = json.loads(FILE.read_text())[name]
    assert ours.keys() == theirs.keys()
    for key, (mean, mean_error, sd, sd_error) in ours.items():
        wanted = np.array(theirs[key])
        assert (abs(mean - wanted[0]) < 5 * np.hypot(mean_error, wanted[1])).all(), key
        assert (abs(sd - wanted[2]) < 5 * np.hypot(sd_error, wanted[3])).all(), key
        # Chains that mix badly would pass by their large errors.
        assert (mean_error < 0.15 * sd).all(), key
