"""What goes wrong on one rank ends the job with a message. `make mpi-check` runs this."""

import time

import numpy as np
import pytest
from jobs import attempt, run


def fail(mishap, folder):
    done = attempt(2, "mishap.py", mishap, folder=folder)
    assert done.returncode != 0
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    run(2, "mishap.py", "none", folder=folder)
    return dict(np.load(folder / "0.npz"))


@pytest.mark.parametrize(
    ("mishap", "messages"),
    [
        ("kill", ["signal 9"]),
        ("exception", ["a mistake on one rank", "rank 1 has failed with status 1"]),
        ("exit", ["rank 1 is at the end of its program"]),
    ],
)
def test_the_job_ends_and_a_restart_resumes(mishap, messages, undisturbed, tmp_path):
    output = fail(mishap, tmp_path)
    # This tells an end from a hang; it measures nothing.
    assert time.time() - float((tmp_path / "when").read_text()) < 120
    assert [message for message in messages if message not in output] == [], output

    run(2, "mishap.py", "none", folder=tmp_path)
    for rank in range(2):
        resumed = dict(np.load(tmp_path / f"{rank}.npz"))
        assert resumed.pop("epochs").tolist() == [2, 3]
        for name, weights in resumed.items():
            np.testing.assert_array_equal(weights, undisturbed[name])


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("wider", "rank 1 is at the broadcast of"),
        ("activation", "rank 1 is at one for another model"),
        ("fewer_rows", "rank 1 is at arrays of the shapes [(39, 4), (39,)]"),
    ],
)
def test_ranks_that_differ_get_an_error(mishap, message, tmp_path):
    output = fail(mishap, tmp_path)
    assert "The ranks disagree" in output
    assert message in output
