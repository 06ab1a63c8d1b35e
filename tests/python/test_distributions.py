import math

import numpy as np
import pytest
from scipy import special, stats

import steppe
import steppe.numpy as xp
from checks import assert_gradients, sample
from steppe import mcmc
from steppe.mcmc import logp

# Columns of values, which broadcast against rows of parameters.
REALS = np.array([-1e30, -40, -1, 0, 1e-300, 1e-9, 0.3, 1, 2.5, 700, 1e30, np.nan])[:, None]
COUNTS = np.array([-1, 0, 0.5, 1, 2, 7, 12, 13, 500, np.nan])[:, None]
LOC = np.array([0.0, -2.0, 0.25])
SCALE = np.array([1.0, 0.3, 40.0])
SHAPE = np.array([1.0, 0.4, 7.5])
CHANCE = np.array([0.5, 0.01, 0.9])


def nbinom(k, shape, mean):
    return stats.nbinom.logpmf(k, shape, shape / (shape + mean))


CONTINUOUS = {
    "normal": (stats.norm.logpdf, LOC, SCALE),
    "student_t": (stats.t.logpdf, SHAPE, LOC, SCALE),
    "cauchy": (stats.cauchy.logpdf, LOC, SCALE),
    "laplace": (lambda x, m, s: stats.expon.logpdf(abs(x - m), 0, s) - np.log(2), LOC, SCALE),
    "half_normal": (lambda x, s: stats.halfnorm.logpdf(x, 0, s), SCALE),
    "half_cauchy": (lambda x, s: stats.halfcauchy.logpdf(x, 0, s), SCALE),
    "log_normal": (lambda x, m, s: stats.lognorm.logpdf(x, s, 0, np.exp(m)), LOC, SCALE),
    "exponential": (lambda x, r: stats.expon.logpdf(x, 0, 1 / r), SCALE),
    "gamma": (lambda x, a, r: stats.gamma.logpdf(x, a, 0, 1 / r), SHAPE, SCALE),
    "inverse_gamma": (lambda x, a, s: stats.invgamma.logpdf(x, a, 0, s), SHAPE, SCALE),
    "uniform": (lambda x, a, b: stats.uniform.logpdf(x, a, b - a), LOC, SCALE + 1),
    "beta": (stats.beta.logpdf, SHAPE, SCALE),
}
DISCRETE = {
    "bernoulli": (logp.bernoulli, stats.bernoulli.logpmf, CHANCE),
    "bernoulli logits": (
        lambda k, odds: logp.bernoulli(k, logits=odds),
        lambda k, odds: stats.bernoulli.logpmf(k, special.expit(odds)),
        LOC,
    ),
    "binomial": (
        lambda k, p: logp.binomial(k, 12, p),
        lambda k, p: stats.binom.logpmf(k, 12, p),
        CHANCE,
    ),
    "binomial logits": (
        lambda k, odds: logp.binomial(k, 12, logits=odds),
        lambda k, odds: stats.binom.logpmf(k, 12, special.expit(odds)),
        LOC,
    ),
    "poisson": (logp.poisson, stats.poisson.logpmf, SCALE),
    "poisson log rate": (
        lambda k, logs: logp.poisson(k, log_rate=logs),
        lambda k, logs: stats.poisson.logpmf(k, np.exp(logs)),
        LOC,
    ),
    "negative binomial": (logp.negative_binomial, nbinom, SHAPE, SCALE),
    "negative binomial log mean": (
        lambda k, shape, logs: logp.negative_binomial(k, shape, log_mean=logs),
        lambda k, shape, logs: nbinom(k, shape, np.exp(logs)),
        SHAPE,
        LOC,
    ),
}


def assert_close(actual, expected):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


def assert_like_scipy(ours, theirs, values, parameters):
    with np.errstate(all="ignore"):
        assert_close(ours(values, *parameters), theirs(values, *parameters))

    # What lies outside the support leaves the gradients finite, as a mixture needs.
    def total(*parameters):
        terms = ours(values[:-1], *parameters)
        return xp.sum(xp.where(xp.isfinite(terms), terms, 0))

    slopes = steppe.grad(total, range(len(parameters)))(*parameters)
    assert all(np.isfinite(slope.numpy()).all() for slope in slopes)
    single = ours(1, *(parameter.astype("float32") for parameter in parameters))
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, theirs(1, *parameters), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_densities(name):
    theirs, *parameters = CONTINUOUS[name]
    assert_like_scipy(getattr(logp, name), theirs, REALS, parameters)
    assert_gradients(getattr(logp, name), np.array([[0.3], [0.8]]), *parameters)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_densities(name):
    ours, theirs, *parameters = DISCRETE[name]
    assert_like_scipy(ours, theirs, COUNTS, parameters)
    assert_gradients(lambda *given: ours(np.array([[False], [True]]), *given), *parameters)


