"""The planned memory of `albert` is what it takes, under a limit and at growing lengths."""

import keras
import numpy as np
import pytest

import steppe
from bench.runner.memory import PeakGrowth
from bench.workloads.keras_models import albert


def train(options, limit=None):
    """Gives the measured MB and two losses. The weights exist before the measurement starts."""
    keras.utils.set_random_seed(0)
    model, data = albert(**options)
    if limit:
        steppe.config.memory_limit = limit
    weights = sum(4 * int(np.prod(w.shape)) for w in model.weights)
    growth = PeakGrowth()
    planned = model.make_train_function().peak_bytes((data["x"], data["y"])) - weights
    losses = [float(model.train_on_batch(data["x"], data["y"])[0]) for _ in range(2)]
    assert planned / 2**20 == pytest.approx(growth.mb(), rel=0.1)
    return growth.mb(), losses


def test_a_limit_keeps_the_losses(in_own_process):
    free, limited = (in_own_process(train, {"batch": 16}, x)[1] for x in (None, 4 * 10**9))
    assert limited == pytest.approx(free, rel=1e-4)


def test_memory_is_linear_in_the_length(in_own_process):
    short, middle, long = (
        in_own_process(train, {"depth": 2, "length": n})[0] for n in (1024, 2048, 4096)
    )
    # Twice the added length adds twice the memory, and four times if it is quadratic.
    assert long - middle <= 2.5 * (middle - short)
