"""Progressions, windows, grids, stacks and functions of vectors."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, assert_same, sample


@pytest.mark.parametrize("length", [0, 1, 2, 7, 12])
def test_windows(length):
    names = ["bartlett", "blackman", "hamming", "hanning"]
    assert_like_numpy(lambda m: [*(getattr(m, n)(length) for n in names), m.kaiser(length, 8.6)])


@pytest.mark.parametrize("endpoint", [True, False])
@pytest.mark.parametrize("count", [0, 1, 4])
def test_progressions(count, endpoint):
    def formula(m, x):
        return [m.logspace(x, 2, count, endpoint, 3.0), m.geomspace(x, 50 * x, count, endpoint)]

    assert_like_numpy(formula, sample(2, 3))


def test_a_progression_of_integers_is_not_cut_short():
    assert xp.geomspace(1, 1000, 4, dtype="int32").tolist() == [1, 10, 100, 1000]
    assert xp.geomspace(1, 8, 3, dtype="int32").tolist() == [1, 2, 8]


@pytest.mark.parametrize("shape", [(), (4,), (4, 2), (4, 2, 6)])
def test_stacks(shape):
    names = ["hstack", "vstack", "dstack", "column_stack"]
    assert_like_numpy(lambda m, x: [getattr(m, n)([x, 2 * x]) for n in names], sample(*shape))


def test_splits_and_grids():
    def formula(m, x):
        return [
            *m.array_split(x, 4, -1),
            *m.array_split(x, 5, 1),
            *m.hsplit(x, 2),
            *m.hsplit(x[0, 0], [1, 4]),
            *m.vsplit(x, [3]),
            *m.dsplit(x, 3),
            *m.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0]),
            *m.meshgrid(x[0], x[:, 0, 0], indexing="ij"),
            *(m.rot90(x, k, (2, 0)) for k in range(-1, 4)),
            m.fliplr(x),
            m.flipud(x),
            m.diagflat(x[0], -1),
            m.vander(x[0, 0]),
            m.vander(x[0, 0], 3, True),
        ]

    assert_like_numpy(formula, sample(4, 2, 6))


@pytest.mark.parametrize(("shift", "axis"), [(-7, None), (4, (0, 1)), ([1, -9], (1, 0))])
def test_roll_by_a_traced_shift(shift, axis):
    x = sample(3, 5)
    rolled = steppe.function(lambda x, shift: xp.roll(x, shift, axis))
    for scale in (1, 2):
        shifts = scale * np.array(shift)
        assert_same(rolled(x, shifts), np.roll(x, shifts, axis))


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
@pytest.mark.parametrize("dtype", ["float64", "int16"])
def test_vectors(dtype):
    def formula(m, a, b):
        return [
            m.inner(a, b),
            m.vdot(a[0, :2], b.T),
            m.kron(a, b),
            m.kron(b[0], a),
            m.cross(a, b[0]),
            m.cross(a[0], a[1].T, 1, 0, 0),
            m.diff(a, 2, 1),
            m.diff(a > 0),
            m.diff(a, 5),
            m.trapezoid(a, dx=0.5, axis=1),
            m.trapezoid(a, b[0]),
            m.trapezoid(a, a * a, axis=0),
        ]

    assert_like_numpy(formula, sample(2, 4, 3, dtype=dtype), sample(2, 3, dtype=dtype))


def test_cross_of_plane_vectors():
    assert xp.cross([1, 2], [3, 4]).item() == -2
    assert xp.cross([1, 2], [3, 4, 5]).tolist() == [10, -5, -2]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("lengths", [(7, 3), (7, 4), (4, 7), (3, 6), (2, 2), (1, 1)])
def test_correlate(lengths, dtype):
    vectors = [sample(n, dtype=dtype, seed=i) for i, n in enumerate(lengths)]
    modes = ["valid", "same", "full"]
    assert_like_numpy(lambda m, a, b: [m.correlate(a, b, mode) for mode in modes], *vectors)


def test_gradients():
    a, b = sample(4, 3), sample(3)
    for function in (xp.inner, xp.kron, xp.cross, xp.trapezoid):
        assert_gradients(function, a, b)
    assert_gradients(lambda a, b: xp.correlate(a.ravel(), b, "same"), a, b)
    assert_gradients(lambda a, b: xp.geomspace(a * a, b * b, 4) + xp.logspace(a, b, 4), a, b)
    assert_gradients(xp.vander, np.array([0.0, -1.5, 2]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: xp.cross(xp.ones(4), xp.ones(3)), "cross: axis -1 of shape"),
        (lambda: xp.correlate([], [1]), "correlate: needs two vectors"),
        (lambda: xp.diff([1], -1), "diff: the order"),
        (lambda: xp.rot90(xp.ones((2, 2)), 1, (0, -2)), "rot90: Invalid axes"),
        (lambda: xp.array_split([1], 0), "array_split: the number of sections"),
        (lambda: xp.geomspace(0, 1), "geomspace: .* cannot include 0"),
        (lambda: xp.meshgrid([1], indexing="yx"), "meshgrid: indexing must be"),
    ],
)
def test_errors(call, words):
    with pytest.raises(ValueError, match=words):
        call()
