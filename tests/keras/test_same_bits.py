"""The same seed and thread count give the same bits."""

import os
import subprocess
import sys
from pathlib import Path


def test_processes_that_compete_for_the_cores_agree():
    """They differ in their addresses and hashes too."""
    processes = [
        subprocess.Popen(
            [sys.executable, "-W", "ignore", Path(__file__).with_name("same_bits.py")],
            env=os.environ | {"PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
            text=True,
        )
        for seed in ("1", "2")
    ]
    first, second = (process.communicate()[0].splitlines() for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert len(first) == 15
    assert first == second
