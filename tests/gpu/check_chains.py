"""Chains that advance together on a GPU: their draws are the CPU's, and the host seldom waits."""

import itertools

import numpy as np
import pytest
from on_gpu import assert_near, counting

import steppe
import steppe.numpy as xp
from bench.workloads import posteriors
from steppe import mcmc

pytestmark = pytest.mark.filterwarnings("ignore::steppe.mcmc.SamplingWarning")

FIXED = {"warmup": 0, "adapt_step": "fixed"}
MEANS, DEVIATIONS = np.array([1.0, -2, 30]), np.array([0.1, 1, 10])


def workload(name, **sizes):
    return posteriors.WORKLOADS[name](xp, np.random.default_rng(0), **sizes)


def normal(q):
    return -0.5 * xp.sum(((q - MEANS) / DEVIATIONS) ** 2)


def sampled(density, size, **options):
    return mcmc.sample(density, np.zeros(size), **{"chains": 2, "seed": 0} | options)


def assert_same_path(density, size, **options):
    """Rounding grows with every iteration, so longer chains agree only in distribution."""
    options = {"draws": 6, "max_tree_depth": 5} | options
    with counting() as counts:
        found = sampled(density, size, **options)
    with steppe.device("cpu"):
        expected = sampled(density, size, **options)
    assert counts.launches > 0
    assert counts.host_ops == 0
    assert len(np.unique(expected.draws[..., 0])) > expected.options["chains"]
    assert found.stats.keys() == expected.stats.keys()
    for name, values in expected.stats.items():
        if values.dtype.kind == "f":
            assert_near(found.stats[name], values)
        else:
            np.testing.assert_array_equal(found.stats[name], values, name)
    assert_near(found.draws, expected.draws)
    return found, counts


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "dense", "warmup": 24},
        {"metric": "low_rank", "warmup": 20, "integrator": "two_stage", "thin": 2},
        {"metric": "identity", "warmup": 8, "step_size": 0.2, "target_accept": 0.7},
        {"metric": "diagonal", "warmup": 40, "adapt_step": "simple", "max_tree_depth": 2},
        {"warmup": 0},
        {"kernel": "hmc", "warmup": 20, "steps": 4},
        {"kernel": "hmc", "integrator": "two_stage", "steps": 3, "step_size": 0.5} | FIXED,
        {"kernel": "rwm", "warmup": 100, "draws": 20},
    ],
    ids=str,
)
def test_every_kernel_and_adaptation_takes_the_cpu_s_path(options):
    assert_same_path(*workload("schools"), **options)


@pytest.mark.parametrize(
    ("name", "sizes", "options"),
    [
        ("regression", {"rows": 200, "columns": 70}, {"warmup": 3, "max_tree_depth": 3}),
        ("softmax", {"rows": 40, "columns": 3, "classes": 3}, {"warmup": 3, "chains": 3}),
        (
            "choice",
            {"rows": 100, "groups": 5, "classes": 4},
            {"kernel": "hmc", "step_size": 0.02, "steps": 3} | FIXED,
        ),
    ],
)
def test_the_workloads_take_the_cpu_s_path(name, sizes, options):
    assert_same_path(*workload(name, **sizes), **options)


def test_a_long_position_is_divided_among_groups():
    def density(q):
        return -0.5 * xp.sum(q**2) - 0.5 * xp.sum(q) ** 2

    options = {"warmup": 16, "draws": 2, "metric": "low_rank", "max_tree_depth": 2}
    found, _ = assert_same_path(density, 2051, **options)
    assert all(len(state[-1]) > 0 for state in found._states)


@pytest.mark.parametrize("integrator", ["leapfrog", "two_stage"])
@pytest.mark.parametrize("kernel", ["nuts", "hmc"])
def test_leaving_the_support_is_a_divergence(kernel, integrator):
    options = FIXED | {"kernel": kernel, "integrator": integrator, "step_size": 0.6, "steps": 2}
    found, _ = assert_same_path(
        lambda q: xp.sum(xp.log(1 - q * q)), 2, draws=12, thin=2, init_jitter=0.5, **options
    )
    assert 0 < found.stats["diverging"].mean() < 1


