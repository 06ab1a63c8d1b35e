"""Installs the wheel from dist/ into a clean environment, and uses it: make wheel-check"""

import platform
import subprocess
import sys
import zipfile

import pytest
from pages import ROOT, run_commands, run_python

PAGES_WITHOUT_EXTRAS = [
    "README.md",
    "docs/tensorflow.md",
    "docs/tensorflow-probability.md",
    "docs/sampling.md",
    "docs/profiling.md",
]

TRAIN_AND_EXPORT = """
import keras, numpy as np, steppe
keras.utils.set_random_seed(0)
x = np.random.default_rng(0).standard_normal((64, 4, 2), dtype="float32")
model = keras.Sequential([keras.Input((4, 2)), keras.layers.LSTM(8), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.05), "mse")
losses = model.fit(x, x[:, -1, :1], epochs=10, verbose=0).history["loss"]
assert losses[-1] < losses[0] / 5, losses
model.export("model.steppe", format="steppe")
np.savez("expected.npz", x=x, y=model.predict(x, verbose=0))
"""

SERVE = """
import numpy as np, steppe
expected = np.load("expected.npz")
np.testing.assert_allclose(steppe.load("model.steppe")(expected["x"]), expected["y"], atol=1e-5)
print(steppe.config.isa())
"""


@pytest.fixture(scope="module")
def wheel():
    return max(ROOT.glob("dist/steppe-*.whl"), key=lambda path: path.stat().st_mtime)


@pytest.fixture(scope="module")
def interpreter(wheel, tmp_path_factory):
    """The Python of an environment that has only the wheel and its dependencies."""
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", wheel], check=True)
    return folder / "bin/python"


@pytest.fixture(scope="module")
def python(interpreter, tmp_path_factory):
    """Runs a script in a folder where the wheel has trained and exported a model."""
    folder = tmp_path_factory.mktemp("wheel")

    def run(script, *emulator):
        command = ["env", "KERAS_BACKEND=steppe", *emulator, interpreter, "-I", "-c", script]
        return subprocess.check_output(command, cwd=folder, text=True).strip()

    run(TRAIN_AND_EXPORT)
    return run


def test_it_is_a_manylinux_wheel_with_no_cpp_files(wheel):
    assert "manylinux" in wheel.name
    names = zipfile.ZipFile(wheel).namelist()
    assert [name for name in names if name.endswith((".h", ".a", ".cmake"))] == []


def test_it_has_every_file_of_the_packages(wheel):
    command = "git", "ls-files", "steppe", "keras_steppe", "_steppe_*.py", "*.pth"
    tracked = subprocess.check_output(command, cwd=ROOT / "python", text=True).split()
    assert set(tracked) - set(zipfile.ZipFile(wheel).namelist()) == set()


@pytest.mark.parametrize("page", PAGES_WITHOUT_EXTRAS)
def test_the_manual_runs_on_it(page, interpreter, tmp_path):
    run_python(ROOT / page, tmp_path, interpreter)
    run_commands(ROOT / page, tmp_path, interpreter)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="is about x86-64")
@pytest.mark.parametrize(("processor", "isa"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_it_runs_on_older_processors(processor, isa, python):
    """NumPy's own wheels need SSE4.2, so Nehalem is the oldest that can be tried from Python."""
    # OPENBLAS_CORETYPE, if it is set, would make NumPy use this machine's instructions.
    assert python(SERVE, "qemu-x86_64", "-U", "OPENBLAS_CORETYPE", "-cpu", processor) == isa
