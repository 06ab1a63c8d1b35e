"""Small models, data and comparisons for the tests."""

import keras
import numpy as np
from reference_cases.common import normal, with_fixed_weights

import steppe

X, Y = normal(44, 3), normal(44, 2)


def regressor(optimizer="sgd", **options):
    """Every one starts from the same weights."""
    stack = [keras.Input((3,)), keras.layers.Dense(5, "tanh"), keras.layers.Dense(2)]
    model = with_fixed_weights(keras.Sequential(stack))
    model.compile(optimizer, "mse", **options)
    return model


def steps_taken(model):
    return int(model.optimizer.iterations)


def assert_close(actual, expected):
    """Array by array, to 1e-4 of the largest expected magnitude."""
    actual, expected = (dict(keras.tree.flatten_with_path(x)) for x in (actual, expected))
    assert list(actual) == list(expected)
    for path, wanted in expected.items():
        found, wanted = np.asarray(actual[path]), np.asarray(wanted)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), path
        assert np.isfinite(wanted).all(), path
        limit = 1e-4 * np.abs(wanted.astype(float)).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=limit, err_msg=str(path))


def work_of(action):
    """How far `action()` moves each of the engine's counters."""
    steppe.evaluate()
    before = steppe.config.counters()
    action()
    steppe.evaluate()
    after = steppe.config.counters()
    names = ("traces", "programs_compiled", "programs_run", "product_flops", "elements")
    return {name: getattr(after, name) - getattr(before, name) for name in names}
