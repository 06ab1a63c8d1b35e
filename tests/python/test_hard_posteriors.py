"""Posteriors that one step size cannot follow, or whose gradient is not finite where they are."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from steppe import mcmc
from steppe.mcmc import logp

pytestmark = pytest.mark.filterwarnings("ignore::steppe.mcmc.SamplingWarning")

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

# Each target gives its log density, and independent draws from it.


def funnel(size, spread):
    def density(q):
        return logp.normal(q[0], 0, spread) + logp.normal(q[1:], 0, xp.exp(q[0] / 2)).sum()

    def exact(rng, count):
        v = rng.normal(0, spread, (count, 1))
        return np.hstack([v, rng.normal(0, np.exp(v / 2), (count, size))])

    return density, exact


def centred_schools():
    def density(q):
        prior = logp.half_cauchy(xp.exp(q[0]), 5) + q[0] + logp.normal(q[1], 0, 5)
        fit = logp.normal(q[2:], q[1], xp.exp(q[0])) + logp.normal(EFFECTS, q[2:], ERRORS)
        return prior + fit.sum()

    def exact(rng, count):
        """By rejection from the prior, with the schools' own effects integrated out."""
        tau, mu = np.abs(5 * rng.standard_cauchy((10**6, 1))), rng.normal(0, 5, (10**6, 1))
        variance = tau**2 + ERRORS**2
        likelihood = np.prod(np.exp(-((EFFECTS - mu) ** 2) / variance / 2) / np.sqrt(variance), 1)
        kept = np.flatnonzero(rng.random(10**6) * likelihood.max() < likelihood)[:count]
        tau, mu, share = tau[kept], mu[kept], (tau**2 / variance)[kept]
        theta = rng.normal(mu + share * (EFFECTS - mu), np.sqrt(share) * ERRORS)
        return np.hstack([np.log(tau), mu, theta])

    return density, exact


def banana():
    def exact(rng, count):
        x = rng.standard_normal(count)
        return np.column_stack([x, rng.normal(x**2, 0.1)])

    return lambda q: logp.normal(q[0]) + logp.normal(q[1], q[0] ** 2, 0.1), exact


def cauchy():
    return lambda q: -xp.log1p(q**2).sum(), lambda rng, count: rng.standard_cauchy((count, 3))


def walled():
    """The density ends at a height in one coordinate, and falls steeply to 0 in the other."""

    def exact(rng, count):
        return np.column_stack([rng.exponential(size=count), rng.beta(1.5, 3, count)])

    return lambda q: xp.where(q[0] > 0, -q[0], -np.inf) + logp.beta(q[1], 1.5, 3), exact


def stepped():
    """The log density jumps by 4, which no step is short enough to follow."""

    def exact(rng, count):
        q = rng.standard_normal((20 * count, 2))
        return q[rng.random(len(q)) < np.where(q[:, 0] > 1, 1, np.exp(-4))][:count]

    return lambda q: logp.normal(q).sum() + xp.where(q[0] > 1, 4.0, 0), exact


def assert_follow(draws, exact):
    """Between quantiles of each end coordinate, by the spread among many independent chains."""
    for i in (0, -1):
        edges = np.quantile(exact[:, i], [0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97])
        found = (draws[..., i, None] < edges).mean(1)
        wanted = exact[:, i, None] < edges
        error = np.sqrt(found.var(0) / len(found) + wanted.var(0) / len(wanted))
        assert np.abs((found.mean(0) - wanted.mean(0)) / error).max() < 4.5


@pytest.mark.parametrize(
    ("target", "step_size", "integrator"),
    [
        (funnel(1, 3), 2.5, "leapfrog"),
        (funnel(9, 2), 1.0, "leapfrog"),
        (funnel(60, 1), 1.5, "two_stage"),
        (centred_schools(), 2.0, "leapfrog"),
        (banana(), 0.5, "leapfrog"),
        (banana(), 1.0, "two_stage"),
        (cauchy(), 4.0, "leapfrog"),
        (walled(), 0.5, "leapfrog"),
        (stepped(), 1.8, "leapfrog"),
    ],
)
def test_chains_that_start_in_the_posterior_stay_in_it(target, step_size, integrator):
    """The step is far too long, so that any fault in halving it would show."""
    density, exact = target[0], target[1](np.random.default_rng(0), 30_000)
    options = {"adapt_step": "fixed", "step_size": step_size, "integrator": integrator}
    options |= {"max_halvings": 6, "max_tree_depth": 3, "warmup": 0, "draws": 60, "seed": 0}
    run = mcmc.sample(density, exact[0], chains=1500, starts=exact[:1500], **options)
    assert np.mean(run.stats["halvings"] > 0) > 0.05
    assert np.mean(np.diff(run.draws[..., 0]) != 0) > 0.1
    assert_follow(run.draws, exact[1500:])


@pytest.mark.parametrize("target", [funnel(4, 3), centred_schools()])
def test_the_default_settings_reach_all_of_it(target):
    density, exact = target[0], target[1](np.random.default_rng(1), 30_000)
    run = mcmc.sample(density, exact[0], chains=40, draws=1500, seed=1)
    assert_follow(run.draws, exact)


