"""Sorting and top-k: their order in every dtype, and that a part of a sort costs no whole one."""

import ml_dtypes
import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, sample

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]


def awkward_rows(dtype, length):
    """Random, rising, falling and constant rows, and one of the dtype's edge values."""
    rng = np.random.default_rng(length)
    if dtype == "bool":
        return rng.random((3, length)) < [[0.5], [0.02], [2]]
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        row = rng.integers(low, high, length, dtype, endpoint=True)
        edges = np.array([low, high, 0, 1], dtype)
    else:
        row = rng.normal(size=length).astype(dtype)
        tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
        edges = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny]).astype(dtype)
    rising = np.sort(row)
    return np.stack(
        [row, rising, rising[::-1], np.full_like(row, row[0]), rng.choice(edges, length)]
    )


def stable_order(x):
    return np.argsort(x.astype("float32") if x.dtype == ml_dtypes.bfloat16 else x, kind="stable")


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
@pytest.mark.parametrize("length", [2, 9, 70, 1000])
def test_the_order_is_stable_with_nan_as_the_largest(dtype, length):
    x = awkward_rows(dtype, length)
    order = stable_order(x)
    largest_first = length - 1 - stable_order(x[:, ::-1])[:, ::-1]
    np.testing.assert_array_equal(xp.argsort(x), order)
    np.testing.assert_array_equal(xp.argsort(x.T, 0), order.T)
    for k in {2, length // 9 + 1, length}:
        np.testing.assert_array_equal(xp.top_k(x, k)[1], largest_first[:, :k])
        np.testing.assert_array_equal(
            steppe.function(lambda x, k=k: xp.argsort(x)[:, :k])(x), order[:, :k]
        )
        np.testing.assert_array_equal(
            steppe.function(lambda x, k=k: xp.argsort(x)[:, -k:])(x), order[:, -k:]
        )


PARTS = {
    "smallest": lambda m, x: m.sort(x)[..., :3],
    "largest first": lambda m, x: m.flip(m.sort(x), -1)[..., :3],
    "third largest": lambda m, x: m.sort(x)[..., -3],
    "first axis": lambda m, x: m.sort(x, 0)[-2:],
    "middle axis": lambda m, x: m.sort(x, 1)[:, 1:5:2],
    "positions": lambda m, x: m.take_along_axis(x, m.argsort(-x).astype("int32")[..., :3], -1),
    "rows by a key": lambda m, x: x[0][m.argsort(x[1, :, 0])][:4],
    "two parts": lambda m, x: m.sort(x)[..., :3] - m.sort(x)[..., 4:5],
    "scaled": lambda m, x: (-m.sort(x) * 3)[..., :3],
}


@pytest.mark.parametrize("name", PARTS)
def test_one_end_of_a_sort_is_a_top_k(name):
    x = sample(6, 20, 30)
    assert_like_numpy(PARTS[name], x)
    assert_gradients(lambda x: PARTS[name](xp, x), x)
    steppe.function(steppe.value_and_grad(lambda x: xp.sum(PARTS[name](xp, x) ** 2)))(x)
    assert "argsort" not in steppe.config.last_program()
    assert "top_k" in steppe.config.last_program()


def test_a_sort_that_is_used_whole_is_the_only_one():
    steppe.function(lambda x: (xp.sort(x), xp.sort(x)[:, :3]))(sample(4, 50))
    assert steppe.config.last_program().count("argsort") == 1
    assert "top_k" not in steppe.config.last_program()
