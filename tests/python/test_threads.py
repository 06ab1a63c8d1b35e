"""Several Python threads in the engine at once, and signal handlers in the middle of a step."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import sample


def in_threads(*tasks):
    with ThreadPoolExecutor(len(tasks)) as pool:
        return [future.result() for future in [pool.submit(task) for task in tasks]]


def train(seed, decorate):
    x = xp.array(sample(64, 16, dtype="float32", seed=seed))
    w = steppe.Variable(sample(16, 16, dtype="float32", seed=seed))

    @decorate
    def step():
        with steppe.GradientTape() as tape:
            loss = xp.mean(xp.tanh(x @ w) ** 2)
        w.assign_sub(0.1 * tape.gradient(loss, w))

    for _ in range(50):
        step()
    return w.numpy()


@pytest.mark.parametrize("decorate", [steppe.function, lambda fn: fn], ids=["function", "plain"])
def test_training_in_threads_gives_the_bits_of_training_alone(decorate):
    together = in_threads(*[lambda seed=seed: train(seed, decorate) for seed in range(4)])
    for seed, weights in enumerate(together):
        np.testing.assert_array_equal(weights, train(seed, decorate))


def test_no_update_of_a_shared_variable_is_lost():
    total = steppe.Variable(np.zeros(5000, "int32"))
    traced = steppe.function(lambda: total.assign_add(1).value())

    def add(step):
        for _ in range(200):
            step()

    def watch():
        return all(np.ptp(total.numpy()) == 0 for _ in range(200))

    adders = [lambda step=step: add(step) for step in [traced, lambda: total.assign_add(1)] * 2]
    assert in_threads(watch, *adders)[0]
    np.testing.assert_array_equal(total.numpy(), 800)


def test_one_threads_failure_leaves_anothers_assignments():
    w = steppe.Variable(1.0)
    w.assign_add(1.0)
    with pytest.raises(IndexError):
        in_threads(lambda: xp.take(xp.arange(3), xp.array([5])).numpy())
    assert w.item() == 2


def test_another_threads_read_does_not_cut_a_step_in_two():
    count, w = steppe.Variable(0), steppe.Variable(1.0)

    def step():
        count.assign_add(1)
        assert in_threads(lambda: (xp.ones(3) + 1).tolist()) == [[2, 2, 2]]
        w.assign_add(xp.take(xp.ones(3), xp.array(5)))

    with pytest.raises(IndexError):
        steppe.atomically(step)
    assert (count.item(), w.item()) == (0, 1)


def test_a_finished_threads_assignments_are_seen():
    w = steppe.Variable(1.0)
    doubled = steppe.function(lambda: 2 * w)
    assert doubled().item() == 2
    in_threads(lambda: w.assign_add(1.0))
    assert doubled().item() == 4


def test_settings_may_change_while_other_threads_compile_and_run():
    config, done = steppe.config, threading.Event()
    threads, isa = config.threads(), config.isa()

    def change():
        while not done.wait(0.001):
            config.set_isa(np.random.default_rng().choice(config.available_isas()))
            config.set_threads(config.threads() % 3 + 1)

    def multiply():
        try:
            for rows in range(40, 80):
                a = sample(rows, 70, dtype="float32")
                np.testing.assert_allclose(xp.array(a) @ a.T, a @ a.T, atol=1e-4)
        finally:
            done.set()

    try:
        in_threads(change, multiply, multiply)
    finally:
        config.set_threads(threads)
        config.set_isa(isa)


def test_a_tape_may_be_stopped_or_dropped_anywhere():
    w = steppe.Variable(3.0)
    tapes = [steppe.GradientTape().__enter__() for _ in range(3)]
    square = w * w
    in_threads(tapes.pop)
    with steppe.init_scope():
        tapes.pop()
    in_threads(lambda: tapes[0].__exit__())
    unseen = square * w
    assert tapes[0].gradient([square, unseen], w).item() == 6
    steppe.evaluate()
    runs = steppe.config.counters().programs_run
    steppe.function(lambda: w + 1)()
    assert steppe.config.counters().programs_run == runs + 1, "no tape is open any more"


@pytest.mark.parametrize("decorate", [steppe.function, lambda fn: fn], ids=["function", "plain"])
def test_a_signal_handler_sees_the_state_before_the_step(decorate):
    w, rate, seen = steppe.Variable(np.ones(100)), steppe.Variable(1.0), []

    @decorate
    def step(length):
        _, slow = steppe.while_loop(
            lambda c: c[0] < length, lambda c: (c[0] + 1, xp.cos(c[1])), (0, xp.array(0.5))
        )
        w.assign_add(rate * xp.ceil(slow))

    def handle(number, frame):
        if steppe.config.counters().programs_run == runs:
            seen.append(np.asarray(w))
            rate.assign(rate + 1)
            steppe.evaluate()

    previous = signal.signal(signal.SIGVTALRM, handle)
    try:
        # Ever longer, until the step is still running when the engine next looks for signals.
        for power in range(18, 30):
            length = xp.array(2**power)
            runs = -1
            step(xp.array(1))
            before, runs = w.numpy(), steppe.config.counters().programs_run
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            step(length)
            steppe.evaluate()
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            if seen:
                break
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    np.testing.assert_array_equal(seen, [before])
    np.testing.assert_array_equal(w.numpy(), before + 1)
    assert rate.item() == 2
