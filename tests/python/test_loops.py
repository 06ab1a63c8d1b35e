"""Control flow beyond scan and cond, and the transforms that build on it."""

import signal

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_same, sample


@pytest.fixture(params=["compiled", "reference"])
def either_path(request):
    steppe.config.set_reference_mode(request.param == "reference")
    yield
    steppe.config.set_reference_mode(False)


def collatz_steps(n, limit=None):
    def step(state):
        return xp.where(state[0] % 2 == 0, state[0] // 2, 3 * state[0] + 1), state[1] + 1

    return steppe.while_loop(lambda state: state[0] != 1, step, (n, 0), limit)[1]


def test_one_program_runs_any_number_of_steps(either_path):
    traced = steppe.function(collatz_steps)
    assert int(traced(xp.array(6))) == 8
    before = steppe.config.counters().programs_compiled
    assert [int(traced(xp.array(n))) for n in (1, 27)] == [0, 111]
    assert steppe.config.counters().programs_compiled == before
    for limit, steps in [(5, 5), (0, 0), (-1, 0), (200, 111)]:
        assert int(traced(xp.array(27), limit)) == int(traced(27, xp.array(limit))) == steps


def test_the_body_and_the_condition_assign_variables(either_path):
    total, asked = steppe.Variable(0.0), steppe.Variable(0)

    def condition(i):
        asked.assign_add(1)
        return i < 4

    def body(i):
        total.assign_add(xp.astype(i, "float64"))
        return i + xp.array(1, "int32")

    assert_same(steppe.while_loop(condition, body, 0), np.int32(4))
    assert (float(total), int(asked)) == (6, 5)


def test_a_loop_that_takes_no_step_checks_no_index():
    table = xp.arange(3.0)

    @steppe.function
    def total(index, steps):
        return steppe.fori_loop(0, steps, lambda i, x: x + table[index], 0.0)

    assert float(total(xp.array(2), xp.array(4))) == 8
    assert float(total(xp.array(7), xp.array(0))) == 0
    with pytest.raises(IndexError):
        total(xp.array(7), xp.array(1))


def test_an_endless_loop_can_be_interrupted_and_changes_nothing(either_path):
    count = steppe.Variable(0)

    def body(x):
        count.assign_add(1)
        return x

    endless = steppe.function(lambda x: steppe.while_loop(lambda x: x > 0, body, x))
    endless(xp.array(0))
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            endless(xp.array(1))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert int(count) == 0


def power_iteration(x, w, limit):
    return steppe.while_loop(
        lambda x: xp.sum(x**2) < 1e3, lambda x: x + xp.tanh(x @ w) + x, x, limit
    )


@pytest.mark.parametrize("limit", [None, 2, 30])
def test_gradients_of_while_loops(limit):
    assert_gradients(lambda x, w: power_iteration(x, w, limit), sample(2, 3), sample(3, 3) / 3)


def test_a_traced_gradient_needs_no_limit():
    x, w = sample(2, 3), sample(3, 3) / 3
    slope = steppe.grad(lambda x, limit: xp.sum(power_iteration(x, w, limit)))
    assert_same(steppe.function(slope)(x, 30), slope(x, None))
    assert_same(steppe.function(slope)(x, None), slope(x, 30))
    assert_same(steppe.vectorized_map(lambda x: slope(x, None), x)[1], slope(x[1], 30))


def test_fori_loop():
    def series(x, lower, upper):
        return steppe.fori_loop(lower, upper, lambda i, total: total + x * i, 0)

    x, traced = np.float32(0.5), steppe.function(series)
    for lower, upper in [(2, 6), (3, 3), (4, 1), (-3, 2)]:
        expected = x * sum(range(lower, upper))
        assert_same(series(xp.array(x), lower, upper), expected)
        assert_same(traced(x, np.int32(lower), np.int32(upper)), expected)
    slope = steppe.function(steppe.grad(series))
    assert [float(slope(x, 0, n)) for n in (3, 4, 5)] == [3, 6, 10]


def test_switch_runs_the_nearest_branch_and_no_other():
    calls = steppe.Variable([0, 0, 0])

    def branch(k):
        return lambda x: (calls.assign_add(np.eye(3, dtype=int)[k]), {"y": x ** (k + 1)})[1]

    pick = steppe.function(lambda i, x: steppe.switch(i, [branch(k) for k in range(3)], x)["y"])
    assert [float(pick(np.int8(i), xp.array(2.0))) for i in (-5, 0, 1, 2, 9)] == [2, 2, 4, 8, 8]
    assert calls.numpy().tolist() == [2, 1, 2]
    assert float(steppe.grad(lambda x: pick(2, x))(2.0)) == 12


@pytest.mark.parametrize("length", [0, 1, 2, 3, 8, 13])
@pytest.mark.parametrize("reverse", [False, True])
def test_associative_scan(length, reverse):
    def compose(first, second):
        return first[0] * second[0], second[0] * first[1] + second[1]

    def states(a, b):
        return steppe.associative_scan(compose, (a, b), reverse, axis=-1)[1]

    a, b = sample(2, length), sample(2, length, seed=1)
    expected, state = np.zeros_like(b), 0
    for t in range(length)[:: -1 if reverse else 1]:
        expected[:, t] = state = a[:, t] * state + b[:, t]
    assert_same(states(a, b), expected)
    assert_gradients(states, a, b)


W = sample(4, 4, seed=5)
PER_ELEMENT = [
    lambda x, i: xp.tanh(x @ W) @ x.T + (W @ x.T)[:3] + 1,
    lambda x, i: xp.einsum("ab,acb->ca", x, xp.stack([W[:3]] * 2, 1)),
    lambda x, i: xp.einsum("acb,ab->ca", xp.stack([W[:3]] * 2, 1), x),
    lambda x, i: xp.concatenate([x[::-1, 1:], xp.pad(W[:1, :1], 1)]).reshape(-1).cumsum(),
    lambda x, i: xp.sort(x, 0) * x.argmax() + x.max(1, keepdims=True),
    lambda x, i: x[i] + xp.array(W)[i] + xp.take(W, i, 1) + x[xp.array(1)],
    lambda x, i: xp.scatter_update(W, i[None, None], x[:1]),
    lambda x, i: xp.linalg.solve(x @ x.T + xp.eye(3), W[:3]) + xp.fft.rfft(x, 6)[0],
    lambda x, i: steppe.nn.max_pool(x[None], 2) + steppe.nn.conv(x[None], W[None], 3),
    lambda x, i: steppe.cond(i > 0, lambda: x * 2, lambda: xp.sin(x)),
    lambda x, i: steppe.scan(lambda c, row: (c * row, c), x[0], x)[1],
    lambda x, i: steppe.grad(lambda w: xp.sum(xp.tanh(x @ w)))(W),
    lambda x, i: steppe.vectorized_map(lambda row: row @ x.T, x),
    lambda x, i: xp.array(W),
]


@pytest.mark.parametrize("fn", PER_ELEMENT)
def test_vectorized_map(fn):
    xs, indices = sample(5, 3, 4), np.array([2, 0, 1, 1, 0])

    def mapped(xs):
        return steppe.vectorized_map(lambda pair: fn(*pair), (xs, indices))

    each = [fn(xp.array(x), xp.array(i)).numpy() for x, i in zip(xs, indices, strict=True)]
    assert_same(mapped(xs), np.stack(each))
    assert_gradients(mapped, xs)


def test_vectorized_map_loops_only_to_assign():
    steppe.vectorized_map(lambda x: xp.tanh(x @ W), sample(9, 4)).numpy()
    assert "scan" not in steppe.config.last_program()
    total = steppe.Variable(0.0)
    running = steppe.vectorized_map(lambda x: (total.assign_add(x), total.value())[1], xp.ones(3))
    assert running.tolist() == [1, 2, 3]


def test_jvp():
    def fn(x, named):
        y = steppe.scan(lambda c, row: (xp.tanh(c @ named["w"] + row), c), x[0], x)[1]
        return [xp.linalg.norm(y) * y, x.argmax()], "aux"

    x, dx, dw, step = sample(3, 4), sample(3, 4, seed=1), sample(4, 4, seed=2), 1e-6
    results, tangents, aux = steppe.jvp(fn, (x, {"w": W}), (dx, {"w": dw}), has_aux=True)
    ahead, behind = (fn(xp.array(x + h * dx), {"w": W + h * dw})[0][0] for h in (step, -step))
    np.testing.assert_allclose(tangents[0], (ahead - behind) / (2 * step), 1e-6, 1e-8)
    assert (int(results[1]), int(tangents[1]), aux) == (x.argmax(), 0, "aux")
    assert_gradients(lambda x, dx: steppe.jvp(xp.sin, [x], [dx])[1], x, dx)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: steppe.while_loop(lambda x: x > 0, abs, x), ValueError, "the condition has"),
        (lambda x: steppe.while_loop(xp.any, xp.sum, x), ValueError, r"carry 0 is float64\(\)"),
        (lambda x: steppe.while_loop(xp.any, xp.isnan, x), TypeError, "carry 0 is bool"),
        (lambda x: steppe.fori_loop(0, 2.5, max, x), TypeError, "fori_loop: a bound must be"),
        (lambda x: steppe.switch(0, []), ValueError, "switch: needs at least one branch"),
        (lambda x: steppe.associative_scan(max, [x, x[1:]]), ValueError, r"\(4,\) and \(3,\)"),
        (lambda x: steppe.associative_scan(xp.dot, x), ValueError, r"turns shape \(1,\) into"),
        (lambda x: steppe.vectorized_map(sum, [x, x[1:]]), ValueError, "do not share a first"),
        (lambda x: steppe.jvp(abs, [x], [x[1:]]), ValueError, r"jvp: tangent 0 has shape \(3,\)"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones(4))


def test_a_tilde_negates_a_comparison_of_carried_numbers():
    assert steppe.while_loop(lambda i: ~(i >= 5), lambda i: i + 1, 0, 20).item() == 5
    odd = steppe.fori_loop(0, 7, lambda i, total: total + xp.where(~(i % 2 == 0), i, 0), 0)
    assert odd.item() == 1 + 3 + 5
    assert steppe.fori_loop(0, 3, lambda i, total: total + ~i, 0).item() == -6
