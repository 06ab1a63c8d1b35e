"""Gamma, beta and binomial draws, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import special, stats

import steppe
import steppe.numpy as xp
from steppe import random

KEY = random.key(7)
COUNT = 20_000
LEVEL = 1e-3


@pytest.mark.parametrize("alpha", [0.05, 0.9, 1, 4.5, 1e6])
def test_gamma(alpha):
    x = random.gamma(KEY, (COUNT,), alpha, "float64")
    assert stats.kstest(x.numpy(), stats.gamma(alpha).cdf).pvalue > LEVEL


def test_beta_with_a_parameter_for_each_column():
    alpha, beta = np.array([0.1, 2, 300]), np.array([0.5, 5, 1])
    x = random.beta(KEY, (COUNT, 3), alpha, beta, "float64").numpy()
    for column, a, b in zip(x.T, alpha, beta, strict=True):
        assert stats.kstest(column, stats.beta(a, b).cdf).pvalue > LEVEL


def test_beta_of_tiny_parameters_is_at_either_end():
    x = random.beta(KEY, (COUNT,), 1e-5, 3e-5).numpy()
    assert np.isfinite(x).all() and x.mean() == pytest.approx(0.25, abs=0.015)


def test_binomial():
    n = np.array([1, 12, 19, 20, 50, 1000, 1e6, 1e9])
    p = np.array([0.3, 0.9, 0.5, 0.5, 0.7, 0.0099, 2e-5, 0.4])
    x = random.binomial(KEY, (COUNT, len(n)), n, p, "float64").numpy()
    # Spreading each count over its step of the distribution function makes it uniform.
    spread = np.random.default_rng(0).random(x.shape)
    unit = stats.binom.cdf(x - 1, n, p) + spread * stats.binom.pmf(x, n, p)
    assert stats.kstest(unit, "uniform").pvalue.min() > LEVEL


def test_certain_and_impossible_parameters():
    found = random.binomial(KEY, (6,), [0, 30, 30, -1, 5, np.inf], [0.5, 0, 1, 0.5, 1.5, 0.5])
    np.testing.assert_array_equal(found, [0, 0, 30, np.nan, np.nan, np.nan])
    assert np.isnan(random.gamma(KEY, (4,), [0, -1, np.nan, 1])).tolist() == [1, 1, 1, 0]


def test_a_row_does_not_depend_on_the_others():
    for draw in (
        lambda rows: random.gamma(KEY, (rows, 5), 0.7),
        lambda rows: random.binomial(KEY, (rows, 5), 80, 0.3),
    ):
        np.testing.assert_array_equal(draw(2), draw(500)[:2])


@pytest.mark.parametrize("wrap", [lambda f: f, steppe.function])
def test_gamma_moves_with_its_quantile(wrap):
    alpha = np.tile([0.05, 0.5, 1, 3, 200], (100, 1))

    @wrap
    def draw_and_slope(alpha):
        with steppe.GradientTape() as tape:
            tape.watch(alpha)
            x = random.gamma(KEY, alpha.shape, alpha, "float64")
        return x, tape.gradient(x, alpha)

    x, slope = draw_and_slope(xp.array(alpha))
    quantile, step = special.gammainc(alpha, x.numpy()), 1e-6 * alpha
    ahead, behind = (special.gammaincinv(alpha + move, quantile) for move in (step, -step))
    np.testing.assert_allclose(slope, (ahead - behind) / (2 * step), 1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, steppe.function])
def test_the_second_derivative_of_gamma(wrap):
    def total(alpha):
        return xp.sum(random.gamma(KEY, alpha.shape, alpha, "float64"))

    alpha = np.tile([0.3, 2, 40], (10, 1))
    curvature = wrap(steppe.grad(lambda alpha: xp.sum(steppe.grad(total)(alpha))))(alpha)
    x, step = random.gamma(KEY, alpha.shape, alpha, "float64").numpy(), 1e-4 * alpha
    quantile = special.gammainc(alpha, x)
    ahead, behind = (special.gammaincinv(alpha + move, quantile) for move in (step, -step))
    np.testing.assert_allclose(curvature, (ahead - 2 * x + behind) / step**2, 1e-4, 1e-6)


def test_the_gradient_of_a_beta_mean():
    def mean(a, b):
        return xp.mean(random.beta(KEY, (COUNT,), a, b))

    slopes = steppe.grad(mean, (0, 1))(np.float32(2), np.float32(3))
    np.testing.assert_allclose(slopes, [3 / 25, -2 / 25], 0.01)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: random.gamma(KEY, (2,), 0), ValueError, "gamma: a concentration"),
        (lambda: random.gamma(KEY, (2,), 1, "int32"), TypeError, "gamma: the dtype"),
        (lambda: random.beta(KEY, (2,), [1, 2, 3], 1), ValueError, "beta: shape"),
        (lambda: random.binomial(KEY, (2,), -1, 0.5), ValueError, "binomial: the count"),
        (lambda: random.binomial(KEY, (2,), 3, 1.5), ValueError, "binomial: p must"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()
