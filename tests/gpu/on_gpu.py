"""Small versions of the six workloads, and counting what a GPU does."""

import contextlib
import types
from unittest import mock

import keras
import numpy as np

import steppe
from bench.workloads import keras_models as workloads

SMALL = {
    "lstm": {"batch": 24, "steps": 6, "features": 10, "units": 40},
    "forecast": {"batch": 20, "steps": 5, "features": 6, "units": 30, "rows": 40},
    "mlp": {"batch": 64, "rows": 192, "held_out": 64},
    "small": {},
    "convnet": {"batch": 16, "rows": 48},
    "albert": {"length": 24, "depth": 2, "rate": 0.1, "vocabulary": 300},
}
COUNTS = (
    "programs_run launches graph_launches kernels_compiled device_allocations device_waits "
    "host_ops uploaded_bytes downloaded_bytes"
).split()


def made_up_fashion(split):
    rng = np.random.default_rng(0)
    return rng.integers(256, size=(192, 784), dtype="uint8"), rng.integers(10, size=192, dtype="i4")


def workload(name, policy="float32", **sizes):
    """The same model, names and data every time. It is built on the CPU, which compiles faster."""
    keras.utils.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(policy)
    given = {"fashion": made_up_fashion, "rng": np.random.default_rng(0)}
    try:
        with mock.patch.multiple(workloads, **given), steppe.device("cpu"):
            return workloads.WORKLOADS[name](**sizes)
    finally:
        keras.config.set_dtype_policy("float32")


@contextlib.contextmanager
def counting():
    """Its result holds, afterwards, how far the block moved each counter."""
    steppe.evaluate()
    before, moved = steppe.config.counters(), types.SimpleNamespace()
    yield moved
    steppe.evaluate()
    after = steppe.config.counters()
    vars(moved).update({name: getattr(after, name) - getattr(before, name) for name in COUNTS})


def assert_near(found, expected, tolerance=1e-4):
    """Array by array, relative to the largest expected magnitude."""
    for a, b in zip(keras.tree.flatten(found), keras.tree.flatten(expected), strict=True):
        a, b = np.asarray(a, "float64"), np.asarray(b, "float64")
        assert np.isfinite(b).all()
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(initial=0))
