import collections
import gc
import threading
import weakref

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_same
from steppe import GradientTape, Variable


def test_nested_sources_and_unconnected_ones():
    Pair = collections.namedtuple("Pair", "w frozen")
    w, frozen, x = Variable(3.0), Variable(2.0, trainable=False), xp.array(5.0)
    with GradientTape(persistent=True) as tape:
        tape.watch({"x": x})
        y = w * w * frozen * x
    found = tape.gradient(y, {"pair": Pair(w, frozen), "rest": [x, None]})
    assert (found["pair"].w.item(), found["pair"].frozen) == (60, None)
    assert (found["rest"][0].item(), found["rest"][1]) == (18, None)
    assert_same(tape.gradient(y, frozen, unconnected_gradients="zero"), 0.0)


def test_several_targets_with_weights():
    v = Variable([1.0, 2.0], "float32")
    with GradientTape() as tape:
        targets = {"square": v * v, "total": xp.sum(v)}
    weights = {"total": None, "square": np.array([10, 100])}
    assert_same(tape.gradient(targets, v, weights), np.float32([21, 401]))
    with pytest.raises(RuntimeError, match="persistent"):
        tape.gradient(targets, v)


def test_watched_variables_are_the_users_objects():
    a, b, unread = Variable(1.0), Variable(2.0), Variable(3.0)
    b.trainable = False
    with GradientTape() as tape, GradientTape(watch_accessed_variables=False) as picky:
        picky.watch(b)
        y = a * b + unread.size
    assert [id(v) for v in tape.watched_variables()] == [id(a)]
    assert [id(v) for v in picky.watched_variables()] == [id(b)]
    assert picky.gradient(y, a) is None


def test_pausing_resetting_and_entering_again():
    v = Variable(3.0)
    with GradientTape() as tape:
        forgotten = v * 100
        tape.reset()
        with tape.stop_recording():
            hidden = v * 10
        y = v * v
        with pytest.raises(ValueError, match="already recording"), tape:
            pass
    with tape:
        y = y + forgotten + hidden + steppe.stop_gradient(v)
    assert tape.gradient(y, v).item() == 6


def test_second_derivative_uses_the_value_when_read():
    v = Variable(2.0)
    with GradientTape() as outer:
        with GradientTape() as inner:
            y = v**3
        v.assign(100.0)
        slope = inner.gradient(y, v)
    assert (slope.item(), outer.gradient(slope, v).item()) == (12, 12)


def test_wrapped_variables_are_sources():
    class Weight:
        inner = Variable(3.0, trainable=False)

        def __steppe_tensor__(self):
            return self.inner.value()

        def __steppe_variable__(self):
            return self.inner

    with GradientTape() as tape:
        tape.watch(Weight())
        y = xp.square(Weight())
    assert tape.gradient(y, Weight()).item() == 6
    with pytest.raises(TypeError, match="ndarray"):
        tape.watch(np.ones(2))


def test_grad_over_nested_arguments():
    def loss(params, x, scale=1):
        return scale * params["w"] * x * x, "aux"

    x = xp.array(3.0)
    (value, aux), (by_x, by_params) = steppe.value_and_grad(loss, (-1, 0), has_aux=True)(
        {"w": x, "unused": [np.ones(2, "float32")]}, x, scale=2
    )
    assert (value.item(), aux, by_x.item(), by_params["w"].item()) == (54, "aux", 36, 18)
    assert_same(by_params["unused"][0], np.zeros(2, "float32"))
    assert steppe.grad(lambda y: x * y)(x).item() == 3
    assert_same(steppe.grad(steppe.grad(xp.sin))(1.0), -np.sin(1))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: steppe.grad(xp.sin)(np.ones(2)), ValueError, r"grad: .*\(2,\)"),
        (lambda: steppe.grad(xp.sin)(1), TypeError, "grad: .*int64"),
        (lambda: steppe.grad(xp.sin, 1)(1.0), TypeError, "grad: argnums is 1"),
        (lambda: steppe.grad(xp.sin, has_aux=True)(1.0), TypeError, "grad: with has_aux"),
    ],
)
def test_grad_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("wrap", [lambda f: f, steppe.function])
def test_custom_gradient_replaces_the_forward_ones(wrap):
    @steppe.custom_gradient
    def op(a, factor, b):
        total = a + b
        return [total * factor, total], lambda g, h: (g * total + h, None)

    by_a, by_b = steppe.grad(wrap(lambda a, b: op(a, 2, b)[0]), (0, 1))(1.0, 4.0)
    assert (by_a.item(), by_b.item()) == (5, 0)


def test_custom_gradient_for_variables():
    w = Variable(2.0)

    @steppe.custom_gradient
    def scaled(x):
        return w * x, lambda g, variables: (g * 7, [g * 9 for _ in variables])

    x = Variable(3.0)
    with GradientTape() as tape:
        y = scaled(x)
    assert [g.item() for g in tape.gradient(y, [x, w])] == [7, 9]
    with pytest.raises(TypeError, match="variables="):
        steppe.custom_gradient(lambda x: (w * x, lambda g: g))(x)


def test_a_custom_gradient_is_released_from_any_thread():
    def backward(g):
        return g

    alive = weakref.ref(backward)
    results = [steppe.custom_gradient(lambda x, fn: (x * 2, fn))(xp.ones(2), backward)]
    del backward
    thread = threading.Thread(target=lambda: results.pop().numpy())
    thread.start()
    thread.join()
    gc.collect()
    assert alive() is None