def test_parameters_at_their_edges():
    counts = np.array([[0], [1], [3]])
    edges = np.array([0.0, 1.0])
    expected = stats.binom.logpmf(counts, 3, edges)
    assert_close(logp.binomial(counts, 3, edges), expected)
    assert_close(logp.binomial(counts, 3, logits=special.logit(edges)), expected)
    assert_close(logp.bernoulli(counts, edges), stats.bernoulli.logpmf(counts, edges))
    nothing = np.array([[0], [-np.inf], [-np.inf]])
    assert_close(logp.poisson(counts, 0), nothing)
    assert_close(logp.poisson(counts, log_rate=-np.inf), nothing)
    assert_close(logp.negative_binomial(counts, 2, 0), nothing)


def test_parameters_out_of_range_give_nan():
    for term in [
        logp.normal(1, 0, -1),
        logp.student_t(1, -0.5),
        logp.exponential(1, -1),
        logp.gamma(1, -0.5),
        logp.beta(0.5, -0.5, 1),
        logp.uniform(1, 2, 0),
        logp.bernoulli(1, 1.5),
        logp.binomial(0, -1, 0.5),
        logp.poisson(0, -1),
        logp.negative_binomial(1, -0.5, 0.1),
        logp.categorical(0, [1.5, -0.5]),
        logp.dirichlet([0.5, 0.5], [1, -0.5]),
        logp.lkj_cholesky(np.eye(2), -0.25),
        logp.multivariate_normal([0.0, 0.0], 0, [[1.0, 2.0], [2.0, 1.0]]),
    ]:
        assert math.isnan(float(term))


def test_far_tails_and_limits():
    odds = np.array([-800.0, -40.0, 40.0, 800.0])
    np.testing.assert_allclose(logp.bernoulli(1, logits=odds), special.log_expit(odds), rtol=1e-14)
    np.testing.assert_allclose(
        logp.binomial(5, 5, logits=odds), 5 * special.log_expit(odds), rtol=1e-14
    )
    slopes = steppe.grad(lambda x: logp.bernoulli(1, logits=x).sum())(odds)
    np.testing.assert_allclose(slopes, special.expit(-odds), rtol=1e-14)
    assert_close(logp.student_t(1.5, 1e17), stats.norm.logpdf(1.5))
    assert_close(logp.negative_binomial(7, 1e17, 3.0), stats.poisson.logpmf(7, 3.0))
    # Either side of where the series takes over, against the product that it stands for.
    for shape in (999.0, 1001.0, 1e6):
        expected = np.log1p(np.arange(7) / shape).sum() - (7 + shape) * np.log1p(3 / shape)
        expected += 7 * np.log(3) - special.gammaln(8)
        np.testing.assert_allclose(logp.negative_binomial(7, shape, 3.0), expected, atol=5e-12)
    assert_gradients(lambda logs: logp.negative_binomial(70, xp.exp(logs), 3.0), np.array(8.0))


def test_categorical():
    logits = sample(4, 3)
    logs = special.log_softmax(logits, -1)
    classes = np.array([[2, 0, 1, 1], [0, 0, 2, 1]])
    for given in ({"logits": logits}, {"probs": np.exp(logits)}):
        assert_close(logp.categorical(classes, **given), logs[np.arange(4), classes])
        assert_close(logp.categorical(1, **given), logs[:, 1])
        shared = {name: weights[0] for name, weights in given.items()}
        assert_close(logp.categorical(classes, **shared), logs[0, classes])
        odd = logp.categorical([-1, 3, 0.5, np.nan], **shared)
        np.testing.assert_array_equal(odd, [-np.inf, -np.inf, -np.inf, np.nan])
    assert_gradients(lambda x: logp.categorical(classes, logits=x), logits)
    assert_gradients(lambda x: logp.categorical(classes, x), np.exp(logits[0]))
    assert_close(logp.categorical([0, 1], logits=[-np.inf, 900.0]), [-np.inf, 0])


def test_mixtures():
    y = np.array([-1.0, 0.5, 3.0, 200.0])

    def density(rate, weights):
        return logp.mixture([logp.normal(y), logp.gamma(y, 2, rate), -5], weights)

    weights = np.array([1.0, 2.0, 5.0])
    parts = np.stack([stats.norm.logpdf(y), stats.gamma.logpdf(y, 2, 0, 1 / 3), y * 0 - 5], -1)
    expected = special.logsumexp(parts, -1, b=weights / 8)
    assert_close(density(3.0, weights), expected)
    for components in (parts, list(parts.T)):
        assert_close(logp.mixture(components, logits=np.log(weights)), expected)
        assert_close(logp.mixture(components, np.tile(weights, (4, 1))), expected)
    assert_close(logp.mixture([-np.inf, -np.inf], [0.5, 0.5]), -np.inf)
    assert_close(density(3.0, [1.0, 0.0, 0.0]), stats.norm.logpdf(y))
    assert_gradients(density, np.array(3.0), weights)


