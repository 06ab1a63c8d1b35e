"""tf.distribute over ranks gives what one process does."""

import numpy as np
from jobs import attempt, run


def test_replicas_train_as_one_process(tmp_path):
    ranks = 2
    for count in (1, ranks):
        (tmp_path / str(count)).mkdir()
        run(count, "strategy.py", folder=tmp_path / str(count))
    expected = np.load(tmp_path / "1" / "0.npy")
    for rank in range(ranks):
        found = np.load(tmp_path / str(ranks) / f"{rank}.npy")
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


def test_workers_that_no_launcher_has_joined_are_refused(tmp_path):
    cluster = '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 0}}'
    done = attempt(1, "strategy.py", folder=tmp_path, settings={"TF_CONFIG": cluster})
    assert done.returncode and "mpirun -n 2 steppe run" in done.stderr
