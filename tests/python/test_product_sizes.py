"""Products and convolutions at the sizes of real models, against the same in float64.

Random programs are too small to reach the blocks, copies and runs that these take.
"""

import random

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from steppe import nn

DTYPES = ["float32", "bfloat16", "float16"]


@pytest.fixture(params=steppe.config.available_isas())
def isa(request):
    chosen, threads = steppe.config.isa(), steppe.config.threads()
    steppe.config.set_isa(request.param)
    yield request.param
    steppe.config.set_isa(chosen)
    steppe.config.set_threads(threads)


def assert_like_float64(op, shapes, dtype, depth):
    rng = np.random.default_rng(0)
    narrow = [xp.array(rng.standard_normal(shapes[0]), dtype)]
    narrow.append(xp.array(rng.standard_normal(shapes[1]) / np.sqrt(depth), dtype))

    def loss(*operands):
        return xp.sum(xp.square(xp.astype(op(*operands), "float64"))) / 8

    found, expected = (
        [np.asarray(x, "float64") for x in (op(*operands), *steppe.grad(loss, (0, 1))(*operands))]
        for operands in (narrow, [xp.astype(x, "float64") for x in narrow])
    )
    for one, other in zip(found, expected, strict=True):
        tolerance = 1e-4 if dtype == "float32" else 0.04
        assert abs(one - other).max() <= tolerance * abs(other).max(), (shapes, dtype)


def draw(rng):
    """An op, its operands' shapes, and the terms of its sums."""

    def up_to(most):
        return int((most + 1) ** rng.random())

    kind, width = rng.randrange(5), rng.randint(1, 5)
    if kind < 2:
        lengths = [width + up_to(40), width + up_to(40)] if kind else [width + up_to(300)]
        kernel = (*[width] * len(lengths), up_to(100), up_to(200))
        options = {"strides": rng.choice([1, 1, 2]), "padding": rng.choice(["valid", "same"])}
        shapes = (up_to(4), *lengths, kernel[-2]), kernel
        return lambda x, w: nn.conv(x, w, **options), shapes, np.prod(kernel[:-1])
    m, k, n = up_to(600), up_to(1300), up_to(900)
    if kind == 2:
        return lambda x, w: xp.einsum("mk,ekn->men", x, w), [(m, k), (width, k, n // 9 + 1)], k
    if kind == 3:
        spec = rng.choice(["mk", "km"]), rng.choice(["kn", "nk"])
        shapes = [[{"m": m, "k": k, "n": n}[axis] for axis in axes] for axes in spec]
        return lambda x, w: xp.einsum(",".join(spec) + "->mn", x, w), shapes, k

    def recur(x, w):
        return steppe.scan(lambda h, u: (xp.tanh(h @ w / 2 + u),) * 2, x[0], x)[1]

    n = up_to(300)
    return recur, [(up_to(20), up_to(70), n), (n, n)], n


def test_random_sizes(isa):
    rng = random.Random(isa)
    for _ in range(120):
        steppe.config.set_threads(rng.choice([1, 2, 5, 16]))
        op, shapes, depth = draw(rng)
        assert_like_float64(op, shapes, rng.choice(DTYPES), depth)


@pytest.mark.parametrize("dtype", DTYPES)
def test_windows_that_are_one_run_in_memory(isa, dtype):
    """Those of a 1-D convolution are, in its forward product and in its kernel's gradient."""
    assert_like_float64(nn.conv, [(1, 200, 34), (3, 34, 210)], dtype, 102)


@pytest.mark.parametrize("rows", [2, 9, 16, 33, 70])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_weights_that_lie_by_columns(isa, dtype, rows):
    """Few rows take them as the left operand of the transposed product."""
    rng = np.random.default_rng(rows)
    x, w, bias, residual = (
        rng.standard_normal(shape).astype(dtype)
        for shape in [(3, rows, 515), (3, 301, 515), (301,), (rows, 301)]
    )

    def layers(np, x, w, bias, residual):
        first = x[0] @ w[0].T
        return first + bias, x[1] @ w[1].T + x[2] @ w[2].T + residual, x @ np.swapaxes(w, 1, 2)

    found = steppe.function(lambda *values: layers(xp, *values))(x, w, bias, residual)
    for one, other in zip(found, layers(np, x, w, bias, residual), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-3 if dtype == "float32" else 1e-11)
