"""On the emulator, the loop and attention kernels pass their tests, and need each of their waits.

Each launch is also tried without each wait. A fault there is one that would have failed the test.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# The folder of each generator, and its tests.
GENERATORS = {"loops": "check_loops.py", "sweeps": "check_attention.py"}


def waits_in(folder):
    """Their names. Each must have its own, unless it is for OpenCL alone."""
    names = []
    for file in (HERE.parents[1] / "src/gpu" / folder).glob("*.cpp"):
        for statement in re.split(r";\n", file.read_text()):
            named = re.findall(r'// (until [^"\\\n]*)["\\]', statement)
            waits = re.search(r"BARRIER;|__syncwarp\(|__syncthreads\(", statement)
            assert named or not waits or "Dialect::OpenCl" in statement, f"{file}: {statement}"
            names += named
    assert len(names) == len(set(names)) > 0
    return set(names)


@pytest.mark.parametrize("folder", GENERATORS)
def test_removing_any_one_wait_fails_a_test(folder, tmp_path):
    waits, report = waits_in(folder), tmp_path / "needed"
    command = [sys.executable, "-m", "pytest", "-x", HERE / GENERATORS[folder]]
    subprocess.run(command, env=os.environ | {"EMULATED_MUTATIONS": str(report)}, check=True)
    assert waits - set(report.read_text().splitlines()) == set()
