"""Sums of very many like terms, whose rounding errors would pile up in float32."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from steppe import nn

# One float32 that takes this many terms in a row is off by about 1%.
N = 2_000_003
TERM = float(np.float32(0.48))


def terms(*shape, dtype="float32"):
    return xp.astype(xp.array(np.full(shape, TERM, "float32")), dtype)


def ones(*shape, dtype="float32"):
    return xp.astype(xp.array(np.ones(shape, "float32")), dtype)


def firsts(count):
    return xp.array(np.zeros(count, "int32"))


def gradient_at(weights, fn):
    return steppe.grad(lambda w: xp.sum(fn(w)))(weights)


def by_scan(weights, fn, xs):
    def total(w):
        return steppe.scan(lambda h, x: (h + fn(w, x), None), xp.zeros((), "float32"), xs)[0]

    return gradient_at(weights, total)


def convolution_gradient(convolve, image, kernel):
    x = terms(*image)
    return gradient_at(ones(*kernel), lambda w: convolve(x, w))


SUMS = {
    "all": lambda: xp.sum(terms(N)),
    "rows": lambda: xp.sum(terms(2, N), 1),
    "columns": lambda: xp.sum(terms(N, 3), 0),
    "middle axis": lambda: xp.sum(terms(2, N, 2), 1),
    "wide columns": lambda: xp.sum(xp.broadcast_to(terms(200), (N, 200)), 0),
    "in a chain": lambda: xp.sum(terms(N, 3) * ones(3), 0),
    "mean": lambda: xp.mean(terms(N, 3), 0) * N,
    "cumsum": lambda: xp.cumsum(terms(N))[-1],
    "dot": lambda: xp.dot(terms(N), ones(N)),
    "row by matrix": lambda: ones(1, N) @ terms(N, 3),
    "row by wide matrix": lambda: ones(1, N) @ xp.broadcast_to(terms(130), (N, 130)),
    "matrix by column": lambda: terms(3, N) @ ones(N),
    "matrices": lambda: ones(2, N) @ terms(N, 3),
    "transposed": lambda: terms(N, 3).T @ ones(N, 2),
    "with a bias": lambda: ones(2, N) @ terms(N, 3) + ones(3) * 1000 - 1000,
    "batched": lambda: xp.einsum("bik,bkj->bij", terms(2, 2, N), ones(2, N, 2)),
    "segments in turn": lambda: xp.segment_sum(terms(4 * N), xp.arange(4 * N) % 4, 4),
    "segment_sum": lambda: xp.segment_sum(terms(N), firsts(N), 2)[0],
    "segment_sum of rows": lambda: xp.segment_sum(terms(N, 3), firsts(N), 2)[0],
    "one row of many": lambda: xp.segment_sum(terms(N), firsts(N), 3 * N)[0],
    "bincount": lambda: xp.bincount(firsts(N), terms(N), 2)[0],
    "gather's gradient": lambda: gradient_at(ones(5, 2), lambda w: w[firsts(N)] * terms(N, 2))[0],
    "embedding's gradient": lambda: gradient_at(
        ones(5, 4), lambda w: nn.relu(w[firsts(N)] @ (ones(4, 8) / 8)) * terms(N, 1)
    )[0],
    "layer's gradient": lambda: gradient_at(ones(4, 8), lambda w: nn.relu(terms(N, 4) @ w)),
    "one unit's gradient": lambda: gradient_at(ones(4, 1), lambda w: nn.relu(terms(N, 4) @ w)),
    "bias's gradient": lambda: gradient_at(
        ones(8), lambda b: nn.relu(ones(N, 4) @ ones(4, 8) + b) * TERM
    ),
    "convolution": lambda: convolution_gradient(nn.conv, (1, N + 2, 2), (3, 2, 2)),
    "depthwise": lambda: convolution_gradient(nn.depthwise_conv, (1, N + 2, 2), (3, 2, 1)),
    "depthwise by examples": lambda: convolution_gradient(nn.depthwise_conv, (N, 3, 2), (3, 2, 1)),
    "scan": lambda: by_scan(ones(), lambda w, x: w * x, terms(N)),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_float32_sum_does_not_drift(name):
    np.testing.assert_allclose(SUMS[name]().numpy(), N * TERM, rtol=1e-4)


def test_a_loop_sums_the_gradient_of_its_weights_without_drift():
    steps, rows = 60_001, 16

    def total(w):
        def step(h, x):
            return nn.relu(h * 0 + x @ w), xp.sum(h)

        h, sums = steppe.scan(step, xp.zeros((rows, 40), "float32"), terms(steps, rows, 2))
        return xp.sum(h) + xp.sum(sums)

    np.testing.assert_allclose(gradient_at(ones(2, 40), total), steps * rows * TERM, rtol=1e-4)


@pytest.mark.parametrize("width", [1, 3, 300])
def test_busy_rows_of_a_scatter_each_keep_their_own_terms(width):
    rng = np.random.default_rng(0)
    rows = rng.zipf(1.5, 9000) % 700
    updates = rng.integers(-9, 10, (9000, width)).astype("float32")
    wanted = np.zeros((700, width), "float32")
    np.add.at(wanted, rows, updates)
    np.testing.assert_array_equal(xp.segment_sum(updates, rows, 700), wanted)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 9001, 130), (3, 70_001, 1), (2, N + 100_000, 2)])
def test_a_product_in_pieces_takes_each_term_once(m, k, n):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype("float32") for shape in [(m, k), (k, n)])
    np.testing.assert_array_equal(xp.matmul(a, b) + 7, a @ b + 7)


@pytest.mark.parametrize("fault", [np.inf, np.nan])
def test_a_long_sum_keeps_a_fault(fault):
    x = np.ones((300_000, 2), "float32")
    x[5] = fault
    for total in (xp.array(x).T @ x, xp.cumsum(x, 0)[-1], xp.segment_sum(x, firsts(len(x)), 1)):
        np.testing.assert_array_equal(total, fault)


HALF_SUMS = {
    "sum": xp.sum,
    "cumsum": lambda x: xp.cumsum(x)[-1],
    "dot": lambda x: x @ x,
    "segment_sum": lambda x: xp.segment_sum(x, firsts(len(x)), 1),
    "onto a table": lambda x: xp.scatter_update(x[:2], firsts(len(x))[:, None], x, "add")[0],
    "gather's gradient": lambda x: gradient_at(x[:2], lambda w: w[firsts(len(x))] * x)[0],
    "scan": lambda x: by_scan(x[0], lambda w, one: xp.astype(w * one, "float32"), x),
}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", HALF_SUMS)
def test_a_16_bit_sum_does_not_stall(name, dtype):
    total = HALF_SUMS[name](ones(8192, dtype=dtype))
    np.testing.assert_allclose(xp.astype(total, "float32"), 8192, rtol=2e-4)
