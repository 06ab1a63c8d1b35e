"""Resident memory over long runs.

    python bench/endurance.py [case ...] [--share 0.1]

Each case runs in its own process, and reports its resident memory after each tenth. The exit status
is 1 if the last half adds over 1 MB. `--share` shortens the runs.
"""

import argparse
import gc
import multiprocessing
import os
import sys
import time

os.environ["KERAS_BACKEND"] = "steppe"

import keras
import numpy as np
from keras import layers
from memory import resident_mb

import steppe
import steppe.numpy as xp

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
    **dict.fromkeys([fit_steps, function_steps, tape_steps], 1_000_000),
    **dict.fromkeys([models, keras_shapes, function_shapes, plain_shapes], 1000),
}


def measure(case, count):
    run, sizes, began = case(), [], time.process_time()
    for tenth in range(10):
        run(count * tenth // 10, count * (tenth + 1) // 10)
        gc.collect()
        sizes.append(resident_mb())
    return sizes, time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[case.__name__ for case in CASES])
    parser.add_argument("--share", type=float, default=1)
    arguments = parser.parse_args()
    by_name, is_flat = {case.__name__: case for case in CASES}, True
    for case in map(by_name.__getitem__, arguments.cases):
        count = round(CASES[case] * arguments.share)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            sizes, seconds = pool.apply(measure, (case, count))
        is_flat &= sizes[-1] - sizes[4] <= ALLOWED_MB
        growth = " ".join(f"{size - sizes[0]:+.1f}" for size in sizes[1:])
        print(f"{case.__name__:16}{count:9} {sizes[0]:6.1f} MB, then {growth}  ({seconds:.0f} s)")
    return int(not is_flat)


if __name__ == "__main__":
    sys.exit(main())
