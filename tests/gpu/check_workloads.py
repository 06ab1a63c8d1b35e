"""Training and sampling on a GPU give the CPU's results, with no op on the host."""

import warnings

import mcmc_workloads
import numpy as np
import pytest
from on_gpu import SMALL, assert_near, counting, workload

import steppe
import steppe.numpy as xp
from steppe import mcmc


def on_both(compute):
    with counting() as counts:
        found = compute()
    assert counts.launches > 0
    assert counts.host_ops == 0
    with steppe.device("cpu"):
        return found, compute()


def trained(name, **sizes):
    model, data = workload(name, **sizes)
    logs = model.fit(**data, epochs=2, verbose=0).history
    with steppe.device("cpu"):
        return logs, model.predict(data["x"], data["batch_size"], verbose=0)


@pytest.mark.parametrize("name", SMALL)
def test_a_workload_trains_as_on_the_cpu(name):
    assert_near(*on_both(lambda: trained(name, **SMALL[name])))


@pytest.mark.parametrize(
    "options",
    [{"recurrent_dropout": 0.2, "dropout": 0.1}, {"cell": "GRU", "units": 3, "batch": 4}],
    ids=["a product for each gate", "a tiny GRU"],
)
def test_other_recurrent_layers(options):
    assert_near(*on_both(lambda: trained("lstm", **SMALL["lstm"] | options)))


def test_mixed_precision_with_loss_scaling_and_padding():
    options = SMALL["lstm"] | {"units": 30, "policy": "mixed_float16"}
    found, expected = on_both(lambda: trained("lstm", **options))
    # The CPU rounds to 16 bits less often.
    assert_near(found, expected, 4 * float(np.finfo("float16").eps))


def sampled(density, size, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mcmc.SamplingWarning)
        return mcmc.sample(density, np.zeros(size), chains=1, seed=0, progress=False, **options)


@pytest.mark.parametrize(
    ("name", "sizes", "options"),
    [
        ("schools", {}, {"metric": "dense", "warmup": 24}),
        ("regression", {"rows": 200, "columns": 60}, {"metric": "diagonal", "warmup": 3}),
        (
            "choice",
            {"rows": 300, "groups": 5, "classes": 4},
            {"kernel": "hmc", "warmup": 0, "adapt_step": "fixed", "step_size": 0.02},
        ),
    ],
)
def test_a_short_chain_takes_the_cpu_s_path(name, sizes, options):
    """Rounding grows with every iteration, so longer chains agree only in distribution."""
    model = mcmc_workloads.WORKLOADS[name](xp, np.random.default_rng(0), **sizes)
    found, expected = on_both(lambda: sampled(*model, draws=8, max_tree_depth=5, **options))
    assert len(np.unique(expected.draws[0, :, 0])) > 2
    np.testing.assert_array_equal(found.stats["n_steps"], expected.stats["n_steps"])
    assert_near(found.draws, expected.draws)


def test_nuts_finds_a_posterior_without_waiting_for_each_step():
    means, deviations = np.array([1.0, -2, 30]), np.array([0.1, 1, 10])

    def density(q):
        return -0.5 * xp.sum(((q - means) / deviations) ** 2)

    run = sampled(density, 3, warmup=150, draws=400)
    assert np.abs((run.draws[0].mean(0) - means) / deviations).max() < 0.25
    assert np.abs(run.draws[0].std(0) / deviations - 1).max() < 0.2

    options = {"warmup": 0, "adapt_step": "fixed", "step_size": 0.1, "max_tree_depth": 8}
    with counting() as counts:
        run = sampled(lambda q: density(q + means), 3, draws=5, **options)
    assert counts.host_ops == 0
    assert counts.device_waits < run.stats["n_steps"].sum() / 8