def test_an_ordinary_posterior_is_hardly_halved():
    run = mcmc.sample(lambda x: logp.normal(x).sum(), np.zeros(300), chains=2, seed=2)
    assert np.mean(run.stats["halvings"] > 0) < 0.01


@pytest.mark.parametrize("target", [walled(), stepped()])
def test_an_edge_is_soon_given_up(target):
    options = {"adapt_step": "fixed", "step_size": 0.2, "max_tree_depth": 1, "warmup": 0, "seed": 3}
    run = mcmc.sample(target[0], [0.9, 0.3], max_halvings=20, **options)
    assert 1 < run.stats["n_steps"].mean() < 5


def test_a_fixed_step_is_taken_as_it_is():
    options = {"adapt_step": "fixed", "step_size": 0.5, "warmup": 0, "draws": 200, "seed": 4}
    stats = mcmc.sample(banana()[0], np.zeros(2), **options).stats
    assert "halvings" not in stats
    assert stats["diverging"].any()


def in_a_scan(root):
    return lambda u: steppe.scan(lambda total, x: (total + root(x), None), 0 * u, u[None])[0]


@steppe.function
def traced_root(u):
    return xp.sqrt(xp.exp(-u))


# Each is below exp(-u / 5), and holds a root of 0 once u passes about 750.
ROOTS = {
    "sqrt": lambda u: xp.sqrt(xp.exp(-u)),
    "of a product": lambda u: xp.sqrt((1 + u) * xp.exp(-u)),
    "power": lambda u: xp.exp(-u) ** 0.3,
    "varying power": lambda u: xp.exp(-u) ** (0.4 + 0.1 * xp.tanh(u)),
    "nested": lambda u: xp.sqrt(xp.sqrt(steppe.nn.sigmoid(-u))),
    "norm": lambda u: xp.linalg.norm(xp.exp(-u * np.array([1.0, 2.0]))),
    "of a matrix product": lambda u: xp.sqrt(np.tri(2) @ xp.exp(-u * np.array([2.0, 1.0]))).sum(),
    "of no distance": lambda u: xp.sqrt(np.zeros(2) * u).sum(),
    "in a scan": in_a_scan(lambda u: xp.sqrt(xp.exp(-u))),
    "in a function": traced_root,
}
SHORT = {"warmup": 0, "draws": 10, "chains": 1, "seed": 5, "init_jitter": 0}


@pytest.mark.parametrize("name", ROOTS)
def test_a_root_of_zero_adds_nothing_to_the_gradient(name):
    def outside():
        return steppe.grad(ROOTS[name])(xp.array(1000.0, "float64")).item()

    before = outside()
    found = mcmc.sample(lambda u: logp.normal(u, 1000) + ROOTS[name](u), 1000.0, **SHORT)
    wanted = mcmc.sample(lambda u: logp.normal(u, 1000), 1000.0, **SHORT)
    np.testing.assert_allclose(found.draws, wanted.draws, rtol=1e-12)
    np.testing.assert_equal(outside(), before)


def test_other_powers_of_zero_keep_their_slopes():
    def density(u):
        return logp.normal(u) + (u + xp.zeros(2)) ** np.array([1.0, 2.0]) @ np.array([1.0, 0.25])

    found = mcmc.sample(density, 0.0, **SHORT)
    wanted = mcmc.sample(lambda u: logp.normal(u) + u + u * u / 4, 0.0, **SHORT)
    np.testing.assert_allclose(found.draws, wanted.draws, rtol=1e-9)


def test_no_gradient_cuts_off_a_finite_density():
    def density(x):
        """Above 1, the slope of the angle is NaN."""
        return logp.normal(x) + 1e-9 * xp.arctan2(*[(1 - x) * (x < 1)] * 2)

    assert np.isnan(steppe.grad(density)(xp.array(2.0, "float64")).item())
    options = {"adapt_step": "fixed", "step_size": 0.5, "max_tree_depth": 3, "warmup": 100}
    run = mcmc.sample(density, 0.0, chains=40, draws=500, seed=6, **options)
    assert not run.stats["diverging"].any()
    assert_follow(run.draws[..., None], np.random.default_rng(6).standard_normal((30_000, 1)))


@pytest.mark.parametrize("streamed", [False, True])
def test_warnings_name_a_gradient_that_was_not_finite(streamed, tmp_path):
    def messages(weight):
        def density(p):
            """Above 0, the slope of the angle is NaN."""
            angle = xp.arctan2(*[-p["bent"] * (p["bent"] < 0)] * 2) if weight else 0
            return logp.normal(p["plain"]) + logp.normal(p["bent"]) + weight * angle

        options = {"adapt_step": "fixed", "step_size": 0.3, "max_tree_depth": 1, "warmup": 0}
        directory = tmp_path / str(weight) if streamed else None
        with pytest.warns(mcmc.SamplingWarning) as caught:
            init = {"plain": 0.0, "bent": -1.0}
            mcmc.sample(density, init, draws=200, seed=0, directory=directory, **options)
        return [str(warning.message) for warning in caught]

    assert all("the gradient for 'bent' was NaN or infinite" in text for text in messages(1e-9))
    assert not any("gradient" in text for text in messages(0))
