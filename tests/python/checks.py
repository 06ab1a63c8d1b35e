"""Comparisons with NumPy and with finite differences."""

import numpy as np

import steppe
import steppe.numpy as xp

TOLERANCES = {"float16": 2e-3, "float32": 2e-6, "float64": 1e-13}


def sample(*shape, dtype="float64", seed=0):
    """Distinct values of both signs, near 1 in size."""
    rng = np.random.default_rng([seed, *shape])
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if np.dtype(dtype).kind in "iu":
        return rng.integers(0 if np.dtype(dtype).kind == "u" else -9, 10, shape).astype(dtype)
    return rng.normal(size=shape).astype(dtype)


def assert_same(actual, expected):
    """The same shape and dtype, and the same values but for rounding."""
    assert isinstance(actual, steppe.Tensor)
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if tolerance := TOLERANCES.get(expected.dtype.name):
        np.testing.assert_allclose(actual.numpy(), expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual.numpy(), expected)


def assert_like_numpy(formula, *arrays):
    """`formula` takes the module, NumPy or steppe's, and then the arrays."""
    with np.errstate(all="ignore"):
        expected = formula(np, *arrays)
    actual = formula(xp, *map(xp.array, arrays))
    if not isinstance(expected, tuple | list):
        actual, expected = [actual], [expected]
    for one, other in zip(actual, expected, strict=True):
        assert_same(one, other)


def assert_gradients(fn, *arrays):
    """Checks a random direction for each float64 argument against central differences."""
    weights = sample(*fn(*map(xp.array, arrays)).shape, seed=7)

    def scalar(*values):
        return xp.sum(fn(*map(xp.asarray, values)) * weights)

    step = 1e-6
    for i, gradient in enumerate(steppe.grad(scalar, range(len(arrays)))(*arrays)):
        direction = sample(*arrays[i].shape, seed=8 + i)
        ahead, behind = (
            float(scalar(*arrays[:i], arrays[i] + move * direction, *arrays[i + 1 :]))
            for move in (step, -step)
        )
        slope = (ahead - behind) / (2 * step)
        np.testing.assert_allclose(np.sum(gradient.numpy() * direction), slope, 1e-6, 1e-7)


class Counted:
    """A decorated function that counts its traces."""

    def __init__(self, fn, decorate=steppe.function, **options):
        self.function, self.traces = decorate(fn, **options), 0

    def __call__(self, *args, **kwargs):
        before = steppe.config.counters().traces
        result = self.function(*args, **kwargs)
        self.traces += steppe.config.counters().traces - before
        return result
