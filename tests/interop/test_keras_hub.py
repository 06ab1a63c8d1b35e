"""keras-hub's backbones, inside a plain model, predict and train as on JAX."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).with_name("hub_backbones.py")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    for backend in ("steppe", "jax"):
        subprocess.run(
            [sys.executable, SCRIPT, folder / backend],
            env=os.environ | {"KERAS_BACKEND": backend, "JAX_PLATFORMS": "cpu"},
            check=True,
        )
    return [dict(np.load(folder / f"{backend}.npz")) for backend in ("steppe", "jax")]


@pytest.mark.parametrize("name", ["albert", "bert"])
def test_a_backbone_agrees_with_jax_and_learns(name, outcomes):
    found, expected = outcomes
    for part in ("sequence_output", "pooled_output", "loss"):
        key = f"{name}_{part}"
        np.testing.assert_allclose(found[key], expected[key], rtol=1e-4, atol=1e-5, err_msg=key)
    losses = found[f"{name}_loss"]
    assert losses[-1] < 0.7 * losses[0]
