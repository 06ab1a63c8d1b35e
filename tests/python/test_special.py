import numpy as np
import pytest
from scipy import special

import steppe
import steppe.numpy as xp
from checks import assert_gradients

POSITIVE = np.concatenate([np.geomspace(1e-30, 1e30, 61), np.linspace(0.013, 25, 400)])
REAL = np.concatenate([POSITIVE, -np.linspace(0.013, 25.3, 400), [-1000.5, np.nan]])
BELOW_ONE = np.concatenate([np.geomspace(1e-300, 0.5, 200), 1 - np.geomspace(1e-16, 0.5, 200)])
MODERATE = np.linspace(-700, 700, 1001)


@pytest.mark.parametrize(
    ("ours", "theirs", "x"),
    [
        # Further out, it is SciPy that loses digits.
        (xp.erfc, special.erfc, REAL[REAL < 12]),
        (xp.erfinv, special.erfinv, np.concatenate([BELOW_ONE, -BELOW_ONE, [0, 1, -1, 2]])),
        (xp.lgamma, special.gammaln, np.concatenate([REAL, [0, -3, np.inf]])),
        (lambda x: xp.polygamma(1, x), lambda x: special.polygamma(1, x), REAL),
        (lambda x: xp.polygamma(4, x), lambda x: special.polygamma(4, x), POSITIVE),
        (xp.i0, special.i0, MODERATE),
        (xp.i1, special.i1, MODERATE),
        (xp.i0e, special.i0e, REAL),
        (xp.i1e, special.i1e, REAL),
    ],
)
def test_values(ours, theirs, x):
    np.testing.assert_allclose(ours(x).numpy(), theirs(x), 3e-14)
    narrow = np.float32([0.25, 0.875])
    assert ours(narrow).dtype == "float32"
    np.testing.assert_allclose(ours(narrow).numpy(), theirs(narrow.astype(float)), 3e-7)


def test_digamma_and_negative_arguments():
    x = np.concatenate([REAL, [0, -2, np.inf]])
    np.testing.assert_allclose(xp.digamma(x).numpy(), special.digamma(x), 1e-13, 1e-14)
    assert_gradients(lambda x: xp.polygamma(1, x), np.array([-0.3, -7.6, -200.4]))
    assert float(xp.polygamma(1, -1e15 - 0.5)) == pytest.approx(np.pi**2)
    assert np.isnan(xp.polygamma([-1, 0.5], 1.0).numpy()).all()


def test_gammainc():
    a, x = np.meshgrid(*[[-1, 0, 1e-3, 0.5, 1, 3.3, 20, 150, np.inf, np.nan]] * 2)
    flushed = np.finfo(float).smallest_normal
    np.testing.assert_allclose(xp.gammainc(a, x).numpy(), special.gammainc(a, x), 1e-12, flushed)
    assert_gradients(xp.gammainc, np.array([0.5, 1, 3, 20]), np.array([2, 0.1, 3, 25]))


@pytest.mark.parametrize("a", [1e4, 3e5, 1e7])
def test_gammainc_of_a_large_shape(a):
    x = a + a**0.5 * np.array([-4, -2.5, -1, -1e-6, 0, 1e-3, 1.9, 4])
    np.testing.assert_allclose(xp.gammainc(a, x).numpy(), special.gammainc(a, x), 1e-9, 1e-12)
    assert xp.gammainc(a, [0, 1e300]).tolist() == [0, 1]
    step = a**0.5 * 1e-4
    slope = (special.gammainc(a + step, x) - special.gammainc(a - step, x)) / (2 * step)
    ours = steppe.grad(lambda a: xp.gammainc(a, x).sum())(np.full_like(x, a))
    np.testing.assert_allclose(ours.numpy(), slope, 1e-6)


def test_derivatives_at_zero():
    assert float(steppe.grad(xp.i0)(0.0)) == 0
    assert float(steppe.grad(steppe.grad(xp.i0))(0.0)) == 0.5
    assert float(steppe.grad(lambda x: xp.gammainc(1, x))(0.0)) == 1
