"""Agreement with Keras on JAX. By its name this file runs last, when JAX's results are ready."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from reference_cases import CASES, saved_files
from support import assert_close


@pytest.mark.filterwarnings("ignore:You are passing weight as `float`")
@pytest.mark.parametrize("jax_case", CASES)
def test_results_agree(jax_case, on_jax):
    assert_close(CASES[jax_case](), on_jax[jax_case])


def as_arrays(outcome):
    return [np.array(predictions) for predictions in outcome]


@pytest.mark.parametrize("jax_case", [saved_files.NAME])
def test_files_that_jax_saved_load_here(jax_case, on_jax):
    expected = as_arrays(on_jax[jax_case])
    assert_close(as_arrays(saved_files.read(on_jax.folder)), expected)

    model = saved_files.new_model()
    model.optimizer.build(model.trainable_variables)
    model.load_weights(on_jax.folder / "model.weights.h5")
    assert_close(as_arrays(saved_files.outcome(model)), expected)


def test_a_file_saved_here_loads_on_jax(tmp_path):
    expected = saved_files.write(tmp_path)
    printed = subprocess.check_output(
        [sys.executable, "-m", "reference_cases.saved_files", tmp_path],
        cwd=Path(__file__).parent,
        env=os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"},
    )
    assert_close(as_arrays(json.loads(printed)), as_arrays(expected))