@pytest.mark.parametrize("integrator", ["leapfrog", "two_stage"])
def test_steps_are_halved_as_on_the_cpu(integrator):
    def density(q):
        """A funnel with a jump and a wall."""
        edges = xp.where(q[0] > 0, -4.0, 0) + xp.log(2 - q[1])
        return -(q[0] ** 2) / 8 - q[0] - 0.5 * xp.sum(q[1:] ** 2) * xp.exp(-q[0]) + edges

    options = FIXED | {"integrator": integrator, "step_size": 1.5, "max_halvings": 4, "chains": 6}
    found, _ = assert_same_path(density, 3, draws=5, max_tree_depth=3, **options)
    assert found.stats["halvings"].max() > 1


def test_a_gradient_that_is_not_finite_counts_as_zero():
    def density(q):
        return 1e-3 * xp.arctan2(*[q[0] * (q[0] < 0.1)] * 2) - xp.sum(q**2)

    options = FIXED | {"step_size": 0.5, "starts": [[-1, 0], [-0.5, 0]]}
    with steppe.device("cpu"):
        expected = mcmc.sample(density, [-1, 0], chains=2, draws=6, seed=0, **options).draws
    found = mcmc.sample(density, [-1, 0], chains=2, draws=6, seed=0, **options).draws
    assert found[..., 0].max() > 0.1
    assert_near(found, expected)


def test_the_warm_up_is_kept_as_on_the_cpu():
    options = {"warmup": 20, "draws": 1, "keep_warmup": True, "max_tree_depth": 3}
    found = sampled(normal, 3, **options)
    with steppe.device("cpu"):
        expected = sampled(normal, 3, **options)
    assert_near(found.warmup_draws, expected.warmup_draws)
    assert_near(found.warmup_stats["step_size"], expected.warmup_stats["step_size"])


def recursion(q):
    def step(level, y):
        level = xp.tanh(q[0]) * level + q[1] * y
        return level, level

    levels = steppe.scan(step, q[2], xp.array(np.linspace(-1, 1, 5)))[1]
    return -xp.sum(levels**2) - xp.sum(q**2)


def branching(q):
    return steppe.cond(q[0] > 0, lambda: -xp.sum(q**2), lambda: -xp.sum(q**2) - q[0] ** 4)


def halving(q):
    """Each chain's loop has its own length."""
    start = xp.sum(q**2), xp.array(0.0, "float64")
    _, halvings = steppe.while_loop(lambda s: s[0] > 1, lambda s: (s[0] / 2, s[1] + 1), start)
    return -halvings - 0.1 * xp.sum(q**2)


def newton(q):
    square = 1 + q[0] ** 2
    root = steppe.while_loop(
        lambda x: abs(x * x - square) > 1e-9, lambda x: (x + square / x) / 2, square, 12
    )
    return -root - xp.sum(q**2)


def lookup(q):
    """Only the branch that is taken has a valid index."""
    table, at = xp.array([0.0, 0.5]), xp.astype(xp.floor(q[0]), "int32")
    extra = steppe.cond((at >= 0) & (at < 2), lambda: table[at], lambda: 0 * table[0])
    return extra - 0.1 * xp.sum(q**2)


@pytest.mark.parametrize(
    ("density", "kernel"),
    [(recursion, "nuts"), (branching, "nuts"), (newton, "nuts"), (halving, "rwm"), (lookup, "rwm")],
)
def test_loops_and_branches_of_a_density(density, kernel):
    _, counts = assert_same_path(density, 3, kernel=kernel, chains=3, warmup=4, max_tree_depth=3)
    assert density in (halving, lookup) or counts.device_waits <= 6


@pytest.mark.parametrize("density", [normal, recursion, branching])
def test_a_tick_launches_as_much_for_any_number_of_chains(density):
    def launches(chains):
        options = FIXED | {"kernel": "hmc", "steps": 2, "jitter": 0, "step_size": 0.01}
        with counting() as counts:
            sampled(density, 3, chains=chains, draws=2, **options)
        return counts.launches

    assert launches(24) == launches(3)


