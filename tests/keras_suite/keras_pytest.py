"""Runs pytest on Keras's own tests, on steppe unless KERAS_BACKEND names another backend.

    python tests/keras_suite/keras_pytest.py ops/nn_test.py losses -k softmax -x

Paths and test ids are relative to `keras/src`. The installed Keras must ship its tests, as
conda-forge's does.
"""

import importlib.util
import os
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
OUTPUT = ROOT / "build" / "keras-suite"


def keras_sources():
    sources = Path(importlib.util.find_spec("keras").origin).parent / "src"
    if not (sources / "ops" / "core_test.py").exists():
        sys.exit(f"The Keras in {sources.parent} has no tests. `make keras-suite` installs them.")
    return sources


def main(arguments):
    import pytest

    sources = keras_sources()
    backend = os.environ.setdefault("KERAS_BACKEND", "steppe")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    # JAX is the reference of many tiny tests, and nearly all of its time goes into compiling.
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

    def located(argument):
        first = Path(argument.partition("::")[0]).parts[:1]
        return str(sources / argument) if first and (sources / first[0]).is_dir() else argument

    # What follows -k is a pattern, even if it is also a folder's name.
    before = ["", *arguments]
    arguments = [a if b == "-k" else located(a) for b, a in zip(before, arguments, strict=False)]
    options = ["-c", os.devnull, f"--rootdir={sources}", "--noconftest", "--assert=plain"]
    options += ["-p", "bridge", "-p", "no:hypothesispytest", "--disable-warnings"]
    options += ["-o", f"cache_dir={OUTPUT / 'cache' / backend}", "-o", "python_files=*_test.py"]
    # Some tests write to the working folder, or to Keras's.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KERAS_HOME"] = scratch
        os.chdir(scratch)
        return pytest.main([*options, *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
