"""Gathers, scatters and segment ops: every way in which threads share them, and their plans."""

import re

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from steppe._engine import plan_overrides

FOLDS = {
    "sum": (xp.segment_sum, np.add, 0),
    "max": (xp.segment_max, np.maximum, -np.inf),
    "min": (xp.segment_min, np.minimum, np.inf),
    "prod": (xp.segment_prod, np.multiply, 1),
}
rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def three_threads():
    threads = steppe.config.threads()
    steppe.config.set_threads(3)
    plan_overrides.begin(512 << 10)
    yield
    plan_overrides.end()
    steppe.config.set_threads(threads)


def normal(*shape):
    return rng.standard_normal(shape).astype("float32")


def blocks():
    return [
        (int(rows), int(count))
        for rows, count in re.findall(r"(\d+) rows in (\d+) blocks", steppe.config.last_program())
    ]


@pytest.mark.parametrize("fold", FOLDS)
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(
    ("nodes", "edges", "width"),
    [(7, 9000, 1), (7, 9000, 3), (50, 5000, 19), (3000, 5000, 19), (9000, 4500, 8), (90, 200, 700)],
)
def test_segments_match_numpy_and_repeat_their_bits(fold, is_sorted, nodes, edges, width):
    op, ufunc, neutral = FOLDS[fold]
    data, ids = 1 + normal(edges, width) / 50, rng.integers(-2, nodes, edges)
    ids = np.sort(ids) if is_sorted else ids
    data[ids < 0], data[edges // 2, 0] = np.inf, np.nan
    expected = np.full((nodes, width), neutral, "float64")
    with np.errstate(invalid="ignore"):
        ufunc.at(expected, ids[ids >= 0], data[ids >= 0])
    first, second = (np.asarray(op(data, ids, nodes)) for _ in range(2))
    np.testing.assert_allclose(first, expected, rtol=1e-4)
    assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize("nodes", [5, 4000])
def test_the_first_bad_id_is_named(nodes):
    ids = rng.integers(0, nodes, 6000)
    ids[[2500, 5900]] = nodes + 1, nodes + 2
    with pytest.raises(IndexError, match=f"index {nodes + 1} is out of range"):
        np.asarray(xp.segment_sum(normal(6000, 16), ids, nodes))


def test_negative_ids_cost_no_pass_over_the_rows():
    ids = rng.integers(-1, 300, 5000)
    ones = steppe.function(steppe.grad(lambda x, w: xp.sum(xp.segment_sum(x, ids, 300) * w)))
    weights = normal(300, 32)
    gradient = np.asarray(ones(normal(5000, 32), weights))
    np.testing.assert_array_equal(gradient, np.where(ids[:, None] < 0, 0, weights[ids]))
    assert "where" not in steppe.config.last_program()
    np.asarray(xp.segment_sum(normal(5000, 32), ids, 300))
    assert "where" not in steppe.config.last_program()


@pytest.mark.parametrize("layers", [1, 10])
def test_every_layer_is_fused_along_its_edges_and_none_is_cut_into_slivers(layers):
    def loss(h, source, target):
        for _ in range(layers):
            messages = xp.tanh(xp.take(h, source, 0) - xp.take(h, target, 0))
            h = xp.maximum(h + xp.segment_sum(messages, target, 500) / 12, 0)
        return xp.sum(h * h)

    step = steppe.function(steppe.grad(loss))
    arguments = normal(500, 64), *rng.integers(0, 500, (2, 6000))
    planned = np.asarray(step(*arguments))
    assert [rows for rows, _ in blocks()].count(6000) == 2 * layers
    assert all(rows / count >= 16 for rows, count in blocks())
    plan_overrides.begin(unplanned=True)
    np.testing.assert_allclose(planned, step(*arguments), rtol=1e-3, atol=1e-3)
    assert not blocks()


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("repeats", [(), (0,), (1,), (2,), (0, 1, 2)])
@pytest.mark.parametrize("is_broadcast", [False, True])
def test_take_along_axis_with_indices_that_repeat(axis, repeats, is_broadcast):
    x = normal(4, 5, 6)
    full = [9 if i == axis else n for i, n in enumerate(x.shape)]
    ids = rng.integers(-4, 4, [1 if i in repeats else n for i, n in enumerate(full)])
    given = xp.broadcast_to(ids, full) if is_broadcast else ids
    expected = np.take_along_axis(
        x, np.asarray(given) if not is_broadcast else np.broadcast_to(ids, full), axis
    )
    np.testing.assert_array_equal(xp.take_along_axis(x, given, axis), expected)


def test_take_along_axis_takes_whole_rows():
    np.asarray(xp.take_along_axis(normal(4, 50, 32), rng.integers(0, 50, (4, 70, 1)), 1))
    steps = re.findall(r"^(gather|map) ", steppe.config.last_program(), re.MULTILINE)
    assert steps == ["gather"]


@pytest.mark.parametrize("factor", [np.nan, np.inf])
def test_the_empty_rows_of_a_sum_are_plain_zeros(factor):
    def scaled(x, factor):
        return xp.segment_sum(x, [3, 7], 5000) * factor

    x = normal(2, 4)
    for given in (factor, xp.array(factor, "float32")):
        assert np.isnan(np.asarray(steppe.function(scaled)(x, given))[8:]).all()
