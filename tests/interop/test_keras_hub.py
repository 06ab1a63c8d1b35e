"""keras-hub's tasks predict, train and generate as on PyTorch, which needs no time to compile."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).with_name("hub_tasks.py")
TASKS = """
    text_classifier masked_lm causal_lm sequence_to_sequence image_classifier lora int8_lora
    int4_lora
""".split()


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    for backend in ("steppe", "torch"):
        subprocess.run(
            [sys.executable, SCRIPT, folder / backend],
            env=os.environ | {"KERAS_BACKEND": backend, "OMP_NUM_THREADS": "1"},
            check=True,
        )
    return [dict(np.load(folder / f"{backend}.npz")) for backend in ("steppe", "torch")]


@pytest.mark.parametrize("task", TASKS)
def test_a_task_agrees_with_pytorch_and_learns(task, outcomes):
    found, expected = outcomes
    # Quantised layers round their inputs, and a last bit can tip that.
    rtol, atol = (0, 0.05) if task.startswith("int") else (1e-4, 1e-5)
    for key in (key for key in expected if key.startswith(f"{task}:")):
        np.testing.assert_allclose(found[key], expected[key], rtol, atol, err_msg=key)
    losses = found[f"{task}: loss"]
    assert losses[-1] < losses[0]
