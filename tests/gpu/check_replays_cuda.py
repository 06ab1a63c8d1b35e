"""Where the host reads inside a program, the stretches around it are still replayed as graphs."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAM = """
import json
import numpy as np
import steppe
import steppe.numpy as xp

def mix(x):
    return xp.cumsum(xp.tanh(x.T), axis=0) / 2

def repeat(x, count):
    return steppe.while_loop(lambda s: s[1] < count, lambda s: (mix(s[0]), s[1] + 1), (x, 0))[0]

def spectrum(x):
    return xp.linalg.eigh(mix(x)[None] + xp.arange(3.0)[:, None, None])[0]

def step(x, count):
    x = mix(repeat(mix(x), count))
    # Each step of this scan has other addresses, and so must not replay the one before.
    _, rows = steppe.scan(lambda x, row: (spectrum(x + row), mix(x) + row), x, x)
    return mix(steppe.cond(count > 5, lambda: repeat(rows[-1], 2), lambda: mix(rows[-2])))

found = {}
for device in ("cpu", "cuda"):
    with steppe.device(device):
        traced, results, graphs = steppe.function(step), [], []
        for turn, count in enumerate([9, 9, 0, 9, 4, 4, 4, 24]):
            before = steppe.config.counters().graph_launches
            x = np.random.default_rng(turn).normal(size=(3, 3))
            results.append(traced(x, np.int32(count)).tolist())
            graphs.append(steppe.config.counters().graph_launches - before)
    found[device] = results, graphs
print(json.dumps(found))
"""


@pytest.fixture(scope="session", autouse=True)
def gpu():
    """In place of the other checks' device."""


def test_loops_branches_and_host_ops_replay_what_lies_between_their_reads():
    command = [Path(__file__).parent / "emulate", sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (expected, _), (found, graphs) = json.loads(done.stdout).values()
    np.testing.assert_allclose(found, expected, 1e-10)
    assert graphs[0] >= 8
    assert graphs[-1] >= 24 + 3
