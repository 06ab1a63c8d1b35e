"""Prints and assertions happen in order, once a run, wherever they stand."""

import io
import sys

import numpy as np
import pytest

import steppe
import steppe.numpy as xp

WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, steppe.function], ids=["plain", "traced"])


@pytest.fixture(params=[False, True], ids=["compiled", "interpreted"])
def lines(request, capsys):
    """Gives what was printed since the last call."""
    steppe.config.set_reference_mode(request.param)
    yield lambda: capsys.readouterr().out.splitlines()
    steppe.config.set_reference_mode(False)


def shown(label, x):
    steppe.print(label, x)
    return x


def while_loop(x):
    return steppe.while_loop(lambda c: c < 5, lambda c: shown("turn", c) * 2, x, 10)


def scan(x):
    return steppe.scan(lambda c, step: (shown("turn", c) * step, None), x, xp.full(3, 2.0))[0]


def nested(x):
    return steppe.fori_loop(
        0,
        3,
        lambda i, c: steppe.cond(c > 0, lambda: shown("turn", c) * 2, lambda: shown("no", c)),
        x,
    )


@WRAPS
@pytest.mark.parametrize("loop", [while_loop, scan, nested])
def test_a_loop_prints_once_a_turn_with_its_gradient(loop, wrap, lines):
    @wrap
    def step(x):
        steppe.print("start")
        with steppe.GradientTape() as tape:
            tape.watch(x)
            y = loop(x)
        return shown("slope", tape.gradient(y, x))

    for _ in range(3):
        assert step(xp.asarray(1.0)).item() == 8
        assert lines() == ["start", "turn 1", "turn 2", "turn 4", "slope 8"]


@WRAPS
def test_equal_unused_and_invariant_prints_all_stay(wrap, lines):
    @wrap
    def step(x):
        steppe.print("same", x)
        steppe.print("same", x)
        steppe.fori_loop(0, 2, lambda i, c: [steppe.print("inside", x), c][1], x)
        steppe.while_loop(lambda c: c < 0, lambda c: [steppe.print("never", x), c][1], x)
        steppe.vectorized_map(lambda row: shown("row", row), xp.arange(2) + x)
        steppe.remat(lambda y: shown("again", y))(x)

    for x in (1, 2):
        step(xp.asarray(x))
        rows = [f"row {x}", f"row {x + 1}"]
        assert lines() == [f"same {x}"] * 2 + [f"inside {x}"] * 2 + rows + [f"again {x}"]


def test_a_function_prints_under_a_tape(lines):
    square = steppe.function(lambda x: shown("x", x) * x)
    for value in (2.0, 3.0):
        with steppe.GradientTape() as tape:
            tape.watch(x := xp.asarray(value))
            y = square(x)
            assert lines() == [f"x {value:.0f}"]
        assert tape.gradient(y, x).item() == 2 * value
    assert lines() == []


def test_a_print_shows_a_variable_as_it_is_there(lines):
    w = steppe.Variable(np.zeros(2, "float32"))
    step = steppe.function(lambda: [steppe.print(w), w.assign_add(w * 0 + 1), steppe.print(w)])
    step(), step()
    assert lines() == ["[0 0]", "[1 1]", "[1 1]", "[2 2]"]


@pytest.mark.parametrize("in_loop", [False, True])
def test_the_first_failed_assertion_ends_the_run(in_loop, lines):
    w = steppe.Variable(0.0)

    def checks(x):
        w.assign_add(1.0)
        steppe.print("before")
        steppe.assert_all(xp.exp(x) @ xp.exp(x) < 100, "first")
        steppe.print("after")
        steppe.assert_all(x < 2, "second")
        return x

    step = steppe.function(lambda x: steppe.fori_loop(0, 1, lambda i, c: checks(c), x))
    step = step if in_loop else steppe.function(checks)
    for value, text, printed in ((9.0, "first", ["before"]), (2.0, "second", ["before", "after"])):
        with pytest.raises(ValueError, match=text):
            step(xp.asarray([value]))
        assert (lines(), w.numpy()) == (printed, 0)
    step(xp.zeros(1, "float64"))
    assert (lines(), w.numpy()) == (["before", "after"], 1)


def test_a_failed_loop_prints_once_though_it_is_tried_again(lines):
    def turn(i, c):
        steppe.assert_all(shown("turn", i) < 1, "too far")
        return c

    with pytest.raises(ValueError, match="too far"):
        steppe.fori_loop(0, 3, turn, xp.zeros(()))
    assert lines() == ["turn 0", "turn 1"]


@pytest.mark.parametrize("shape", [(), (0, 2), (7,), (6, 9), (2, 8, 3), (300, 200)])
def test_tensors_are_laid_out_as_by_numpy(shape):
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    steppe.function(lambda x, file: steppe.print(x, file=file, end=""))(x, file := io.StringIO())
    options = {"max_line_width": sys.maxsize, "threshold": 0, "formatter": {"all": str}}
    assert file.getvalue() == np.array2string(x, **options)


@pytest.mark.parametrize("in_loop", [False, True])
def test_effects_leave_a_step_in_row_blocks(in_loop, capsys):
    weights = [steppe.Variable(np.eye(64, dtype="float32")) for _ in range(4)]

    def memory_bytes(watch):
        @steppe.function
        def step(h):
            with steppe.GradientTape() as tape:

                def turn(i, h):
                    watch(h := xp.tanh(h @ weights[0 if in_loop else i]))
                    return h

                for i in [] if in_loop else range(4):
                    h = turn(i, h)
                h = steppe.fori_loop(0, 4, turn, h) if in_loop else h
                loss = xp.sum(h)
            return tape.gradient(loss, weights)

        step(xp.ones((16384, 64), "float32"))
        return steppe.config.last_workspace_bytes()

    def watch(h):
        steppe.print(xp.mean(h))
        steppe.assert_all(xp.isfinite(h), "finite")

    assert memory_bytes(watch) < 1.5 * memory_bytes(lambda h: None) < 16384 * 64 * 4
    assert len(capsys.readouterr().out.splitlines()) == 4


def test_an_export_says_that_it_prints_nothing(tmp_path, capsys):
    with pytest.warns(UserWarning, match="prints nothing"):
        loaded = steppe.export(lambda x: shown("x", x) + 1, tmp_path / "f", np.ones(2))
    assert np.array(loaded(np.ones(2))).tolist() == [2, 2]
    assert capsys.readouterr().out == ""
