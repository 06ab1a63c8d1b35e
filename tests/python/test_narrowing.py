"""Only the part of a value that is used is computed, in both passes."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((4, 12, 16), "float32"), RNG.standard_normal((16, 32), "float32") / 4


def flops_and_results(formula, *arrays):
    def loss(*values):
        return xp.sum(xp.sin(formula(*values)))

    step = steppe.function(steppe.value_and_grad(loss, range(len(arrays))))
    before = steppe.config.counters().product_flops
    value, gradients = step(*map(xp.array, arrays))
    return steppe.config.counters().product_flops - before, [value, *gradients]


def repeated(x, w):
    return steppe.scan(lambda h, _: (xp.tanh(h @ w[:, :16]), None), x, xp.arange(3))[0]


def branched(x, w):
    return steppe.cond(w[0, 0] < 9, lambda: xp.tanh(x @ w), lambda: x @ w)


def assert_alike(spelling, plain, *arrays):
    (flops, found), (least, expected) = (flops_and_results(f, *arrays) for f in (spelling, plain))
    assert flops == least
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("spelling", "plain"),
    [
        (lambda x, w: xp.tanh(x @ w + 1)[:, -1], lambda x, w: xp.tanh(x[:, -1] @ w + 1)),
        (lambda x, w: xp.exp(x @ w)[..., 4:12], lambda x, w: xp.exp(x @ w[:, 4:12])),
        (
            lambda x, w: xp.concatenate([x @ w[:, :5], x[..., :3]], -1)[:, 2],
            lambda x, w: xp.concatenate([x[:, 2] @ w[:, :5], x[:, 2, :3]], -1),
        ),
        (lambda x, w: (x @ w).T[:, ::-3], lambda x, w: (x[:, ::-3] @ w).T),
        (
            lambda x, w: steppe.nn.softmax(x @ w)[1, 2:5],
            lambda x, w: steppe.nn.softmax(x[1, 2:5] @ w),
        ),
        (lambda x, w: repeated(x, w)[:, 0], lambda x, w: repeated(x[:, 0], w)),
        (lambda x, w: branched(x, w)[:, :3], lambda x, w: branched(x[:, :3], w)),
        (
            lambda x, w: steppe.nn.max_pool(x @ w, 2)[:, 1:3],
            lambda x, w: steppe.nn.max_pool(x[:, 2:6] @ w, 2),
        ),
        (
            lambda x, w: steppe.nn.conv(x, w.reshape(2, 16, 16))[:, ::3],
            lambda x, w: steppe.nn.conv(x, w.reshape(2, 16, 16), strides=3),
        ),
    ],
)
def test_a_slice_of_a_layer_costs_what_the_layer_of_a_slice_does(spelling, plain):
    assert_alike(spelling, plain, X, W)


def test_unused_rows_give_the_weights_no_gradient():
    x = X.copy()
    x[:, 0] = np.nan
    _, (_, dx, dw) = flops_and_results(lambda x, w: xp.tanh(x @ w)[:, -1], x, W)
    assert np.isfinite(dw).all()
    assert not np.asarray(dx)[:, :-1].any()


def test_second_derivatives_pass_through_a_slice():
    def bend(formula):
        slope = steppe.grad(lambda w: xp.sum(xp.sin(formula(xp.array(X), w))))
        return steppe.grad(lambda w: xp.sum(slope(w) ** 2))(xp.array(W))

    found, expected = bend(lambda x, w: (x @ w)[:, 3]), bend(lambda x, w: x[:, 3] @ w)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_the_order_of_einsum_s_operands_does_not_matter():
    assert_alike(
        lambda x, w: xp.einsum("bti,btj,ij->bt", x, xp.cos(x), w[:, :16]),
        lambda x, w: xp.einsum("bti,ij,btj->bt", x, w[:, :16], xp.cos(x)),
        X,
        W,
    )


def test_a_repeated_part_of_a_concatenation_is_multiplied_once():
    def joined(x, w):
        return xp.concatenate([x[..., :8], xp.repeat(x[:, :1, 8:], 12, 1)], -1) @ w

    before = steppe.config.counters().product_flops
    found = np.asarray(steppe.function(joined)(X, W))
    assert steppe.config.counters().product_flops - before == 2 * 4 * (12 + 1) * 8 * 32
    np.testing.assert_allclose(found, X[..., :8] @ W[:8] + X[:, :1, 8:] @ W[8:], atol=1e-5)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("reverse", [False, True])
def test_an_associative_scan_of_wide_elements(axis, reverse):
    x = RNG.standard_normal((13, 12, 14), "float32")
    assert_alike(
        lambda x: steppe.associative_scan(xp.add, x, reverse, axis),
        lambda x: (
            xp.flip(xp.cumsum(xp.flip(x, axis), axis), axis) if reverse else xp.cumsum(x, axis)
        ),
        x,
    )


@pytest.mark.parametrize("other", [slice(8, 16), slice(0, 8), slice(None)])
def test_a_float32_weight_s_gradient_is_not_rounded_on_its_way(other):
    def loss(w, x, z):
        half = w.astype("float16")
        parts = (x @ half)[:, :8], (z @ half)[:, other]
        return sum(xp.sum(17 * part.astype("float32")) for part in parts)

    x = np.ones((4096, 32), "float16")
    found = steppe.function(steppe.grad(loss))(np.zeros((32, 64), "float32"), x, x)
    expected = np.zeros((32, 64))
    for columns in (slice(0, 8), other):
        expected[:, columns] += 17 * 4096
    np.testing.assert_array_equal(found, expected)


def test_what_a_slice_leaves_out_has_a_gradient_of_zeros_and_not_none():
    kept, left_out, unused = (steppe.Variable(W) for _ in range(3))
    with steppe.GradientTape() as tape:
        total = xp.sum(xp.concatenate([kept, xp.tanh(left_out) * 2, kept])[:2])
    _, zeros, none = tape.gradient(total, [kept, left_out, unused])
    np.testing.assert_array_equal(zeros, np.zeros_like(W))
    assert none is None