@pytest.mark.parametrize("chains", [4, 32])
def test_nuts_waits_less_than_once_a_draw(chains):
    with counting() as warming:
        run = sampled(normal, 3, chains=chains, warmup=40, draws=0, max_tree_depth=4)
    with counting() as drawing:
        run = run.resume(20)
    assert run.stats["n_steps"].mean() > 3
    assert warming.device_waits <= 40 / 2
    assert drawing.device_waits <= 20 / 4
    assert warming.host_ops == drawing.host_ops == 0


def test_long_trajectories_take_no_more_waits():
    with counting() as counts:
        run = sampled(lambda q: normal(q + MEANS), 3, draws=5, step_size=0.1, **FIXED)
    assert run.stats["n_steps"].mean() > 64
    assert counts.device_waits <= 5


def test_nuts_finds_a_posterior():
    draws = sampled(normal, 3, chains=4, warmup=100, draws=150).draws.reshape(-1, 3)
    assert np.abs((draws.mean(0) - MEANS) / DEVIATIONS).max() < 0.25
    assert np.abs(draws.std(0) / DEVIATIONS - 1).max() < 0.2


def test_a_chain_does_not_depend_on_those_beside_it():
    options = {"warmup": 16, "draws": 4, "init_jitter": 0, "max_tree_depth": 3}
    few, many = (sampled(*workload("schools"), chains=c, **options).draws for c in (1, 5))
    assert_near(many[:1], few)
    assert not np.allclose(many[1], many[0])


def test_chains_that_do_not_fit_together_run_in_batches(monkeypatch):
    def density(q):
        return -xp.sum(q**2)

    options = {"chains": 7, "warmup": 3, "draws": 2, "max_tree_depth": 2, "metric": "diagonal"}
    with counting() as together:
        expected = sampled(density, 60, **options).draws
    monkeypatch.setattr(steppe.config, "memory_limit", 64_000)
    with counting() as apart:
        found = sampled(density, 60, **options).draws
    assert apart.device_waits > together.device_waits
    assert_near(found, expected)


def test_resuming_and_streaming_give_the_same_bits(tmp_path):
    density, size = workload("schools")
    options = {"warmup": 20, "thin": 2, "max_tree_depth": 3}
    whole = sampled(density, size, draws=9, **options)
    first = sampled(density, size, draws=4, **options)
    np.testing.assert_array_equal(np.hstack([first.draws, first.resume(5).draws]), whole.draws)
    sampled(density, size, draws=6, directory=tmp_path, **options)
    mcmc.load(tmp_path).resume(3, density, np.zeros(size))
    np.testing.assert_array_equal(mcmc.load(tmp_path).draws, whole.draws)


def test_an_interrupted_run_goes_on_where_it_was():
    calls = itertools.count()

    def interrupt(done, planned):
        if done > 0 and next(calls) == 0:
            raise KeyboardInterrupt

    options = FIXED | {"step_size": 0.1, "max_tree_depth": 2}
    stopped = sampled(normal, 3, draws=10**6, progress=interrupt, **options)
    assert stopped.interrupted
    count = stopped.draws.shape[1]
    assert 0 < count < 10**6
    found = np.hstack([stopped.draws, stopped.resume(30).draws])
    np.testing.assert_array_equal(found, sampled(normal, 3, draws=count + 30, **options).draws)


def test_errors_reach_the_caller():
    run = sampled(normal, 3, warmup=2, draws=1, max_tree_depth=2, init_jitter=0.1)
    with pytest.raises(ValueError, match="not finite where chain 0 stands"):
        run.resume(1, lambda q: xp.log(1e-9 - xp.sum(q**2)), np.zeros(3))

    def density(q):
        return xp.array([0.0, 1.0])[xp.astype(q[0], "int32")] - 1e-4 * q[0] ** 2

    with pytest.raises(IndexError, match="out of range"):
        sampled(density, 1, kernel="rwm", step_size=50.0, init_jitter=0, draws=5, **FIXED)
    assert sampled(normal, 3, warmup=2, draws=1, max_tree_depth=2).draws.shape == (2, 1, 3)
