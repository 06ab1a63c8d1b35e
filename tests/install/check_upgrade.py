"""The last release's manual and examples run on today's build: make upgrade-check

The Makefile unpacks that release into build/released. If a program fails here, either mend the
engine, or give users an upgrade step in CHANGELOG.md and leave the program out.
"""

import filecmp
import sys

import numpy as np
import pytest
from library import build_project, install, run, run_cpp_snippets
from pages import ROOT, programs, run_commands, run_in, run_python, users_commands

import steppe

RELEASED = ROOT / "build/released"
PAGES = [RELEASED / "README.md", *sorted(RELEASED.glob("docs/*.md"))]
# bert.py would download 440 MB.
EXAMPLES = sorted(set(RELEASED.glob("examples/**/*.py")) - {RELEASED / "examples/bert.py"})


def each(name, paths):
    return pytest.mark.parametrize(name, paths, ids=lambda path: path.name)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"))


@each("page", [page for page in PAGES if programs(page, "python")])
def test_a_pages_python_runs(page, tmp_path):
    run_python(page, tmp_path)


@each("page", [page for page in PAGES if users_commands(page)])
def test_a_pages_commands_run(page, tmp_path):
    run_commands(page, tmp_path)


@each("example", EXAMPLES)
def test_a_python_example_runs(example, tmp_path):
    assert run_in(tmp_path, sys.executable, example)


def test_the_pages_cpp_runs(prefix, tmp_path):
    assert "accuracy 1\n" in run_cpp_snippets(PAGES, tmp_path, prefix)


def test_the_cpp_examples_run(prefix, tmp_path):
    built = build_project(RELEASED / "examples/cpp", tmp_path / "build", prefix)
    assert float(run(built / "train_lstm", tmp_path).splitlines()[-1].split()[1]) > 0.95
    assert run(built / "sample_regression")
    x = np.full((1, 20, 1), 0.5, "float32")
    served = run(built / "serve", tmp_path / "lstm.steppe", text=" ".join(["0.5"] * 20) + "\n")
    expected = np.asarray(steppe.load(tmp_path / "lstm.steppe")(x))
    np.testing.assert_allclose(float(served), expected, atol=1e-5)


@each("stored", [path for path in RELEASED.glob("tests/data/**/*.*") if path.suffix != ".py"])
def test_a_stored_file_is_kept_unchanged(stored):
    """`make test` opens the files in tests/data, so they must still be the release's own."""
    assert filecmp.cmp(stored, ROOT / stored.relative_to(RELEASED), shallow=False)
