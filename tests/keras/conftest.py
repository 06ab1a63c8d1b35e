"""Puts Keras on steppe, and runs the reference cases on JAX in one process of their own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

os.environ["KERAS_BACKEND"] = "steppe"
sys.path.insert(0, str(HERE))


class JaxRun:
    """Works in the background until its results are first needed."""

    def __init__(self, folder, case_names):
        self.folder = folder
        self._results = None
        environment = os.environ | {
            "KERAS_BACKEND": "jax",
            "JAX_PLATFORMS": "cpu",
            # The cases are tiny: nearly all of JAX's time goes into compiling them.
            "XLA_FLAGS": "--xla_backend_optimization_level=0",
        }
        with open(folder / "log", "w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "reference_cases", folder, *case_names],
                cwd=HERE,
                env=environment,
                stdout=log,
                stderr=log,
            )

    def __getitem__(self, name):
        if self._results is None:
            assert self.process.wait() == 0, (self.folder / "log").read_text()
            self._results = pickle.loads((self.folder / "results").read_bytes())
        return self._results[name]


@pytest.fixture(scope="session", autouse=True)
def on_jax(request, tmp_path_factory):
    """Maps the `jax_case` parameter of each selected test to that case's result on JAX."""
    parameters = [
        item.callspec.params for item in request.session.items if hasattr(item, "callspec")
    ]
    names = [p["jax_case"] for p in parameters if "jax_case" in p]
    if not names:
        yield None
        return
    run = JaxRun(tmp_path_factory.mktemp("jax"), dict.fromkeys(names))
    yield run
    run.process.kill()
    run.process.wait()


@pytest.fixture(autouse=True)
def _seeded():
    import keras

    keras.utils.set_random_seed(0)
