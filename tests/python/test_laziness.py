"""A program has the values and errors that running each statement at once would give."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp

TABLE = np.arange(4.0)


def by_array(i):
    return xp.take(TABLE, xp.array(i))


def behind_a_product(i):
    return xp.take(TABLE, (xp.ones(i) @ xp.ones(i)).astype("int32"))


def in_a_loop(i):
    return steppe.scan(lambda c, x: (xp.take(TABLE, x), None), 0.0, xp.array([0, i]))[0]


def in_a_function(i):
    return steppe.function(lambda i: xp.take(TABLE, i))(xp.array(i))


LOOKUPS = pytest.mark.parametrize("look_up", [by_array, behind_a_product, in_a_loop, in_a_function])


@LOOKUPS
def test_a_failed_read_undoes_no_earlier_assignment(look_up):
    w = steppe.Variable(1.0)
    w.assign(w * 3)
    with pytest.raises(IndexError):
        (w + look_up(9)).item()
    assert w.item() == 3


@LOOKUPS
def test_a_failed_assignment_raises_itself_and_the_others_stand(look_up):
    total, failed = steppe.Variable(0.0), []
    for i in (1, 2, 9, 3):
        try:
            total.assign_add(look_up(i))
        except IndexError:
            failed.append(i)
    assert (total.item(), failed) == (6, [9])


def test_a_bad_value_that_is_held_fails_no_other_read():
    w = steppe.Variable(1.0)
    doubled = w * 2
    bad, good = doubled + by_array(9), doubled + by_array(1)
    w.assign_add(1.0)
    assert (good.item(), w.item()) == (3, 2)
    for _ in range(2):
        with pytest.raises(IndexError, match="index 9"):
            bad.item()


def test_a_value_that_does_not_fit_fails_only_itself(monkeypatch):
    w, x = steppe.Variable(1.0), xp.arange(2000.0)
    monkeypatch.setattr(steppe.config, "memory_limit", 1e6)
    w.assign_add(1.0)
    too_large = xp.outer(x, x)
    with pytest.raises(MemoryError):
        np.asarray(too_large)
    with pytest.raises(MemoryError):
        w.assign(xp.sort(too_large.ravel())[7])
    assert w.item() == 2
    monkeypatch.undo()
    assert too_large[3, 5].item() == 15


def test_checking_a_steps_indices_does_not_cut_it():
    table, count = steppe.Variable(np.ones((5, 3))), steppe.Variable(0)
    before = steppe.config.counters().programs_run
    with steppe.GradientTape() as tape:
        loss = xp.sum(table[xp.array([1, 3])] ** 2)
    table.assign_sub(tape.gradient(loss, table))
    count.assign_add(1)
    assert loss.item() == 6
    assert steppe.config.counters().programs_run == before + 1


def test_a_later_tape_or_call_does_not_make_a_forward_pass_run_twice():
    w, x = steppe.Variable(np.ones((30, 30))), xp.array(np.ones((30, 30)))

    def flops(between):
        before = steppe.config.counters().product_flops
        with steppe.GradientTape() as tape:
            loss = xp.sum(xp.tanh(xp.tanh(x @ w) @ w))
        between()
        steppe.evaluate(tape.gradient(loss, w), loss)
        return steppe.config.counters().product_flops - before

    def another_tape():
        with steppe.GradientTape():
            pass

    assert flops(another_tape) == flops(steppe.function(lambda: w + 1)) == flops(lambda: None)


def test_a_bad_value_raises_even_if_it_is_overwritten():
    w = steppe.Variable(1.0)
    with pytest.raises(IndexError):
        steppe.atomically(lambda: w.assign(behind_a_product(9)).assign(2.0))
    assert w.item() == 1


def test_atomically_gives_the_result_or_undoes_the_assignments():
    a, b = steppe.Variable(0), steppe.Variable(0)

    def step(error=None):
        a.assign_add(1)
        seen = a.item()
        b.assign(seen)
        if error:
            raise error
        return seen

    assert steppe.atomically(step) == 1
    with pytest.raises(KeyboardInterrupt):
        steppe.atomically(lambda: step(KeyboardInterrupt))
    assert (a.item(), b.item()) == (1, 1)
