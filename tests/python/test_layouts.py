"""Rearrangements give NumPy's values in few passes, whatever the lengths of their runs."""

import re

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, sample


def pairs_of(x):
    return x[..., : x.shape[-1] // 2 * 2].reshape(*x.shape[:-1], -1, 2)


def flat_rows(x):
    return x.reshape(*x.shape[:2], -1)


REARRANGEMENTS = {
    "flip of pairs": lambda np, x: flat_rows(pairs_of(x)[..., ::-1]),
    "stack of phases": lambda np, x: np.stack([x[..., 1::2], -x[..., :-1:2]], -1),
    "channel shuffle": lambda np, x: flat_rows(np.swapaxes(pairs_of(x), -1, -2)),
    "interleave": lambda np, x: flat_rows(np.swapaxes(np.stack([x, -x, x + x], -2), -1, -2)),
    "repeat": lambda np, x: np.repeat(x, 3, -1),
    "roll": lambda np, x: np.roll(x, 1, -1),
    "thirds": lambda np, x: -x[..., ::3],
    "reversed thirds": lambda np, x: -x[:, ::-1, ::-3],
    "reversed result": lambda np, x: (x + x)[::-1, ::-1],
    "take": lambda np, x: np.take(x, np.array([3, 0, -1, 3, 2, 1, 1, 0, 2, 3]), -1),
    "patches": lambda np, x: np.concatenate([x[i::2, j::2] for i in (0, 1) for j in (0, 1)], -1),
    "border": lambda np, x: np.pad(-x, [(1, 0), (2, 1), (0, 0)]),
    "narrow border": lambda np, x: np.pad(-x, [(0, 0), (0, 0), (1, 2)]),
    "border of ones": lambda np, x: np.pad(x, [(0, 1), (0, 0), (1, 0)], constant_values=1),
    "shift": lambda np, x: np.pad(-x, [(0, 0), (2, 0), (0, 0)])[:, :-2],
    "few rows": lambda np, x: np.max(x.reshape(6, 2, 11, 2, -1), (1, 3)),
    "outer product": lambda np, x: x[..., None] * x[..., None, :3],
}


def steps_of(fn, *arrays):
    steppe.function(fn)(*map(xp.array, arrays))
    return re.findall(r"^[ |]*((?:map|shuffle) .*)", steppe.config.last_program(), re.MULTILINE)


@pytest.mark.parametrize("name", REARRANGEMENTS)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_values(name, dtype):
    for width in (4, 7, 13, 16, 37, 200):
        assert_like_numpy(REARRANGEMENTS[name], sample(12, 22, width, dtype=dtype))


@pytest.mark.parametrize("name", REARRANGEMENTS)
def test_gradients(name):
    def formula(x):
        return REARRANGEMENTS[name](xp, x)

    x = sample(12, 22, 10)
    assert_gradients(formula, x)
    slope = steppe.grad(lambda x: xp.sum(xp.sin(formula(x))))
    np.testing.assert_allclose(slope(x.astype("float32")), slope(x), atol=1e-4)


@pytest.mark.parametrize("name", ["flip of pairs", "channel shuffle", "repeat", "roll", "patches"])
def test_short_runs_take_one_step(name):
    x = sample(12, 220, 13, dtype="float32")
    (step,) = steps_of(lambda x: REARRANGEMENTS[name](xp, x), x)
    assert step.startswith("shuffle")


def test_a_bad_index_among_shuffled_ones_is_an_error():
    with pytest.raises(IndexError, match="9"):
        xp.take(xp.array(sample(40, 6, dtype="float32")), xp.array([1, 9, 2]), -1).numpy()


def test_work_on_a_transposed_view_transposes_nothing():
    def on_view(x):
        return xp.cumsum(xp.tanh(x).T[::-1] * 2, 0).T + x

    def plain(x):
        return xp.cumsum(xp.tanh(x)[:, ::-1] * 2, 1) + x

    x = sample(60, 70, dtype="float32")
    np.testing.assert_array_equal(on_view(xp.array(x)), plain(xp.array(x)))
    assert steps_of(on_view, x) and not any("(70, 60)" in step for step in steps_of(on_view, x))


def test_neighbours_are_gathered_from_one_copy_of_each_table():
    x, ids = sample(5, 9, 4), np.random.default_rng(0).integers(9, size=(5, 9, 3))
    assert_like_numpy(lambda np, x, i: np.take_along_axis(x[:, :, None], i[..., None], 1), x, ids)
    assert_like_numpy(lambda np, x, i: x[np.arange(5)[:, None, None], i], x, ids)
    assert not steps_of(lambda x, i: xp.take_along_axis(x[:, :, None], i[..., None], 1), x, ids)
    assert_gradients(lambda x: x[xp.arange(5)[:, None, None], xp.array(ids)], x)


def test_a_layer_on_all_pairs_is_differentiated_once_for_each_element():
    def on_pairs(x, w):
        rows, columns = xp.tile(x[:, None], (1, 30, 1)), xp.tile(x[None], (30, 1, 1))
        return xp.tanh(xp.concatenate([rows, columns], -1) @ w)

    x, w = sample(30, 16), sample(32, 8) / 6
    assert_gradients(on_pairs, x, w)
    step = steppe.function(steppe.grad(lambda x, w: xp.sum(on_pairs(x, w)), (0, 1)))
    before = steppe.config.counters().product_flops
    step(xp.array(x), xp.array(w))
    assert steppe.config.counters().product_flops - before == 3 * 2 * 30 * w.size


def test_a_repeated_operand_keeps_its_own_gradient():
    x, w = xp.array(sample(1, 16)), xp.array(sample(16, 3))
    with steppe.GradientTape() as tape:
        tape.watch(x)
        rows = xp.tile(x, (9, 1))
        loss = xp.sum(rows @ w)
    for_x, for_rows = tape.gradient(loss, [x, rows])
    np.testing.assert_allclose(for_rows, np.tile(w.numpy().sum(1), (9, 1)))
    np.testing.assert_allclose(for_x, 9 * w.numpy().sum(1)[None])
