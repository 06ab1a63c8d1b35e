"""Attention stores no scores, however it is spelt, and gives what the CPU gives."""

import re

import keras
import numpy as np
import pytest
from keras import layers, ops
from on_gpu import assert_near

import steppe
import steppe.numpy as xp

TOLERANCES = {"float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def heads(queries=70, keys=45, depth=8, width=None, batch=(2,)):
    shapes = (queries, depth), (keys, depth), (keys, width or depth)
    return [normal(*batch, *shape, seed=i) for i, shape in enumerate(shapes)]


def with_gradients(attend, arrays, dtype="float32"):
    """The result, and the gradients of a weighted sum of it."""

    @steppe.function
    def step(*inputs):
        with steppe.GradientTape() as tape:
            tape.watch(inputs)
            result = attend(*(xp.astype(x, dtype) for x in inputs))
            result = xp.astype(result, "float32")
            weights = normal(*result.shape, seed=9)
            weights[..., ::5, :] = 0
            loss = xp.sum(result * weights)
        return [result, *tape.gradient(loss, list(inputs))]

    return [np.asarray(x) for x in step(*map(xp.array, arrays))]


def check(attend, arrays, dtype="float32", sweeps=3):
    found = with_gradients(attend, arrays, dtype)
    program = steppe.config.last_program()
    with steppe.device("cpu"):
        expected = with_gradients(attend, arrays, dtype)
    assert program.count("sweep ") == sweeps, program
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(np.isfinite(a), np.isfinite(b))
        assert_near(*(np.where(np.isfinite(b), x, 0) for x in (a, b)), TOLERANCES[dtype])
    return program


def scores_of(q, k):
    return q @ xp.swapaxes(k, -1, -2) / q.shape[-1] ** 0.5


def plain(q, k, v):
    return ops.softmax(scores_of(q, k)) @ v


def masked(mask, fill=-1e4):
    return lambda q, k, v: ops.softmax(xp.where(mask, scores_of(q, k), fill)) @ v


def triangle(queries, keys):
    return np.tri(queries, keys, dtype=bool)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_each_dtype(dtype):
    check(plain, heads(), dtype)


@pytest.mark.parametrize(
    ("depth", "width", "dtype"),
    [(3, 21, "float32"), (64, 32, "float32"), (7, 18, "bfloat16"), (36, 64, "float16")],
)
def test_any_widths(depth, width, dtype):
    check(plain, heads(17, 33, depth, width, batch=(1,)), dtype)


def by_hand(q, k, v):
    scores = xp.einsum("bqd,bkd->bkq", q, k)
    weights = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    return xp.einsum("bkq,bkd->bqd", weights / xp.sum(weights, axis=1)[:, None], v)


def with_heads_in_the_batch(q, k, v):
    scores = xp.reshape(scores_of(q, k), (2, 3, 20, 24))
    weights = ops.softmax(xp.where(normal(2, 1, 1, 24) > -1, scores, -1e9))
    return xp.reshape(weights, (6, 20, 24)) @ v


def with_slopes(q, k, v, slopes):
    distance = xp.abs(xp.arange(70)[:, None] - xp.arange(45))
    return ops.softmax(scores_of(q, k) - slopes * xp.astype(distance, "float32") / 20) @ v


def with_table(q, k, v, table):
    bucket = xp.clip(xp.arange(70)[:, None] - xp.arange(45), -4, 4) + 4
    return (
        ops.softmax(scores_of(q, k) + xp.transpose(xp.take(table, bucket, axis=0), (2, 0, 1))) @ v
    )


def with_two_products(q, k, v, p):
    return ops.softmax(scores_of(q, k) + scores_of(q, p)) @ v


def both_ways(q, k):
    scores = scores_of(q, k)
    of_queries = ops.softmax(scores, 2) @ k
    return xp.concatenate([of_queries, xp.swapaxes(ops.softmax(scores, 1), 1, 2) @ q], axis=1)


def with_bias(q, k, v, bias):
    return ops.softmax(scores_of(q, k) + bias) @ v


def in_groups(q, k, v, bias=None):
    return steppe.nn.dot_product_attention(q, k, v, bias, is_causal=True, attn_logits_soft_cap=2.0)


GROUPS = [normal(1, 75, n, 8, seed=i) for i, n in enumerate((4, 2, 2))]
SPELLINGS = {
    "by hand": (by_hand, heads(), 4),
    "heads in the batch": (with_heads_in_the_batch, heads(20, 24, batch=(6,)), 3),
    "learnt slopes": (with_slopes, [*heads(), normal(2, 1, 1)], 3),
    "relative positions": (with_table, [*heads(batch=(3, 2)), normal(9, 2)], 4),
    "a bias for each score": (with_bias, [*heads(), normal(2, 70, 45)], 4),
    "a bias for a group": (in_groups, [*GROUPS, normal(75, 75)], 4),
    "two products": (with_two_products, [*heads(), normal(2, 45, 8)], 3),
    "groups and a cap": (in_groups, GROUPS, 3),
    "both ways": (both_ways, heads()[:2], 4),
    "sigmoid": (lambda q, k, v: ops.sigmoid(scores_of(q, k)) @ v, heads(), 2),
    "logarithms": (lambda q, k, v: xp.exp(ops.log_softmax(scores_of(q, k))) @ v, heads(), 4),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_any_spelling(name):
    attend, arrays, sweeps = SPELLINGS[name]
    check(attend, arrays, sweeps=sweeps)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_shift_of_whole_rows_has_only_rounding_errors_for_a_gradient(dtype):
    _, of_queries, *_, of_shift = with_gradients(with_bias, [*heads(), normal(2, 70, 1)], dtype)
    assert steppe.config.last_program().count("sweep ") == 3
    rounding = 2**-23 if dtype == "float32" else 2**-8
    assert np.abs(of_shift).max() < 8 * rounding * np.abs(of_queries).max()


LAYERS = {
    "multi-head": lambda: layers.MultiHeadAttention(2, 8),
    "multi-head with dropout": lambda: layers.MultiHeadAttention(2, 8, dropout=0.3, seed=1),
    "grouped with dropout": lambda: layers.GroupQueryAttention(8, 2, 1, dropout=0.3, seed=1),
}


@pytest.mark.parametrize(
    ("name", "policy"),
    [*((name, "float32") for name in LAYERS), ("multi-head with dropout", "mixed_bfloat16")],
)
def test_keras_s_layers(name, policy):
    x = normal(1, 140, 6)
    keras.config.set_dtype_policy(policy)
    try:
        with steppe.device("cpu"):
            layer = LAYERS[name]()
            layer(x, x)
    finally:
        keras.config.set_dtype_policy("float32")
    seeds = [(v, v.value) for v in layer.variables if "seed" in v.name]
    shown = (np.arange(140) < 130)[None]

    def attend(query, value):
        with keras.StatelessScope(seeds):
            return layer(query, value, query_mask=shown, use_causal_mask=True, training=True)

    program = check(attend, [x, x[:, ::-1]], layer.compute_dtype)
    assert program.count("past hidden tiles") == 3
    assert program.count("kept draws") == (3 if "dropout" in name else 0)


def test_keras_s_plain_attention():
    layer = layers.Attention()
    shown = normal(1, 140) > -1

    def attend(q, k, v):
        return layer([q, v, k], mask=[None, shown], use_causal_mask=True)

    assert check(attend, heads(150, 140, batch=(1,))).count("past hidden tiles") == 3


def hides_rows(queries, keys):
    mask = triangle(queries, keys)
    mask[[3, 70]] = False
    return mask


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "mask",
    [triangle(150, 140), ~triangle(150, 140), hides_rows(150, 140), np.zeros((150, 140), bool)],
    ids=["causal", "the past hidden", "two rows hidden", "all hidden"],
)
def test_hidden_tiles_count_where_they_matter(mask, dtype):
    program = check(masked(mask), heads(150, 140, batch=(1,)), dtype)
    assert program.count("past hidden tiles") == 3


def with_added(mask):
    addend = np.where(mask, 0, -1e9).astype("float32")
    return lambda q, k, v: ops.softmax(scores_of(q, k) + xp.astype(addend, q.dtype)) @ v


@pytest.mark.parametrize(
    ("operand", "value", "dtype"),
    [(0, 0, "float32"), (1, np.nan, "bfloat16"), (2, np.inf, "float32")],
)
def test_a_mask_may_be_added(operand, value, dtype):
    arrays = heads(150, 140, batch=(1,))
    arrays[operand][0, 131, 2] = value
    program = check(with_added(triangle(150, 140)), arrays, dtype)
    assert program.count("past hidden tiles") == 3


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_large_score_outweighs_an_added_mask(dtype):
    q, k, v = heads(150, 140, batch=(1,))
    k[0, 131, 2] = 1e12
    result, *_ = with_gradients(with_added(triangle(150, 140)), [q, k, v], dtype)
    drawn = result[q[..., 2] > 0.1]
    assert_near(drawn, np.broadcast_to(v[0, 131], drawn.shape), TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("operand", range(3))
def test_what_is_not_finite_goes_where_it_does_on_the_cpu(operand, dtype):
    arrays = heads(150, 140, batch=(1,))
    arrays[operand][0, 131, 2] = np.nan
    check(masked(triangle(150, 140)), arrays, dtype)


@pytest.mark.parametrize("zeroes", [False, True])
def test_rows_of_minus_infinity(zeroes):
    mask = hides_rows(150, 140)[::-1, ::-1]

    def attend(q, k, v):
        weights = ops.softmax(xp.where(mask, scores_of(q, k), -np.inf))
        return (xp.where(mask, weights, 0) if zeroes else weights) @ v

    check(attend, heads(150, 140, batch=(1,)))


@pytest.mark.parametrize(("fill", "dtype"), [(-np.inf, "float32"), (-1e4, "float16")])
def test_groups_share_out_the_many_keys_of_a_few_queries(fill, dtype):
    mask = np.arange(1100) >= np.arange(0, 1200, 75)[:, None]
    program = check(masked(mask, fill), heads(16, 1100, batch=(1,)), dtype)
    assert len(re.findall(r"sweep .* b\d+\(2, 16, 8\)", program)) == 2, program


def test_weights_that_are_wanted_are_stored_and_nothing_else():
    def attend(q, k, v):
        weights = ops.softmax(scores_of(q, k))
        return xp.concatenate([weights, weights @ v], axis=-1)

    assert check(attend, heads(), sweeps=5).count("(2, 70, 45)/") == 1
