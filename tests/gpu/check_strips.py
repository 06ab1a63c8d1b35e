"""Element-wise kernels and folds that are large enough for a thread to take several elements."""

import os

import numpy as np
import pytest
from on_gpu import assert_near

import steppe
import steppe.numpy as xp

rng = np.random.default_rng(0)
# So many elements for each multiprocessor, and at least eight of those, make strips.
ELEMENTS = 2048 * 8 if "EMULATOR_HEADERS" in os.environ else 2048 * 140


def on_both(fn, *arrays):
    found = steppe.function(fn)(*arrays)
    with steppe.device("cpu"):
        return found, steppe.function(fn)(*arrays)


def normal(*shape, dtype="float32"):
    return rng.standard_normal((ELEMENTS // np.prod(shape) + 3, *shape)).astype(dtype)


VIEWS = {
    "whole": lambda x: x,
    "shifted": lambda x: x[:, 1:5],
    "aligned": lambda x: x[:, 4:],
    "reversed": lambda x: x[:, ::-1],
    "transposed": lambda x: x.T,
}


@pytest.mark.parametrize("width", [8, 9])
@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "float64"])
def test_maps_and_copies_of_any_layout(width, dtype):
    x = np.concatenate([(4 * normal(width)).round()] * 3).astype(dtype)

    def fn(x):
        views = [view(x) for view in VIEWS.values()]
        return views + [v * 2 + v[0] - v[:, :1] for v in views] + [xp.concatenate([x, x + 1], 1)]

    for found, expected in zip(*on_both(fn, x), strict=True):
        np.testing.assert_array_equal(np.asarray(found, "float64"), np.asarray(expected, "float64"))


@pytest.mark.parametrize("width", [20, 63, 200, 1001, 1536, 9000])
def test_normalisations_and_their_gradients(width):
    def loss(x, scale):
        centred = x - xp.mean(x, 1, keepdims=True)
        normed = scale * centred / xp.sqrt(xp.mean(centred**2, 1, keepdims=True))
        return xp.sum(steppe.nn.softmax(normed) * x)

    def fn(x, scale):
        return steppe.grad(lambda both: loss(*both))((x, scale)), xp.argmax(x, 1), xp.any(x > 2, 1)

    x = normal(width)
    assert_near(*on_both(fn, x, x[0]))


@pytest.mark.parametrize("width", [40, 41])
def test_a_variable_is_normalised_in_place(width):
    x = normal(width)
    v = steppe.Variable(x)
    steppe.function(lambda: v.assign(v / xp.sum(v * v, 1, keepdims=True)))()
    assert_near(v, x / (x * x).sum(1, keepdims=True), 1e-5)


@pytest.mark.parametrize("length", [2, 3, 7, 64, 641, 4097])
def test_positions_are_divided_exactly(length):
    rows, columns = np.arange(ELEMENTS // length + 2), np.arange(length)
    found = xp.array(rows)[:, None] * length + xp.array(columns)
    np.testing.assert_array_equal(np.ravel(found), np.arange(len(rows) * length))
