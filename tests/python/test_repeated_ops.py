"""What a program spells twice has one backward pass."""

import numpy as np

import steppe
import steppe.numpy as xp

X = np.linspace(-1, 1, 48, dtype="float32").reshape(6, 8)
W = np.linspace(-0.5, 0.7, 64, dtype="float32").reshape(8, 8)


def network(x, w):
    return xp.tanh(0.5 * xp.tanh(x @ w) @ w.T + 1)


def flops_and_gradient(loss):
    x, w = xp.array(X), xp.array(W)
    before = steppe.config.counters().product_flops
    gradient = np.asarray(steppe.grad(lambda w: loss(x, w))(w))
    return steppe.config.counters().product_flops - before, gradient


def test_a_network_called_twice_costs_what_one_call_does():
    def once(x, w):
        y = network(x, w)
        return xp.sum(y * y) + xp.sum(xp.sin(y))

    def twice(x, w):
        return xp.sum(network(x, w) ** 2) + xp.sum(xp.sin(network(x, w)))

    (flops, expected), (more_flops, found) = map(flops_and_gradient, (once, twice))
    assert more_flops == flops > 0
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_equal_values_keep_their_own_gradients():
    x = xp.array(X)
    with steppe.GradientTape() as tape:
        tape.watch(x)
        a, b, c = xp.exp(x), xp.exp(x), xp.exp(x)
        loss = xp.sum(2 * a + 3 * b + 5 * c + 7 * xp.exp(steppe.stop_gradient(x)))
    found = tape.gradient(loss, [a, c, x])
    for gradient, expected in zip(found, [2, 5, 10 * np.exp(X)], strict=True):
        np.testing.assert_allclose(gradient, expected, rtol=1e-5)


def test_an_outer_tape_tells_equal_values_apart():
    x = xp.array(X)
    with steppe.GradientTape() as outer:
        outer.watch(x)
        with steppe.GradientTape() as inner:
            inner.watch(x)
            a, b = 2 * x, 2 * x
            loss = xp.sum(xp.sin(a) + 3 * xp.sin(b))
        slope = xp.sum(inner.gradient(loss, x))
    for gradient, factor in zip(outer.gradient(slope, [a, b]), [2, 6], strict=True):
        np.testing.assert_allclose(gradient, -factor * np.sin(2 * X), rtol=1e-4, atol=1e-6)


def test_ops_on_different_values_of_a_variable_stay_apart():
    v = steppe.Variable(np.float32(2))
    with steppe.GradientTape() as tape:
        before = v * v
        v.assign(5.0)
        loss = before + v * v
    assert float(tape.gradient(loss, v)) == 14
