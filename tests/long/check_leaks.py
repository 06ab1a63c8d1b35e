"""Resident memory stays level over long runs."""

import gc

import keras
import numpy as np
import pytest
from keras import layers

import steppe
import steppe.numpy as xp
from bench.runner.memory import resident_mb

ALLOWED_MB = 1
X = np.random.default_rng(0).standard_normal((4000, 8), dtype=np.float32)
Y = X[:, :1]


def new_model(*middle):
    model = keras.Sequential([keras.Input((8,)), layers.Dense(8, "relu"), *middle, layers.Dense(1)])
    model.compile("adam", "mse", metrics=["mae"])
    return model


def fit_steps():
    """Steps of `fit`, shuffled and with dropout, in epochs of 1,000."""
    model = new_model(layers.Dropout(0.1))
    return lambda first, last: model.fit(X, Y, 4, epochs=(last - first) // 1000, verbose=0)


def tape_steps(decorate=lambda fn: fn):
    """Steps of a plain tape loop, with a new array and learning rate each time, and no read."""
    w = steppe.Variable(xp.zeros((8, 1), "float32"))

    @decorate
    def step(x, y, rate):
        with steppe.GradientTape() as tape:
            loss = xp.mean((x @ w - y) ** 2)
        w.assign_sub(rate * tape.gradient(loss, w))

    def run(first, last):
        for i in range(first, last):
            step(X[i % 1000 :][:4], Y[i % 1000 :][:4], 0.01 / (1 + i))

    return run


def function_steps():
    """The same loop under `steppe.function`."""
    return tape_steps(steppe.function)


def profiled_steps():
    """The same in a profile, which lasts as long as the process."""
    steppe.profile().__enter__()
    return function_steps()


def models():
    """Models built, trained for a step, used and dropped, with no `clear_session`."""

    def run(first, last):
        for _ in range(first, last):
            model = new_model(layers.Dense(256))
            model.train_on_batch(X[:4], Y[:4])
            model.predict_on_batch(X[:4])

    return run


def shapes(call):
    def run(first, last):
        # Any tenth has short and long ones, as real data would.
        for i in range(first, last):
            call(1 + i * 7919 % 1000 + i // 1000 * 1000)

    return run


def keras_shapes():
    """One model, trained on a batch of each size."""
    model = new_model()
    return shapes(lambda rows: model.train_on_batch(X[:rows], Y[:rows]))


def plain_shapes(decorate=lambda fn: fn):
    """A loss and its gradient for each number of rows."""
    w = xp.ones((8, 8), "float32")
    gradient = decorate(steppe.grad(lambda w, x: xp.mean(xp.tanh(x @ w) ** 2)))
    return shapes(lambda rows: gradient(w, X[:rows]).numpy())


def function_shapes():
    """The same under `steppe.function`."""
    return plain_shapes(steppe.function)


CASES = {
    **dict.fromkeys([fit_steps, function_steps, tape_steps, profiled_steps], 1_000_000),
    **dict.fromkeys([models, keras_shapes, function_shapes, plain_shapes], 1000),
}


def sizes_after_each_tenth(case, count):
    run, sizes = case(), []
    for tenth in range(10):
        run(count * tenth // 10, count * (tenth + 1) // 10)
        gc.collect()
        sizes.append(resident_mb())
    return sizes


@pytest.mark.parametrize("case", CASES)
def test_the_second_half_of_a_run_adds_no_memory(case, in_own_process):
    sizes = in_own_process(sizes_after_each_tenth, case, CASES[case])
    assert sizes[-1] - sizes[4] <= ALLOWED_MB, sizes
