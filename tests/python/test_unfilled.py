"""Products with a buffer that is being filled stop where its contents do."""

import functools

import numpy as np
import pytest

import steppe
import steppe.numpy as xp

BATCH, GROUPS, DEPTH = 2, 2, 8


def by_op(q, k, v, mask):
    return steppe.nn.dot_product_attention(q, k, v, mask=mask)


def by_hand(q, k, v, mask, equation="bqhd,bkhd->bhqk"):
    k, v = (xp.repeat(x, q.shape[2] // GROUPS, axis=2) for x in (k, v))
    scores = xp.einsum(equation, *((q, k) if equation[1] == "q" else (k, q)))
    weights = steppe.nn.softmax(xp.where(~mask, -1e4, 3 * xp.tanh(scores / 3)))
    return xp.einsum("bhqk,bkhd->bqhd", weights, v)


def keys_first(q, k, v, mask):
    return by_hand(q, k, v, mask, "bkhd,bqhd->bhqk")


def attend(spelling, cache, q, new, position, mask):
    k, v = (xp.slice_update(cache[:, i], (0, position, 0, 0), new[i]) for i in range(2))
    return spelling(q, k, v, mask), xp.stack([k, v], axis=1)


def masks(length, position, queries):
    places = np.arange(length)
    causal = places <= position + np.arange(queries)[:, None]
    late_in_one_row = np.stack([causal, causal | (places == length - 1)])[:, None]
    for mask in (causal, causal & (places > position - 9), late_in_one_row, causal & False):
        yield np.broadcast_to(mask, (BATCH, 1, queries, length))


def inputs(length, heads, queries, dtype="float32"):
    rng = np.random.default_rng(0)
    shapes = [(BATCH, 2, length, GROUPS), (BATCH, queries, heads), (2, BATCH, queries, GROUPS)]
    return [xp.array(rng.standard_normal((*shape, DEPTH)), dtype) for shape in shapes]


def on_the_interpreter(fn, *arguments):
    steppe.config.set_reference_mode(True)
    try:
        return [np.asarray(x, "float32") for x in fn(*arguments)]
    finally:
        steppe.config.set_reference_mode(False)


@pytest.mark.parametrize("spelling", [by_op, by_hand, keys_first])
@pytest.mark.parametrize(
    ("length", "heads", "queries", "dtype"),
    [
        (128, 2, 1, "float32"),
        (200, 6, 1, "float64"),
        (193, 4, 3, "float32"),
        (256, 4, 1, "bfloat16"),
    ],
)
def test_attention_over_a_cache_is_right_at_any_position(spelling, length, heads, queries, dtype):
    step = steppe.function(lambda *arguments: attend(spelling, *arguments))
    tolerance = 0.05 if dtype == "bfloat16" else 1e-5
    for position in (0, 7, 8, 63, 64, 72, length - queries):
        for mask in masks(length, position, queries):
            arguments = *inputs(length, heads, queries, dtype), xp.array(position), xp.array(mask)
            expected = on_the_interpreter(attend, spelling, *arguments)
            for found, wanted in zip(step(*arguments), expected, strict=True):
                np.testing.assert_allclose(np.asarray(found, "float32"), wanted, atol=tolerance)


@pytest.mark.parametrize("spelling", [by_op, by_hand, keys_first])
def test_a_longer_cache_adds_no_products_and_no_copies(spelling):
    def decode(cache, q, new):
        def step(i, state):
            mask = xp.arange(cache.shape[2]) <= i
            return attend(spelling, state[1], state[0], new, i, mask)

        return steppe.fori_loop(0, 3, step, (q, cache))[0]

    def cost(length):
        cache, q, new = inputs(length, 6, 1)
        traced, before = steppe.function(decode), steppe.config.counters().product_flops
        traced(cache, q, new)
        return steppe.config.counters().product_flops - before, traced.peak_bytes(cache, q, new)

    # A loop whose steps are not known beforehand counts as one step.
    (flops, _), (same_flops, peak) = cost(1024), cost(8192)
    assert flops == same_flops
    assert peak < 3 * 4 * BATCH * 2 * 8192 * GROUPS * DEPTH


def test_gradients_pass_through_a_cache():
    cache, q, new = inputs(150, 4, 1)

    def gradients(cache, q, new, position):
        def total(cache, q, new):
            mask = xp.arange(150) <= position
            return xp.sum(attend(by_hand, cache, q, new, position, mask)[0] ** 2)

        return steppe.grad(total, (0, 1, 2))(cache, q, new)

    arguments = cache, q, new, xp.array(40)
    expected = on_the_interpreter(gradients, *arguments)
    for found, wanted in zip(steppe.function(gradients)(*arguments), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_a_variable_is_a_cache_too():
    first, q, new = inputs(130, 4, 1)
    cache = steppe.Variable(first)

    @steppe.function
    def step(position):
        mask = xp.arange(130) <= position
        output, updated = attend(by_op, xp.asarray(cache), q, new, position, mask)
        cache.assign(updated)
        return output

    for position in map(xp.array, (0, 1, 70)):
        mask = xp.arange(130) <= position
        expected, after = on_the_interpreter(
            attend, by_op, xp.asarray(cache), q, new, position, mask
        )
        np.testing.assert_allclose(step(position), expected, atol=1e-5)
        np.testing.assert_array_equal(cache.numpy(), after)


def test_a_loop_that_may_stop_at_once_keeps_no_second_copy_of_large_weights():
    weights = [steppe.Variable(xp.zeros((1024, 1024), "float32")) for _ in range(24)]

    @steppe.function
    def decode(x, count):
        return steppe.fori_loop(0, count, lambda _, h: functools.reduce(xp.matmul, weights, h), x)

    assert decode.peak_bytes(xp.ones((32, 1024), "float32"), xp.array(2)) < 1.3 * 24 * 4 * 1024**2
