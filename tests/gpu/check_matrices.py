"""Factors, solvers, Fourier transforms and special functions stay on the GPU, and are right."""

import numpy as np
import pytest
from on_gpu import counting
from scipy import special

import steppe
import steppe.numpy as xp

# Several to a group, exactly a panel, and three panels of which the last is short.
SHAPES = [(50, 3, 3), (2, 32, 32), (2, 70, 70)]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def definite(*shape):
    a = normal(*shape)
    return a @ np.swapaxes(a, -1, -2) + shape[-1] * np.eye(shape[-1])


def assert_as_on_cpu(fn, *arguments, relative=0, tolerance=1e-11):
    def results():
        return [np.asarray(x) for x in steppe.function(lambda *x: tuple(fn(*x)))(*arguments)]

    with counting() as counts:
        found = results()
    assert counts.launches > 0
    assert counts.host_ops == 0
    with steppe.device("cpu"):
        expected = results()
    for a, b in zip(found, expected, strict=True):
        scale = np.abs(b[np.isfinite(b)]).max(initial=0)
        np.testing.assert_allclose(a, b, relative, tolerance * scale, strict=True)
    return found


@pytest.mark.parametrize("shape", SHAPES)
def test_cholesky_of_the_symmetric_part_and_nan_if_that_is_not_definite(shape):
    a = definite(*shape) + 0.1 * normal(*shape, seed=1)
    a[0, 1, 1] = -1
    [factor] = assert_as_on_cpu(lambda a: [xp.linalg.cholesky(a)], a)
    assert np.isnan(factor[0]).all()
    assert np.isfinite(factor[1:]).all()


@pytest.mark.parametrize(("shape", "sides"), [*zip(SHAPES, (1, 2, 35), strict=True)])
def test_solvers(shape, sides):
    def solutions(a, b):
        dominant = a + 20 * xp.eye(shape[-1])
        yield xp.linalg.solve(a, b)
        for lower in (False, True):
            yield xp.linalg.solve_triangular(xp.swapaxes(dominant, 1, 2), b, lower=lower)

    assert_as_on_cpu(solutions, normal(*shape), normal(*shape[:-1], sides, seed=1))


@pytest.mark.parametrize("shape", [(4, 3, 3), (1, 300, 5), (1, 35, 70)])
def test_lu_takes_the_same_pivots(shape):
    a = normal(*shape)
    a[0, :, 0] = np.sign(a[0, :, 0])
    a[-1, :, 1] = 0
    assert_as_on_cpu(xp.linalg.lu_factor, a)


def test_a_gaussian_process_in_a_loop_and_a_branch_with_its_gradient():
    def log_density(scales, kernel, y):
        def one(total, scale):
            factor = xp.linalg.cholesky(kernel * scale)
            white = xp.linalg.solve_triangular(factor, y, lower=True)
            return total - xp.sum(white**2) / 2 - xp.sum(xp.log(xp.diagonal(factor))), None

        total, _ = steppe.scan(one, xp.zeros((), "float64"), scales)
        return steppe.cond(total < 0, lambda: total + xp.linalg.slogdet(kernel)[1], lambda: total)

    gradient = steppe.value_and_grad(log_density)
    assert_as_on_cpu(gradient, np.array([0.5, 2]), definite(5, 5), normal(5, 1))


@pytest.mark.parametrize("length", [1, 58, 360, 131])
def test_transforms_of_any_length(length):
    assert_as_on_cpu(
        lambda a, b: xp.fft.fft((a, b), axis=0), *normal(2, length, 3), tolerance=1e-13
    )


def test_a_transform_of_float32_is_rounded_once():
    """The CPU computes in float32, so the oracle is NumPy in float64."""
    x = normal(2, 400).astype("float32")
    with counting() as counts:
        found = [np.asarray(part) for part in steppe.function(xp.fft.rfft)(x)]
    assert counts.launches > 0
    assert counts.host_ops == 0
    exact = np.fft.rfft(x.astype("float64"))
    for part, expected in zip(found, (exact.real, exact.imag), strict=True):
        scale = np.abs(expected).max()
        np.testing.assert_allclose(part, expected.astype("float32"), 0, 1e-7 * scale, strict=True)


def test_special_functions():
    def functions(unit, x, order):
        return xp.erfinv(unit), xp.i0e(x), xp.i1e(x), xp.polygamma(order, xp.abs(x) + 1e-3)

    small = np.geomspace(1e-300, 0.5, 40)
    unit = np.concatenate([small, np.geomspace(1e-16, 0.5, 40) - 1, [0, 1, -1, 2, np.nan]])
    x = np.concatenate([np.linspace(-41, 41, 80), [0, 20, 1e9, np.inf, np.nan]])
    order = np.resize([1.0, 2, 5, 30, 0.5], 85)
    assert_as_on_cpu(functions, unit, x, order, relative=1e-13, tolerance=0)


def test_the_incomplete_gamma_function_and_its_slope():
    def both(a, x):
        return xp.gammainc(a, x), steppe.grad(lambda a: xp.gammainc(a, x).sum())(a)

    values = [-1, 0, 1e-3, 0.5, 1, 3.3, 20, 150, 2e4, 2.01e4, np.inf, np.nan]
    assert_as_on_cpu(both, *np.meshgrid(values, values), relative=1e-9, tolerance=1e-30)
    # Here the series are longest, and the CPU's slope has only five digits.
    a, x = np.meshgrid([9900.0, 9999], [9800.0, 9900, 9999, 10100])
    slope = (special.gammainc(a + 0.01, x) - special.gammainc(a - 0.01, x)) / 0.02
    np.testing.assert_allclose(both(a, x), [special.gammainc(a, x), slope], 1e-7)
