import itertools

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_same, sample
from steppe import _engine


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_over_nests(reverse):
    def body(carry, x):
        total = carry["total"] + x[0] * x[1]
        return {"count": carry["count"] + 1, "total": total}, [total, None]

    a, b = sample(4, dtype="float32"), sample(4, dtype="float32", seed=1)
    carry, (totals, nothing) = steppe.scan(body, {"total": 0, "count": 0}, (a, b), reverse=reverse)
    order = slice(None, None, -1 if reverse else 1)
    assert_same(totals, np.cumsum((a * b)[order])[order])
    assert_same(carry["count"], 4)
    assert nothing is None


def test_scan_by_length_assigns_variables_once_a_step():
    steps = steppe.Variable(0)

    def body(x, _):
        steps.assign_add(1)
        return x * 1.5, None

    assert_same(steppe.scan(body, 2, length=3)[0], 6.75)
    assert steps.item() == 3


def test_scan_and_cond_have_gradients():
    def recurrence(w, start, xs):
        def body(h, x):
            h = steppe.cond(x[0] > 0, xp.tanh, lambda v: v * w[0], h @ w + x)
            return h, h

        return steppe.scan(body, start, xs)[1]

    assert_gradients(recurrence, sample(3, 3), sample(3), sample(5, 3))


@pytest.mark.parametrize("wrap", [lambda f: f, steppe.function])
def test_only_the_chosen_branch_runs(wrap):
    v = steppe.Variable([1.0, 2.0])

    def update(i):
        def add():
            v.assign_add(v[i])
            return {"took": True, "more": None}

        return steppe.cond(i < 2, add, lambda: {"more": None, "took": False})["took"]

    f = wrap(update)
    assert [f(xp.array(i)).item() for i in (1, 9)] == [True, False]
    assert v.tolist() == [3, 4]
    assert steppe.cond(True, lambda: None, lambda: None) is None


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: steppe.scan(lambda c, x: c, x, x), TypeError, r"scan: .*\(carry, y\)"),
        (
            lambda x: steppe.scan(lambda c, x: ([c], x), x, x),
            ValueError,
            r"nested as \*, but is \[\*\]",
        ),
        (lambda x: steppe.scan(lambda c, x: (c[:1], x), x, x), ValueError, r"scan: .*\(1,\)"),
        (lambda x: steppe.scan(lambda c, x: (c, x), x, (x, x[1:])), ValueError, "scan: "),
        (lambda x: steppe.cond(True, lambda: x, lambda: None), ValueError, "cond: .* None"),
        (lambda x: steppe.cond(True, lambda: x, lambda: x[1:]), ValueError, r"cond: .*\(2,\)"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones(3))


OUTPUTS = {"state": lambda h: h, "like the state": lambda h: 2 * h, "other": lambda h: h[:, :1]}
MASK = np.array([[1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]], bool)


def rnn_by_hand(kind, x, h, mask, backwards, zeros):
    outputs = [np.zeros_like(OUTPUTS[kind](h))]
    for t in range(x.shape[1])[:: -1 if backwards else 1]:
        new = np.tanh(h + x[:, t])
        skipped = 0 if zeros else outputs[-1] if kind == "other" else h
        outputs.append(np.where(mask[:, t, None], OUTPUTS[kind](new), skipped))
        h = np.where(mask[:, t, None], new, h)
    return np.stack(outputs[1:], 1), h


@pytest.mark.parametrize("kind", OUTPUTS)
@pytest.mark.parametrize("mask", [None, MASK])
def test_rnn(kind, mask):
    def step(inputs, states):
        h = xp.tanh(states[0] + inputs[0])
        return [OUTPUTS[kind](h)], [h]

    x, h = sample(3, 4, 2), sample(3, 2)
    for options in itertools.product([False, True], repeat=3):
        (last,), (outputs,), (state,) = _engine.rnn(step, [x], [h], mask, *options)
        expected, expected_state = rnn_by_hand(kind, x, h, MASK | (mask is None), *options[:2])
        assert_same(last, expected[:, -1])
        assert_same(outputs, expected if options[2] else expected[:, -1:])
        assert_same(state, expected_state)
    assert_gradients(lambda x, h: _engine.rnn(step, [x], [h], mask, True, False, False)[0][0], x, h)
