"""Programs are planned for the memory that is free, on an emulated card of which most is taken."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session", autouse=True)
def gpu():
    """In place of the other checks' device."""


def output_of(script):
    command = [HERE / "emulate", sys.executable, HERE / script]
    small = {"EMULATED_MEMORY_BYTES": str(48 << 20)}
    done = subprocess.run(command, env=os.environ | small, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def found():
    return output_of("crowded_card.py")


@pytest.mark.parametrize("when", ["planned before", "planned after"])
def test_a_step_that_does_not_fit_is_compiled_again_with_smaller_blocks(found, when):
    assert found["roomy peak"] > 1
    assert found[when]["peak"] < 0.5
    assert found[when]["error"] < 1e-5


def test_what_cannot_fit_is_refused_with_its_sizes_and_changes_nothing(found):
    assert "needs 4.2 MB, but the memory that is free on cuda:0 is 0." in found["refusal"]
    assert "1 x 2.1 MB: float32" in found["refusal"]
    assert found["count"] == 0
    assert "free on cuda:0" in found["eager refusal"]


def test_idle_values_wait_on_the_host(found):
    assert found["sums"] == list(range(16))


def test_a_sampler_and_a_fit_go_on_while_another_thread_evicts_their_values():
    assert max(output_of("crowded_threads.py")) < 1e-4
