"""Loops and lookups that spell a plain op get that op's program."""

import re

import numpy as np
import pytest

import steppe
import steppe.numpy as xp

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((12, 5, 16), "float32"), RNG.standard_normal((16, 8), "float32") / 4


def ids():
    return xp.repeat(xp.arange(4), 3)


def program_and_results(formula):
    step = steppe.function(steppe.value_and_grad(lambda *v: xp.sum(xp.sin(formula(*v))), (0, 1)))
    value, gradients = step(xp.array(X), xp.array(W))
    return steppe.config.last_program(), [value, *gradients]


@pytest.mark.parametrize(
    ("spelling", "plain", "absent"),
    [
        (
            lambda x, w: steppe.scan(lambda c, row: (c, xp.tanh(row @ w)), (), x)[1],
            lambda x, w: xp.tanh(x @ w),
            ["scan"],
        ),
        (
            lambda x, w: steppe.associative_scan(lambda a, b: b + a, x @ w, True, 1),
            lambda x, w: xp.flip(xp.cumsum(xp.flip(x @ w, 1), 1), 1),
            ["scan"],
        ),
        (
            lambda x, w: xp.segment_sum(x @ w, ids(), 4),
            lambda x, w: xp.sum((x @ w).reshape(4, 3, 5, 8), 1),
            ["scatter", "gather"],
        ),
        (
            lambda x, w: xp.take(x[:4] @ w, ids(), 0),
            lambda x, w: xp.repeat(x[:4] @ w, 3, 0),
            ["scatter", "gather"],
        ),
    ],
)
def test_it_gives_the_same_without_the_costly_step(spelling, plain, absent):
    (program, found), (_, expected) = map(program_and_results, (spelling, plain))
    steps = {word for line in program.splitlines() for word in line.strip(" |").split()[:1]}
    assert steps.isdisjoint(absent), program
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)


def test_negative_repeated_ids_are_still_left_out():
    total = steppe.function(lambda x: xp.segment_sum(x, ids() - 1, 3))(xp.array(X))
    np.testing.assert_allclose(total, X[3:].reshape(3, 3, 5, 16).sum(1), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_hypot_keeps_its_digits_at_every_scale(dtype):
    info = np.finfo(dtype)
    a = np.ldexp(1.3, np.arange(info.minexp + 1, info.maxexp - 1)).astype(dtype)
    for b in (a * 0.7, a / 2048, np.zeros_like(a)):
        b = np.where(b < info.tiny, 0, b)
        np.testing.assert_allclose(xp.hypot(a, -b), np.hypot(a, b), rtol=2 * info.eps)


@pytest.mark.parametrize("bag", [7, 300])
def test_the_gradient_of_a_pooled_lookup_is_not_repeated_in_memory(bag):
    table, words = RNG.standard_normal((5000, 24), "float32"), RNG.integers(5000, size=(3, 5, bag))
    factors = RNG.standard_normal((3, 5, 24), "float32")
    gradient = steppe.function(steppe.grad(lambda t, i, f: xp.sum(xp.sum(t[i], 2) * f)))
    expected = np.zeros_like(table)
    np.add.at(expected, words, factors[:, :, None])
    found = gradient(*map(xp.array, (table, words, factors)))
    assert re.search(r"scatter b\d+\(15, 24\)", steppe.config.last_program())
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("are_stacked", [False, True])
def test_a_loop_of_one_row_through_quantised_weights(are_stacked):
    """Shared weights let the product leave the loop, and one matrix for each step does not."""
    codes = RNG.integers(-9, 9, (12, 64, 32), dtype="int8")
    rows = RNG.standard_normal((12, 1, 64), "float32")

    @steppe.function
    def layers(rows, codes, first):
        def layer(h, xs):
            weights = xp.astype(xs[1] if are_stacked else first, "float32") / 64
            return xp.tanh(h + xs[0] @ weights), None

        return steppe.scan(layer, xp.zeros((1, 32), "float32"), (rows, codes))[0]

    expected = np.zeros((1, 32))
    for row, weights in zip(rows, codes, strict=True):
        expected = np.tanh(expected + row @ (weights if are_stacked else codes[0]) / 64)
    found = layers(*map(xp.array, (rows, codes, codes[0])))
    np.testing.assert_allclose(found, expected, atol=1e-5)