def test_multivariate_normal():
    roots = sample(2, 3, 3)
    covariances = roots @ roots.mT + np.eye(3)
    x = sample(4, 2, 3)
    expected = np.stack(
        [stats.multivariate_normal.logpdf(x[:, i], LOC, covariances[i]) for i in range(2)], -1
    )
    for form, matrices in {
        "covariance": covariances,
        "scale_tril": np.linalg.cholesky(covariances),
        "precision": np.linalg.inv(covariances),
    }.items():

        def density(x, loc, matrices, form=form):
            return logp.multivariate_normal(x, loc, **{form: matrices})

        assert_close(density(x, LOC, matrices), expected)
        assert_close(density(x[:, 0], LOC, matrices[0]), expected[:, 0])
        assert_close(density(x[0, 0], LOC, matrices[0]), expected[0, 0])
        assert_gradients(density, x, LOC, matrices)


def test_dirichlet():
    x = np.array([[0.2, 0.3, 0.5], [0.0, 0.4, 0.6], [0.2, 0.2, 0.2], [-0.1, 0.5, 0.6]])
    expected = [*stats.dirichlet.logpdf(x[:2].T, SHAPE), -np.inf, -np.inf]
    assert_close(logp.dirichlet(x, SHAPE), expected)
    assert_close(logp.dirichlet(x[0], 2.5), stats.dirichlet.logpdf(x[0], [2.5] * 3))
    assert_gradients(lambda y, a: logp.dirichlet(steppe.nn.softmax(y), a), sample(2, 3), SHAPE)


@pytest.mark.parametrize("size", [2, 3])
def test_lkj_integrates_to_one(size):
    count = size * (size - 1) // 2
    grid = np.stack(np.meshgrid(*[np.arange(-7, 7.1, 0.25)] * count), -1).reshape(-1, count)
    factors, _ = mcmc.correlation_cholesky().constrain(grid)
    # The one element that lies two below the diagonal counts once more in the Jacobian.
    log_jacobians = -np.log(np.cosh(grid)) @ np.array([2, 3, 2][:count])
    mass = xp.exp(logp.lkj_cholesky(factors, 2.5) + log_jacobians).sum() * 0.25**count
    assert float(mass) == pytest.approx(1, abs=1e-8)


def test_lkj_of_matrices_and_of_factors_differ_by_a_jacobian():
    def factor(free):
        return mcmc.correlation_cholesky().constrain(free)[0]

    free = sample(3, 10) / 2
    lower = factor(free).numpy()
    log_jacobian = np.log(np.diagonal(lower, 0, 1, 2)) @ np.arange(4, -1, -1)
    assert_close(logp.lkj_cholesky(lower, SHAPE), logp.lkj(lower @ lower.mT, SHAPE) + log_jacobian)
    assert_close(logp.lkj([[1, 0.3], [0.3, 1]], 0.7), stats.beta.logpdf(0.3, 0.7, 0.7, -1, 2))
    # The volume of the 4 x 4 correlation matrices.
    assert_close(logp.lkj(np.eye(4)), -np.log(32 * np.pi**2 / 27))
    assert_gradients(lambda y, eta: logp.lkj_cholesky(factor(y), eta), free, SHAPE)
    outside = np.array([[[1, 2], [2, 1]], [[2, 0], [0, 1]], [[1, 0], [0.5, 1]]])
    assert logp.lkj(outside).tolist() == logp.lkj_cholesky(outside).tolist() == [-np.inf] * 3


def test_errors_name_the_density():
    with pytest.raises(ValueError, match=r"gamma: .*\(2,\).*\(3,\)|gamma: .*\(3,\).*\(2,\)"):
        logp.gamma(np.ones(2), SHAPE)
    with pytest.raises(TypeError, match="poisson: takes exactly one of rate and log_rate"):
        logp.poisson(1)
    with pytest.raises(TypeError, match="bernoulli: takes exactly one of probs and logits"):
        logp.bernoulli(1, 0.5, logits=0)
    with pytest.raises(ValueError, match="multivariate_normal: x of shape .* fit covariance"):
        logp.multivariate_normal(np.ones(2), 0, np.eye(3))
    with pytest.raises(ValueError, match="mixture: .* last axes of one length"):
        logp.mixture(np.ones(2), CHANCE)
    with pytest.raises(ValueError, match="mixture: .* length 2, for as many components"):
        logp.mixture([0.0, 1.0], CHANCE)
    with pytest.raises(ValueError, match="categorical: probs must have a last axis"):
        logp.categorical(0, 0.5)
