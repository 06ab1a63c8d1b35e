"""Statistics, searching and sets."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, assert_same, sample

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

AXES = [None, 1, (2, 0)]
NAN_REDUCTIONS = "nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian".split()
METHODS = ["linear", "lower", "higher", "midpoint", "nearest"]


def with_nan(dtype="float64"):
    x = sample(3, 4, 5, dtype=dtype)
    x[0, :, 0] = x[1, 2, 3] = x[2, 0, 1:] = np.nan
    return x


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("x", [with_nan(), with_nan("float32"), sample(3, 4, 5, dtype="int16")])
def test_reductions(x, axis):
    def formula(m, x):
        names = [*NAN_REDUCTIONS, "median", "ptp", "average"]
        return [getattr(m, name)(x, axis, keepdims=axis == 1) for name in names]

    assert_like_numpy(formula, x)


def test_running_products_and_positions():
    x = with_nan()
    assert_like_numpy(lambda m, x: [m.nancumsum(x, 1), m.nancumprod(x), m.cumprod(x, -1)], x)
    assert_like_numpy(lambda m, x: [m.cumprod(x, 0), m.cumprod(x[:0])], sample(4, 2, dtype="int8"))
    assert_like_numpy(lambda m, x: [m.nanargmax(x), m.nanargmin(x, 2, keepdims=True)], x)
    assert xp.nanargmax([[np.nan, -np.inf], [np.nan, np.nan]], 1).tolist() == [1, -1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("axis", AXES)
def test_quantiles(axis, method):
    q = np.array([[0, 0.3], [0.5, 1]])

    def formula(m, x):
        return [
            m.quantile(x, q, axis, method=method),
            m.percentile(x[:, :, 4:], 35, axis, method=method, keepdims=True),
            m.nanquantile(x, q[0], axis, method=method),
            m.nanpercentile(x, 100 * q[1], axis, method=method, keepdims=True),
        ]

    assert_like_numpy(formula, with_nan())


def test_quantiles_at_the_edges():
    assert xp.median([1, np.inf, np.inf]).item() == np.inf
    assert xp.quantile([1, 2, np.inf], [0.5, 0.75]).tolist() == [2, np.inf]
    assert xp.median(np.float32([-3e38, 3e38])).item() == 0
    assert np.isnan(xp.quantile([1, 2], [-0.1, 1.1, np.nan])).all()
    assert np.isnan(xp.median(xp.zeros((2, 0)), 1)).tolist() == [True, True]


def test_averages_and_correlations():
    x, weights = sample(3, 4, 5), 1 + abs(sample(5, 3))
    assert_like_numpy(lambda m, x, w: [m.average(x, (2, 0), w), m.average(x, 1, x * x)], x, weights)
    assert_like_numpy(lambda m, x: [m.cov(x), m.cov(x[0], ddof=0), m.corrcoef(x)], x[0])


@pytest.mark.parametrize(
    "options",
    [{}, {"bins": 4, "range": (-1, 1)}, {"bins": [-1.0, 0.0, 0.1, 2.0]}, {"weights": sample(43)}],
)
def test_histogram(options):
    assert_like_numpy(lambda m, x: m.histogram(x, **options), np.append(sample(40), [-1, 0, 1]))


def test_histogram_of_one_value_or_none():
    for x in (np.ones(3), np.ones(0)):
        assert_like_numpy(lambda m, x: m.histogram(x, 2), x)


@pytest.mark.parametrize("length", [0, 1, 2, 7, 8])
def test_searching(length):
    edges = np.sort(sample(length, dtype="int32") / 2)
    values = np.append(np.arange(-11, 11) / 2, [np.nan, np.inf]).reshape(2, -1)

    def formula(m, edges, x):
        with_last_nan = m.append(edges, np.nan)
        return [
            *(m.searchsorted(with_last_nan, x, side) for side in ("left", "right")),
            *(m.digitize(x, e, right) for e in (edges, edges[::-1]) for right in (False, True)),
            m.isin(x, edges[::-1]),
            m.isin(x, with_last_nan, invert=True),
        ]

    assert_like_numpy(formula, edges, values)


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("shape", [(9, 2, 1), (2, 1, 9), (0, 2), (1,)])
def test_unique(shape, axis):
    x = sample(*shape, dtype="int32") % 2
    assert_like_numpy(lambda m, x: m.unique(x, True, True, True, axis), x)


def test_unique_nan():
    x = np.array([np.nan, 1, np.nan, 1])
    assert_like_numpy(lambda m, x: [m.unique(x), m.unique(x, equal_nan=False)], x)


def test_unique_of_a_traced_tensor_needs_a_size():
    padded = steppe.function(lambda x: xp.unique(x, return_counts=True, size=4, fill_value=-1))
    assert [x.tolist() for x in padded(xp.array([5, 2, 5]))] == [[2, 5, -1, -1], [1, 2, 0, 0]]
    assert [x.tolist() for x in padded(xp.array([1, 1, 1]))] == [[1, -1, -1, -1], [3, 0, 0, 0]]
    with pytest.raises(steppe.TraceError, match="unique: .* give size"):
        steppe.scan(lambda carry, row: (carry, xp.unique(row)), None, xp.ones((2, 3)))


def test_unravel_index():
    assert_like_numpy(lambda m, i: m.unravel_index(i, (2, 3, 4)), np.array([[0, 7], [13, 23]]))
    for outside in (-1, 24):
        with pytest.raises(IndexError, match="unravel_index"):
            xp.unravel_index([outside], (2, 3, 4))[2].numpy()


def test_argpartition():
    x = sample(3, 7)
    parted = np.take_along_axis(x, xp.argpartition(x, 2).numpy(), -1)
    assert (parted[:, :2] <= parted[:, 2:3]).all() and (parted[:, 2:3] <= parted[:, 3:]).all()


@pytest.mark.parametrize("name", NAN_REDUCTIONS)
def test_nan_gets_no_gradient(name):
    missing = np.isnan(with_nan())

    def reduced(x):
        return xp.nan_to_num(getattr(xp, name)(x + xp.where(missing, np.nan, 0), 1))

    x = sample(3, 4, 5)
    assert_gradients(reduced, x)
    assert not steppe.grad(lambda x: xp.sum(reduced(x)))(x).numpy()[missing].any()


def test_gradients():
    x = sample(3, 5)
    for function in (xp.cov, xp.corrcoef, xp.ptp, xp.median, xp.unique):
        assert_gradients(function, x)
    assert_gradients(lambda x, q: xp.quantile(x, q, 1), x, np.array([0.1, 0.6]))
    assert_gradients(lambda x, w: xp.average(x, 1, w), x, 1 + abs(sample(5)))
    assert_gradients(lambda x: xp.cumprod(x, 1), np.array([[2.0, 0, 3, 0], [1, 2, 3, 4]]))
    assert_same(steppe.grad(lambda w: xp.histogram(x, weights=w)[0].sum())(x), np.ones((3, 5)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: xp.quantile([1], 1.5), "quantile: q must be from 0 to 1"),
        (
            lambda: xp.percentile([1], 50, method="cubic"),
            "percentile: method must be .* not 'cubic'",
        ),
        (lambda: xp.average(xp.ones((2, 3)), 0, xp.ones(3)), "average: weights of shape"),
        (lambda: xp.histogram([1], 0), "histogram: the number of bins"),
        (lambda: xp.histogram([1], 2, (1, 0)), "histogram: the range"),
        (lambda: xp.searchsorted(xp.ones((2, 2)), 1), "searchsorted: searches a vector"),
        (lambda: xp.argpartition([1, 2], 2), "argpartition: kth"),
        (lambda: xp.cov(xp.ones((2, 2, 2))), "cov: needs a vector or a matrix"),
    ],
)
def test_errors(call, words):
    with pytest.raises(ValueError, match=words):
        call()
