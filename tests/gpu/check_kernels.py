"""Each kernel against NumPy, at the sizes where it changes its ways."""

import numpy as np
import pytest
from on_gpu import assert_near, counting

import steppe
import steppe.numpy as xp

rng = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    return rng.standard_normal(shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300, 9), 1),
        ((13, 700), 1),
        ((3, 5000), 1),
        ((100_001,), 0),
        ((70, 41), 0),
        ((5001, 33), 0),
        ((37, 5, 41), (0, 2)),
    ],
)
def test_folds(shape, axis):
    x = normal(*shape)
    assert_near([xp.sum(x, axis), xp.max(x, axis)], [x.sum(axis), x.max(axis)], 1e-5)


@pytest.mark.parametrize("shape", [(5, 3000), (40, 100), (1, 50_000)])
def test_softmax_and_argmax(shape):
    x = normal(*shape)
    with counting() as counts:
        assert_near(steppe.nn.softmax(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), 1e-5)
    assert counts.launches == 1 or shape[0] == 1
    x[0, [7, 9]] = np.nan
    np.testing.assert_array_equal(xp.argmax(x, 1), x.argmax(1))


@pytest.mark.parametrize(
    ("equation", "a", "b", "dtype"),
    [
        ("mk,kn->mn", (70, 33), (33, 65), "float32"),
        ("km,kn->mn", (5000, 9), (5000, 7), "float32"),
        ("mk,kn->mn", (170, 190), (190, 150), "float32"),
        ("km,nk->nm", (190, 170), (150, 190), "float32"),
        ("bqhd,bkhd->bhqk", (2, 130, 3, 64), (2, 120, 3, 64), "float32"),
        ("mk,kn->mn", (170, 190), (190, 150), "float64"),
    ],
)
def test_products(equation, a, b, dtype):
    a, b = normal(*a, dtype=dtype), normal(*b, dtype=dtype)
    expected = np.einsum(equation, a.astype("float64"), b.astype("float64"), optimize=True)
    # The result is written where this one was, and must not depend on that.
    assert np.isnan(xp.einsum(equation, a * np.nan, b)).all()
    assert_near(xp.einsum(equation, a, b), expected, 100 * np.finfo(dtype).eps)


def test_a_window_of_one_element_before_a_sum():
    x = normal(24, 1, 1)
    assert_near(xp.sum(steppe.nn.max_pool(x, 1), 0), x.sum(0), 1e-6)


def test_sorting_is_stable_and_running_sums_are_exact():
    x = rng.integers(50, size=(2, 5000)).astype("float32")
    np.testing.assert_array_equal(xp.cumsum(x, 1), x.cumsum(1))
    x[0, ::999] = np.nan
    np.testing.assert_array_equal(xp.argsort(x, 1), x.argsort(1, kind="stable"))


def test_a_scatter_costs_the_same_when_most_rows_hit_one_index():
    rows = rng.integers(-3, 4, (9000, 3)).astype("float32")
    slope = steppe.function(steppe.grad(lambda table, at: xp.sum(xp.take(table, at, 0) * rows)))
    for hot_share in (0, 0.9, 1):
        at = np.where(rng.random(len(rows)) < hot_share, 17, rng.integers(-500, 500, len(rows)))
        expected = np.zeros((500, 3))
        np.add.at(expected, at, rows)
        np.testing.assert_array_equal(slope(np.zeros((500, 3), "float32"), at), expected)
    # Three levels of 64 cover the rows: no thread adds more than 64 of them.
    assert steppe.config.last_program().count("scatter") == 3


def test_random_draws_are_the_cpu_s():
    def draw():
        return np.asarray(steppe.random.uniform(steppe.random.key(7), (40, 30)))

    found = draw()
    with steppe.device("cpu"):
        np.testing.assert_array_equal(found, draw())


def test_another_shape_compiles_no_kernel():
    fn = steppe.function(lambda x: xp.sum(xp.tanh(x * 3.0) / x.shape[1], 1))
    fn(normal(50, 70))
    with counting() as counts:
        x = normal(61, 83)
        assert_near(fn(x), (np.tanh(3 * x) / 83).sum(1), 1e-5)
    assert counts.kernels_compiled == 0


LONG_SUMS = {
    "cumsum": lambda x: xp.cumsum(xp.ravel(x))[-1] / 2,
    "product": lambda x: x.T @ xp.ones_like(x),
    "convolution": lambda x: steppe.nn.conv(x[None], xp.ones((len(x), 2, 2), "float32")) / 2,
    "scan": lambda x: steppe.grad(
        lambda w: steppe.scan(lambda h, row: (h + xp.sum(w * row), None), x[0, 0], x)[0]
    )(x[0]),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums_do_not_drift(name):
    count = {"scan": 50_001, "product": 1_100_001}.get(name, 3_000_001)
    x = xp.array(np.full((count, 2), 0.48, "float32"))
    np.testing.assert_allclose(LONG_SUMS[name](x), count * 0.48, 3e-5)


def test_a_zero_cotangent_stays_zero():
    first = steppe.grad(lambda x: xp.sum(xp.where(x > 0, x * xp.log(x), 0)))
    x = xp.array([-1, 0, 1, np.nan], "float32")
    np.testing.assert_array_equal(first(x), [0, 0, 1, 0])
    np.testing.assert_array_equal(steppe.grad(lambda x: xp.sum(first(x)))(x), [0, 0, 1, 0])
