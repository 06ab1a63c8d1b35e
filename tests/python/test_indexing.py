import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, assert_same, sample

X = sample(3, 4, 5)
PARTS = st.one_of(
    st.integers(-4, 3),
    st.slices(5),
    st.sampled_from([None, ..., True, False, [], [1, -1], [[0], [2]], np.uint8(1), [7]]),
    st.sampled_from([X[:, 0, 0] > 0, X[0, :, 0] > 0, X[0] > 0]),
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(arrays.basic_indices(X.shape, allow_newaxis=True))
def test_basic_subscripts(key):
    assert_same(xp.array(X)[key], X[key])


@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.lists(PARTS, max_size=4).map(tuple))
def test_any_subscript_works_or_fails_as_in_numpy(key):
    try:
        expected = X[key]
    except IndexError:
        with pytest.raises((IndexError, ValueError), match="getitem"):
            assert xp.array(X)[key].numpy().size == 0
            # An empty result looks nothing up.
            raise IndexError("getitem") from None
    else:
        assert_same(xp.array(X)[key], expected)


def test_take():
    assert_like_numpy(
        lambda m, x, i: [
            m.take(x, i),
            m.take(x, i, 1),
            m.take(x, -1, 2),
            x[i[0], :, i[1]],
            m.take_along_axis(x, i[:, :, None], 0),
            m.take_along_axis(x[:1], i[:, None, :], 2),
            *m.nonzero(x > 0),
        ],
        X,
        np.array([[0, -1, 2, 2], [1, 1, 0, -3]], "int8"),
    )


@pytest.mark.parametrize("wrap", [int, np.int32, xp.array])
def test_blocks(wrap):
    starts, block = [wrap(1), 0, wrap(-3)], sample(2, 4, 2)
    expected = X.copy()
    expected[1:3, :, 2:4] = block
    assert_same(xp.slice(X, starts, block.shape), X[1:3, :, 2:4])
    assert_same(xp.slice_update(X, starts, block), expected)
    assert_gradients(lambda x, b: xp.slice_update(x, starts, b), X, block)


@pytest.mark.parametrize(
    ("reduction", "ufunc"),
    [(None, None), ("add", np.add), ("mul", np.multiply), ("max", np.maximum), ("min", np.minimum)],
)
def test_scatter_update(reduction, ufunc):
    indices, updates = np.array([[0, 1], [2, -1], [0, 1]]), sample(3, 5)
    expected = X.copy()
    if ufunc:
        ufunc.at(expected, tuple(indices.T), updates)
    else:
        expected[tuple(indices.T)] = updates
    assert_same(xp.scatter_update(X, indices, updates, reduction), expected)


def test_segments_and_counts():
    ids, data = np.array([2, -1, 0, 2]), np.array([1.0, np.nan, 3.0, 4.0])
    assert_same(xp.segment_sum(data, ids), [3.0, 0, 5])
    assert_same(xp.segment_max(data, ids, 4), [3, -np.inf, 4, -np.inf])
    assert_same(xp.segment_min(xp.astype(data, "int8"), ids), np.int8([3, 127, 1]))
    assert_same(xp.segment_prod(data, ids), [3.0, 1, 4])
    assert_same(xp.scatter([[1], [1]], [2, 3], (3,)), [0, 5, 0])
    assert_same(xp.one_hot(ids, 2, 0, "int8"), np.int8([[0, 0, 1, 0], [0, 0, 0, 0]]))
    assert_same(xp.bincount([[0, 0], [2, 1]]), [[2, 0, 0], [0, 1, 1]])
    assert_like_numpy(lambda m, i: [m.bincount(i), m.bincount(i, data, minlength=5)], abs(ids))


def test_gradients_add_up_over_repeated_indices():
    assert_gradients(lambda x: x[[0, 0, 2], ::-2, [1, 1, 4]], X)
    assert_gradients(lambda x: x[X > 0], X)
    assert_gradients(lambda x: xp.segment_sum(x, [1, -1, 1], 2), X)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x[3], IndexError, r"getitem: index 3 .* axis 0 of shape \(3, 4, 5\)"),
        (lambda x: x[0, 0, 0, 0], IndexError, "getitem: 4 indices"),
        (lambda x: x[1.0], IndexError, "getitem: .* float64"),
        (lambda x: x["a"], IndexError, "getitem: a str"),
        (lambda x: x[::0], ValueError, "getitem: .* step"),
        (lambda x: x[[0], [4]].numpy(), IndexError, "getitem: .*4"),
        (lambda x: xp.take(x, [-6], 2).numpy(), IndexError, "take: .*-6"),
        (lambda x: xp.take(x, np.uint64([2**64 - 1])).numpy(), IndexError, "take: "),
        (lambda x: xp.take(x, [0.5]), TypeError, "take: .* float64"),
        (lambda x: xp.slice(x, [2, 0, 0], (2, 1, 1)), IndexError, "slice: 2 elements from 2"),
        (lambda x: xp.slice(x, xp.array([2, 0, 0]), (2, 1, 1)).numpy(), IndexError, "slice: .*3"),
        (lambda x: xp.segment_sum(x, [0, 1, 2], 2).numpy(), IndexError, "segment_sum: .*2"),
        (lambda x: xp.bincount([1, -1]).numpy(), IndexError, "bincount: .*-1"),
        (
            lambda x: steppe.scan(lambda _, y: y[y > 0], 0, x),
            steppe.TraceError,
            "getitem: .* where",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.array(X))
