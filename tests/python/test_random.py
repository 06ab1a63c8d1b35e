import math

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_same
from steppe import random

KEY = random.key(2024)
SHAPE = (200, 100)
COUNT = math.prod(SHAPE)


def assert_distributed_as(values, cdf):
    """Kolmogorov and Smirnov's test, at a level of 0.001."""
    probabilities = cdf(np.sort(np.asarray(values, "float64"), None))
    assert abs(probabilities - (np.arange(COUNT) + 0.5) / COUNT).max() < 1.95 / math.sqrt(COUNT)


def assert_frequencies(values, expected):
    expected = np.asarray(expected)
    seen = np.bincount(np.asarray(values, int).ravel(), minlength=len(expected)) / values.size
    assert np.all(abs(seen - expected) <= 4 * np.sqrt(expected * (1 - expected) / values.size))


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_continuous_distributions(dtype):
    draws = [f(KEY, SHAPE, 1, 3, dtype) for f in (random.uniform, random.normal)]
    assert [(x.shape, x.dtype) for x in draws] == [(SHAPE, dtype)] * 2
    assert_distributed_as(draws[0], lambda x: (x - 1) / 2)
    assert_distributed_as(draws[1], lambda x: normal_cdf((x - 1) / 3))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-14)])
def test_truncated_normal_inverts_its_distribution(dtype, tolerance):
    x = random.truncated_normal(KEY, SHAPE, dtype=dtype).numpy().astype("float64")
    unit = (normal_cdf(x) - normal_cdf(-2)) / (normal_cdf(2) - normal_cdf(-2))
    np.testing.assert_allclose(unit, random.uniform(KEY, SHAPE, dtype=dtype), 0, tolerance)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_uniform_never_rounds_to_one(dtype):
    assert 0.99 < random.uniform(KEY, SHAPE, dtype=dtype).max().item() < 1


def test_discrete_distributions():
    assert_frequencies(random.randint(KEY, SHAPE, -2, 3) + 2, [0.2] * 5)
    assert_frequencies(random.bernoulli(KEY, SHAPE, 0.3), [0.7, 0.3])
    assert random.bernoulli(KEY, SHAPE, 1).all() and not random.bernoulli(KEY, SHAPE, 0).any()
    logits = np.float32([[0, np.log(3), -np.inf], [0, 0, np.log(2)]])
    first, second = random.categorical(KEY, logits, 5000)
    assert_frequencies(first, [0.25, 0.75, 0])
    assert_frequencies(second, [0.25, 0.25, 0.5])


def test_shuffle_permutes_whole_slices():
    x = np.arange(100).reshape(2, 50)
    shuffled = random.shuffle(KEY, x, 1).numpy()
    assert sorted(shuffled[0]) == list(x[0]) != list(shuffled[0])
    assert np.array_equal(shuffled[1], shuffled[0] + 50)


def test_values_depend_on_key_and_position_alone():
    assert_same(random.bits(KEY, (9, 2, 3))[:4].reshape(8, 3), random.bits(KEY, (8, 3)))
    keys = [
        KEY,
        KEY + np.uint32([0, 1]),
        *random.split(KEY),
        *(random.fold_in(KEY, i) for i in (0, 1)),
    ]
    streams = np.array([random.uniform(key, SHAPE).numpy().ravel() for key in keys])
    assert abs(np.corrcoef(streams) - np.eye(len(keys))).max() < 4 / math.sqrt(COUNT)


def test_dropout():
    x = xp.ones(SHAPE, "float32")
    y = random.dropout(KEY, x, 0.2)
    assert set(np.unique(y)) == {0, 1.25}
    assert_frequencies(y > 0, [0.2, 0.8])
    assert_same(steppe.grad(lambda x: random.dropout(KEY, x, 0.2).sum())(x), y)
    assert_same(random.dropout(KEY, x, xp.array(0.2)), y)
    assert not random.dropout(KEY, x, 1.0).any()
    shared = random.dropout(KEY, x, 0.5, (None, 1)).numpy()
    assert (shared == shared[:, :1]).all() and 0 < shared.mean() < 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: random.normal([1, 2], 3), TypeError, r"normal: a key is uint32\(2,\), not int64"),
        (lambda: random.uniform(KEY, 3, dtype="int32"), TypeError, "uniform: .* int32"),
        (lambda: random.randint(KEY, 3, 5, 5), ValueError, r"randint: \[5, 5\)"),
        (lambda: random.dropout(KEY, [1.0], 1.5), ValueError, "dropout: .* 1.5"),
        (lambda: random.dropout(KEY, [1.0, 2], 0.5, [3]), ValueError, r"dropout: shape \(3,\)"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
