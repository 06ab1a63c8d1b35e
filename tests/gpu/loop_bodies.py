"""Recurrent steps of many kinds. Each takes a state, an input and a source of weights."""

import numpy as np

import steppe
import steppe.numpy as xp


def sigmoid(x):
    return 1 / (1 + xp.exp(-x))


def normalised(x):
    centred = x - xp.mean(x, -1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, -1, keepdims=True) + 0.1)


def softmax(x):
    e = xp.exp(x - xp.max(x, -1, keepdims=True))
    return e / xp.sum(e, -1, keepdims=True)


def gated(z, c):
    i, f, g, o = xp.split(z, 4, -1)
    c = sigmoid(f) * c + sigmoid(i) * xp.tanh(g)
    return sigmoid(o) * xp.tanh(c), c


def lstm(h, c, x, weights):
    n = h.shape[-1]
    return gated(x @ weights(n, 4 * n) + h @ weights(n, 4 * n) + weights(4 * n), c)


def normalised_lstm(h, c, x, weights):
    n = h.shape[-1]
    h, c = gated(normalised(xp.concatenate([x, h], -1) @ weights(2 * n, 4 * n)), c)
    return h, normalised(c)


def masked_gates(h, c, x, weights):
    """A product for each gate, as with recurrent dropout, and rows that skip steps."""
    n = h.shape[-1]
    z = [x + (h * weights(*h.shape)) @ weights(n, n) for _ in range(4)]
    new = gated(xp.concatenate(z, -1), c)
    return tuple(xp.where(x[..., :1] > 0, a, b) for a, b in zip(new, (h, c), strict=True))


def two_products_in_turn(h, c, x, weights):
    n = h.shape[-1]
    z, r = xp.split(sigmoid(h @ weights(n, 2 * n)), 2, -1)
    return z * h + (1 - z) * xp.tanh(x + (r * h) @ weights(n, n)), c + h


def projected(h, c, x, weights):
    n = h.shape[-1]
    return xp.tanh(xp.tanh(h @ weights(n, 5)) @ weights(5, n) + x), c * sigmoid(h @ weights(n, 1))


def attending(h, c, x, weights):
    memory = weights(*h.shape[:-1], 6, h.shape[-1])
    scores = softmax(xp.einsum("...n,...mn->...m", h, memory))
    return xp.tanh(x + c + xp.einsum("...m,...mn->...n", scores, memory)), h


def decoding(h, c, x, weights):
    n = h.shape[-1]
    return xp.tanh(x + xp.take(weights(7, n), xp.argmax(h @ weights(n, 7), -1), 0)), c + h


def shifting(h, c, x, weights):
    return xp.tanh(xp.roll(h, 1, -1) * weights(h.shape[-1]) + x), xp.flip(c, -1) + h


def ordered(h, c, x, weights):
    n = h.shape[-1]
    opened = xp.cumsum(softmax(h @ weights(n, n)), -1)
    return xp.tanh(opened * c + x), (1 - opened) * h


def branching(h, c, x, weights):
    return steppe.cond(xp.sum(x) > 0, lambda: xp.tanh(h + x), lambda: h * c), h


def elementwise(h, c, x, weights):
    return c, sigmoid(x) * h + x


def mixing_rows(h, c, x, weights):
    return xp.tanh((h - xp.mean(h, 0)) @ weights(h.shape[-1], h.shape[-1]) + x), c


def weights_on_the_left(h, c, x, weights):
    return xp.tanh((weights(h.shape[-1], h.shape[-1]) @ h.T).T + x), c + h


CELLS = {
    f.__name__: f
    for f in (
        lstm,
        normalised_lstm,
        masked_gates,
        two_products_in_turn,
        projected,
        attending,
        decoding,
        shifting,
        ordered,
        branching,
        elementwise,
        mixing_rows,
        weights_on_the_left,
    )
}


def random_cell(seed):
    """A few random ops, each on values that earlier ones made."""

    def cell(h, c, x, weights):
        rng = np.random.default_rng(seed)
        values = [h, c, x]

        def pick():
            return values[-1 - int(rng.geometric(0.4) - 1) % len(values)]

        def widened(a, n):
            return a if a.shape[-1] in (1, n) else a @ weights(a.shape[-1], n)

        def part(a):
            start = int(rng.integers(a.shape[-1]))
            return a[..., start : start + int(rng.integers(1, 40)) : int(rng.choice([1, 1, 2]))]

        def gates(a):
            u, v = xp.split(a @ weights(a.shape[-1], 2 * h.shape[-1]), 2, -1)
            return sigmoid(u) * v

        ops = [
            xp.tanh,
            part,
            gates,
            softmax,
            normalised,
            lambda a: a @ weights(a.shape[-1], int(rng.integers(1, 50))),
            lambda a: a * widened(pick(), a.shape[-1]),
            lambda a: a + widened(pick(), a.shape[-1]) * weights(a.shape[-1]),
            lambda a: xp.concatenate([a, pick()], -1),
            lambda a: xp.pad(a, [(0, 0)] * (a.ndim - 1) + [(1, 2)]),
            lambda a: xp.flip(a, -1),
            lambda a: xp.mean(a * a, -1, keepdims=True),
            lambda a: xp.mean(xp.tanh(a[..., None] * pick()[..., None, :4]), -2),
            lambda a: a * weights(*a.shape),
        ]
        for _ in range(rng.integers(2, 9)):
            values.append(ops[rng.integers(len(ops))](pick()))
        last = widened(values[-1], h.shape[-1])
        return xp.tanh(last + x), xp.tanh(widened(pick(), h.shape[-1]) + h)

    return cell


def with_gradients(cell, shape, steps=3, dtype="float32", reverse=False):
    """A function that gives a scan's outputs over that cell, and all their gradients."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return xp.asarray(rng.standard_normal(shape) / np.sqrt(shape[0] if shape else 1), dtype)

    made = []
    state = [xp.asarray(rng.standard_normal(shape), dtype) for _ in range(2)]
    xs = xp.asarray(rng.standard_normal((steps, *shape)), dtype)
    cell(*state, xs[0], lambda *shape: made.append(normal(*shape)) or made[-1])

    def loss(given):
        state, xs, made = given

        def step(state, x):
            left = iter(made)
            h, c = cell(*state, x, lambda *_: next(left))
            return [h, c], h

        (h, c), ys = steppe.scan(step, state, xs, reverse=reverse)
        return xp.sum(ys * xs) + xp.sum(h * c)

    steppe.evaluate()
    return lambda: steppe.function(steppe.value_and_grad(loss))((state, xs, made))
