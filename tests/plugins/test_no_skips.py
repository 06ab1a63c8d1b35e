"""No way of skipping a test lets a run pass."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SKIPS = {
    "mark": "@pytest.mark.skip(reason='later')\ndef test_it(): pass",
    "call": "def test_it(): pytest.skip('later')",
    "fixture": "@pytest.fixture\ndef tool(): pytest.skip('later')\ndef test_it(tool): pass",
    "module": "pytest.importorskip('no_such_module')",
    "unittest": "class T(unittest.TestCase):\n def test_it(self): self.skipTest('later')",
    "no cases": "@pytest.mark.parametrize('x', [])\ndef test_it(x): pass",
    "xfail": "@pytest.mark.xfail\ndef test_it(): assert False",
}


def outcome_of(source, folder):
    (folder / "test_it.py").write_text(f"import pytest, unittest\ndef test_fine(): pass\n{source}")
    options = ["-c", ROOT / "pyproject.toml", "--rootdir", folder, "-p", "no:hypothesispytest"]
    command = [sys.executable, "-m", "pytest", *options, folder]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("way", SKIPS)
def test_a_skip_fails_the_run(way, tmp_path):
    done = outcome_of(SKIPS[way], tmp_path)
    assert done.returncode != 0
    assert "A test must run and pass" in done.stdout


def test_a_run_without_one_passes(tmp_path):
    assert outcome_of("", tmp_path).returncode == 0
