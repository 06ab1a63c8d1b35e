"""Models that are saved on another backend load here with all of their state, and the reverse."""

import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).with_name("saved_models.py")
FILES = ("model.keras", "model.weights.h5", "model.h5")


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    """The script's functions, the folder of steppe's files, and the state that they hold."""
    script, folder = runpy.run_path(SCRIPT), tmp_path_factory.mktemp("steppe")
    assert script["keras"].backend.backend() == "steppe"
    return script, folder, script["write"](folder)


@pytest.fixture(scope="module", params=["tensorflow", "jax", "torch"])
def there(request, here, tmp_path_factory):
    """The folder of another backend's files, and what that backend wrote and read."""
    folder = tmp_path_factory.mktemp(request.param)
    settings = {"KERAS_BACKEND": request.param, "JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, SCRIPT, folder, here[1]], env=os.environ | settings, check=True)
    return folder, pickle.loads((folder / "found").read_bytes())


def assert_same_state(found, expected):
    for name in ("weights", "optimizer"):
        for a, b in zip(found[name], expected[name], strict=True):
            np.testing.assert_array_equal(a, b, err_msg=name)
    for name in ("predictions", "predictions after a step"):
        limit = 1e-4 * np.abs(expected[name]).max()
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=limit, err_msg=name)


@pytest.mark.parametrize("name", FILES)
def test_their_files_load_here(name, here, there):
    folder, found = there
    assert_same_state(here[0]["read"](folder / name), found["written"])


@pytest.mark.parametrize("name", FILES)
def test_our_files_load_there(name, here, there):
    assert_same_state(there[1][name], here[2])
