import numpy as np
import pytest

import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, assert_same, sample

FOLDS = "sum prod mean var std max min all any count_nonzero".split()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float32", "float64"])
@pytest.mark.parametrize("name", FOLDS)
def test_folds(name, dtype):
    assert_like_numpy(
        lambda m, x: [
            getattr(m, name)(x, axis, keepdims=keepdims)
            for axis in (None, -1, (2, 0), ())
            for keepdims in (False, True)
        ],
        sample(2, 3, 2, dtype=dtype),
    )


@pytest.mark.parametrize("name", ["argmax", "argmin", "cumsum", "sort"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float32"])
def test_ops_along_an_axis(name, dtype):
    x = sample(3, 5, dtype=dtype)
    assert_like_numpy(lambda m, x: [getattr(m, name)(x, axis) for axis in (None, 0, -1)], x)


def test_options():
    assert_like_numpy(
        lambda m, x: [
            m.var(x, 0, ddof=1),
            m.sum(x, dtype="float64"),
            m.argmax(x, keepdims=True),
            m.sum(x[:0], 0),
            m.prod(x[:0], 0),
            m.all(x[:0]),
            m.any(x[:0]),
            x.mean(1, keepdims=True),
            np.max(x, axis=0),
            np.std(x),
        ],
        sample(3, 4, dtype="float32"),
    )


def test_half_floats_accumulate_in_float32():
    assert xp.sum(xp.ones(4096, "bfloat16")).item() == 4096
    assert xp.mean(xp.full(4096, 100, "float16")).item() == 100


def test_logsumexp():
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-np.inf, 2]])
    assert_same(xp.logsumexp(x, 1), np.logaddexp.reduce(x, 1))
    assert xp.logsumexp(x[:0]).item() == -np.inf


def test_ties_keep_their_order():
    x = np.array([[1, 3, np.nan, 3, 0], [2, 2, 2, 2, 2]])
    assert_same(xp.argsort(x), np.argsort(x, stable=True))
    for k in (0, 1, 3):
        values, positions = xp.top_k(x, k)
        expected = np.array([[2, 1, 3], [0, 1, 2]])[:, :k]
        assert_same(positions, expected)
        assert_same(values, np.take_along_axis(x, expected, 1))


@pytest.mark.parametrize("name", "sum prod mean var std max min logsumexp cumsum sort".split())
def test_gradients(name):
    assert_gradients(lambda x: getattr(xp, name)(x, 1), sample(2, 4, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.mean(x, 2), np.exceptions.AxisError, "mean: axis 2 .* rank 2"),
        (lambda x: xp.sum(x, (0, -2)), ValueError, r"sum: axis 0 is repeated in \(0, -2\)"),
        (lambda x: xp.max(x[:0]), ValueError, r"max: shape \(0, 3\) has no elements"),
        (lambda x: xp.top_k(x, 4), ValueError, "top_k: k is 4"),
        (lambda x: xp.sum(x, 1.5), TypeError, "float"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones((2, 3)))
