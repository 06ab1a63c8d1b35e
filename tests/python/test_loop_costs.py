"""Loops and branches do the work of their plainest spelling, forwards and backwards."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_same, sample

STEPS, ROWS, WIDTH = 12, 512, 32
X = sample(ROWS, WIDTH).astype("float32")
XS = sample(STEPS, 16, WIDTH).astype("float32")
W = (sample(WIDTH, WIDTH) / 8).astype("float32")


def trained(fn, x, *others):
    """The gradients of a loss, and the FLOPs, elements and text of the program that gave them."""

    @steppe.function
    def step(x, w, *others):
        with steppe.GradientTape() as tape:
            tape.watch([x, w])
            loss = xp.mean(fn(x, w, *others) ** 2)
        return [loss, *tape.gradient(loss, [x, w])]

    arguments = [xp.array(value) for value in (x, W, *others)]
    steppe.evaluate(arguments)
    before = steppe.config.counters()
    results = [np.asarray(value) for value in step(*arguments)]
    after = steppe.config.counters()
    work = after.product_flops - before.product_flops, after.elements - before.elements
    return results, work, steppe.config.last_program()


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5 * abs(b).max())


def iterated(x, w):
    return steppe.fori_loop(0, STEPS, lambda i, h: xp.tanh(x + h @ w), x)


def counting(first, goes_on, following, limit=None):
    def loop(x, w, *others):
        return steppe.while_loop(
            lambda state: goes_on(state[0], *others),
            lambda state: (following(state[0]), xp.tanh(x + state[1] @ w)),
            (first, x),
            limit,
        )[1]

    return loop


@pytest.mark.parametrize(
    "loop",
    [
        counting(0, lambda i: i < STEPS, lambda i: i + 1),
        counting(0, lambda i: i < STEPS, lambda i: i + 1, 500),
        counting(1, lambda i: i <= STEPS, lambda i: 1 + i),
        counting(STEPS, lambda i: i > 0, lambda i: i - 1),
        counting(-3, lambda i: i != 3 * STEPS - 3, lambda i: i + 3),
        counting(1, lambda i: xp.logical_not(i >= 2**STEPS), lambda i: i * 2),
        counting(0.0, lambda t: t < STEPS / 4, lambda t: t + 0.25),
        counting(np.int64(0), lambda i: i < 99, lambda i: i + 1, STEPS),
        counting(0, lambda i: True, lambda i: i, STEPS),
    ],
)
def test_a_counted_while_is_a_scan(loop):
    expected, work, _ = trained(iterated, X)
    found, own_work, text = trained(loop, X)
    assert_close(found, expected)
    assert own_work == work
    assert "while" not in text


@pytest.mark.parametrize("limit", [STEPS, 500])
def test_a_while_stacks_once_and_divides_by_rows(limit):
    loop = counting(0, lambda i, n: i < n, lambda i: i + 1, limit)
    found, work, text = trained(loop, X, STEPS)
    assert_close(found, trained(iterated, X)[0])
    # A While counts as one step: a product forwards, and two backwards.
    assert work[0] == 3 * 2 * ROWS * WIDTH**2
    assert text.count("row blocks") == 1
    assert "\nwhile" not in text


@pytest.mark.parametrize("steps", [0, 3, 16384, 16385, 30_000])
def test_a_gradient_needs_no_limit(steps):
    @steppe.function
    def slopes(x, rate, n):
        def loss(x, rate):
            return steppe.fori_loop(0, n, lambda i, y: y + rate * y * y, x)

        return steppe.grad(loss, (0, 1))(x, rate)

    rate, y, by_x, by_rate = -1e-4, 0.5, 1.0, 0.0
    for _ in range(steps):
        growth = 1 + 2 * rate * y
        y, by_x, by_rate = y + rate * y * y, by_x * growth, by_rate * growth + y * y
    found = slopes(xp.array(0.5, "float64"), xp.array(rate, "float64"), xp.array(steps))
    np.testing.assert_allclose(found, [by_x, by_rate], rtol=1e-9)


def test_second_derivatives_of_a_while():
    def slope(x):
        def total(x):
            return xp.sum(steppe.while_loop(lambda y: y.sum() < 20, lambda y: 2 * y + x * x, x))

        return steppe.grad(total)(x)

    assert_gradients(slope, abs(sample(3)) + 0.1)


def scanned(xs, w, reverse=False):
    return steppe.scan(lambda h, x: (xp.tanh(x + h @ w), None), xs[0], xs, reverse=reverse)[0]


def indexing(read):
    def loop(xs, w):
        return steppe.fori_loop(0, STEPS, lambda i, h: xp.tanh(read(xs, i) + h @ w), xs[0])

    return loop


def passing_the_array_on(xs, w):
    def step(state):
        i, h, xs = state
        return i + 1, xp.tanh(xs[i] + h @ w), xs

    return steppe.while_loop(lambda state: state[0] < STEPS, step, (0, xs[0], xs))[1]


def over_positions(xs, w):
    return steppe.scan(lambda h, i: (xp.tanh(xs[i] + h @ w), None), xs[0], xp.arange(STEPS))[0]


@pytest.mark.parametrize(
    ("loop", "reverse"),
    [
        (indexing(lambda xs, i: xs[i]), False),
        (indexing(lambda xs, i: xs[-1 - i]), True),
        (indexing(lambda xs, i: xp.swapaxes(xs, 0, 1)[:, i]), False),
        (indexing(lambda xs, i: xs.reshape(-1, WIDTH)[16 * i + xp.arange(16)]), False),
        (passing_the_array_on, False),
        (over_positions, False),
    ],
)
def test_what_a_counter_indexes_is_a_sequence(loop, reverse):
    expected, work, _ = trained(lambda xs, w: scanned(xs, w, reverse), XS)
    found, own_work, text = trained(loop, XS)
    assert_close(found, expected)
    assert own_work[0] == work[0]
    assert "gather" not in text
    assert "scatter" not in text


def test_a_counter_that_leaves_the_array_raises():
    with pytest.raises(IndexError, match="index 12 is out of range"):
        float(steppe.fori_loop(0, STEPS + 1, lambda i, total: total + xp.array(XS)[i].sum(), 0.0))


def layers(x, w):
    return xp.tanh(xp.tanh(x @ w) @ w)


@pytest.mark.parametrize("taken", [True, False])
def test_a_branch_runs_once_and_divides_by_rows(taken):
    def chosen(x, w, flag):
        return steppe.cond(flag, lambda: layers(x, w), lambda: xp.sin(x @ w))

    expected = trained(layers if taken else lambda x, w: xp.sin(x @ w), X)[0]
    found, work, text = trained(chosen, X, taken)
    assert_close(found, expected)
    assert work[0] == trained(layers, X)[1][0]
    assert "| cond" in text
    assert "\ncond" not in text


def test_a_branch_in_a_loop_runs_once():
    def skipping(x, w, flags):
        def step(h, flag):
            return steppe.cond(flag, lambda: xp.tanh(x + h @ w), lambda: h), None

        return steppe.scan(step, x, flags)[0]

    expected, work, _ = trained(iterated, X)
    found, own_work, _ = trained(skipping, X, np.arange(2 * STEPS) % 2 == 0)
    assert_close(found, expected)
    assert own_work[0] == 2 * work[0]


def test_a_counter_ends_as_a_constant():
    @steppe.function
    def halved(x):
        i, x = steppe.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] / 2), (0, x))
        return xp.full(int(i), x)

    assert_same(halved(xp.array(8.0, "float64")), np.ones(3))
