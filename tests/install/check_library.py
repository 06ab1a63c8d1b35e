"""Installs the C++ library from build/, and uses it from a project outside the checkout.

`make install-check` runs this. It needs g++ and clang++, and on x86-64 also qemu-x86_64.
"""

import os
import platform
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from library import build_project, install, run, run_cpp_snippets
from pages import PAGES, ROOT

import steppe

COMPILERS = ["g++", "clang++"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="is about x86-64")
# Nothing newer than SSE3.
OLDEST_X86 = ["qemu-x86_64", "-cpu", "qemu64"]


def serve(command, model, batches):
    lines = "".join(" ".join(map(str, batch.ravel().tolist())) + "\n" for batch in batches)
    return np.array(run(*command, model, text=lines).split(), "float32")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="module")
def programs(prefix, tmp_path_factory):
    """The examples' build folder, for each compiler."""
    project = shutil.copytree(ROOT / "examples/cpp", tmp_path_factory.mktemp("project") / "source")

    def build(compiler):
        flags = "-Wall -Wextra -Wpedantic -Wno-missing-field-initializers -Werror"
        options = f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_CXX_FLAGS={flags}"
        return build_project(project, project.parent / compiler, prefix, *options)

    with ThreadPoolExecutor() as pool:
        return dict(zip(COMPILERS, pool.map(build, COMPILERS), strict=True))


@pytest.fixture(scope="module")
def keras_model(tmp_path_factory):
    """The file, some rows, and what `predict` gives for them."""
    os.environ["KERAS_BACKEND"] = "steppe"
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    tokens = keras.Input((12,), dtype="int32")
    h = layers.Conv1D(16, 3, activation="gelu")(layers.Embedding(50, 16)(tokens))
    h = layers.LayerNormalization()(h + layers.MultiHeadAttention(2, 8)(h, h))
    model = keras.Model(tokens, layers.Dense(5, "softmax")(layers.LSTM(24)(h)))
    path = tmp_path_factory.mktemp("keras") / "model.steppe"
    model.export(path, format="steppe")
    x = np.random.default_rng(0).integers(50, size=(150, 12))
    return path, x, model.predict(x, verbose=0)


def test_the_package_names_nothing_outside_itself(prefix):
    assert {path.name for path in prefix.iterdir()} in ({"include", "lib"}, {"include", "lib64"})
    for path in prefix.rglob("*.cmake"):
        assert not re.search(rf"{re.escape(str(ROOT))}|Eigen|Python", path.read_text()), path


def test_each_header_compiles_alone(prefix):
    headers = sorted((prefix / "include/steppe").glob("*.h"))
    umbrella = (prefix / "include/steppe/steppe.h").read_text()
    assert [h.name for h in headers if f'"steppe/{h.name}"' not in umbrella] == ["steppe.h"]

    def check(header):
        options = ["-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        source = f"#include <steppe/{header.name}>\n"
        run("g++", *options, "-I", prefix / "include", "-xc++", "-", text=source)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(check, headers))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_an_exported_keras_model_predicts_the_same(compiler, programs, keras_model):
    path, x, expected = keras_model
    found = serve([programs[compiler] / "serve"], path, np.split(x, [1, 4, 12]))
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-6)
    assert "python" not in run("ldd", programs[compiler] / "serve").lower()


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_lstm_learns_and_resumes_and_runs_in_python(compiler, programs, tmp_path):
    *epochs, last = run(programs[compiler] / "train_lstm", tmp_path).splitlines()
    assert len(epochs) == 5
    assert float(last.split()[1]) > 0.95
    assert run(programs[compiler] / "train_lstm", tmp_path).splitlines() == [last]
    falling, rising = np.asarray(
        steppe.load(tmp_path / "lstm.steppe")(np.repeat([[[-0.5]], [[0.5]]], 20, 1))
    )
    assert falling < 0.1 < 0.9 < rising


def check_regression(*command):
    table = np.array([line.split()[1:] for line in run(*command).splitlines()[1:]], float)
    mean, sd, ess, rhat = table.T
    assert np.all(abs(mean - [1, 2, 0.5]) < 3 * sd)
    assert (sd.max() < 0.05, ess.min() > 1000, rhat.max() < 1.01) == (True, True, True)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_nuts_finds_the_line(compiler, programs):
    check_regression(programs[compiler] / "sample_regression")


def test_the_manuals_programs_build_and_run(prefix, tmp_path):
    assert "accuracy 1\n" in run_cpp_snippets(PAGES, tmp_path, prefix)


@on_x86
def test_it_runs_on_the_oldest_x86_64(programs, keras_model):
    path, x, expected = keras_model
    found = serve([*OLDEST_X86, programs["g++"] / "serve"], path, [x[:9]])
    np.testing.assert_allclose(found, expected[:9].ravel(), atol=1e-6)
    check_regression(*OLDEST_X86, programs["g++"] / "sample_regression")


@on_x86
def test_no_code_for_newer_processors_can_be_shared():
    """The linker keeps any one copy of an inline function, which baseline code might then call."""
    objects = list((ROOT / "build/src/cpu/simd/CMakeFiles").glob("steppe_avx*.dir/*.o"))
    assert len(objects) >= 3
    for path in objects:
        symbols = run("nm", "--defined-only", "--demangle", path).splitlines()
        assert [line for line in symbols if line.split()[1] == "W" or "_GLOBAL__sub" in line] == []
