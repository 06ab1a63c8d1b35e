"""Several ranks give what one process does. `make mpi-check` runs this."""

import math
import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from jobs import PROGRAMS, assert_rows_are_met_once_a_pass, run, start

import steppe


def trained_on(ranks, folder):
    run(ranks, "models.py", folder=folder)
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(ranks)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return trained_on(1, tmp_path_factory.mktemp("alone"))[0]


@pytest.fixture(scope="module", params=[2, 3, 4])
def ranks(request, tmp_path_factory):
    return trained_on(request.param, tmp_path_factory.mktemp("ranks"))


def models(results):
    return {name: result for name, result in results.items() if name != "step"}


def test_weights_are_those_of_one_process(alone, ranks, record_property):
    errors = {
        (name, i): np.abs(found - expected).max() / np.abs(expected).max()
        for name, result in models(alone).items()
        for i, (found, expected) in enumerate(
            zip(ranks[0][name]["weights"], result["weights"], strict=True)
        )
    }
    record_property("largest relative error", max(errors.values()))
    assert {where: error for where, error in errors.items() if not error < 1e-4} == {}


def test_all_ranks_end_with_the_same_weights(ranks):
    for other in ranks[1:]:
        for name, result in models(ranks[0]).items():
            for found, expected in zip(other[name]["weights"], result["weights"], strict=True):
                np.testing.assert_array_equal(found, expected, name)


def test_logs_are_those_of_one_process_on_every_rank(alone, ranks):
    for own in ranks:
        for name, result in models(alone).items():
            assert own[name]["logs"].keys() == result["logs"].keys()
            for key, values in result["logs"].items():
                np.testing.assert_allclose(own[name]["logs"][key], values, 1e-4, err_msg=name + key)


def test_each_rank_does_only_its_share_of_the_work(alone, ranks):
    for own in ranks:
        assert own["step"]["flops"] * len(ranks) == pytest.approx(alone["step"]["flops"], rel=0.02)


def test_a_step_sends_few_buckets_and_not_the_whole_table(ranks):
    sizes = re.findall(r"all_reduce b\d+(?:\+\d+)?\((\d+),\)", ranks[0]["step"]["program"])
    assert 1 <= len(sizes) <= 3
    assert sum(map(int, sizes)) < 100_000 * 8 / 10


def test_ranks_meet_each_row_once_however_they_shuffle(tmp_path):
    assert_rows_are_met_once_a_pass(3, tmp_path)


def test_a_loop_of_ones_own_sampling_and_saving(tmp_path):
    done = run(3, "loop.py", folder=tmp_path, settings={"CORES": str(steppe.config.threads())})
    assert done.stdout.count("Epoch 1/2") == 1


def test_two_ranks_divide_the_cores():
    program = "import steppe as s; s.distributed.rank(); print(f'<{s.config.threads()}>')"
    counts = re.findall(r"<(\d+)>", start(2, sys.executable, "-c", program).stdout)
    assert counts == [str(max(1, steppe.config.threads() // 2))] * 2


def test_from_cpp():
    tests = Path(__file__).parents[2] / "build/tests/cpp/train_tests"
    # Only Python knows where the extra [mpi] puts its library.
    settings = {"LD_LIBRARY_PATH": f"{sys.prefix}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    done = start(3, tests, "--gtest_filter=Distributed.*", "--gtest_color=no", settings=settings)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("[  PASSED  ] 5 tests") == 3


def test_a_profile_shows_each_ranks_waiting(tmp_path):
    command = "-m", "steppe", "profile", "-o", "run.json", "--html", "run.html"
    done = start(2, sys.executable, *command, PROGRAMS / "mishap.py", "slow", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Profile of") == 1
    assert re.search(r"Rank +waiting +transferring", done.stderr)
    assert "rank 1" in (tmp_path / "run.html").read_text()
    for name in ("run.json", "run.rank1.json"):
        accounts = steppe.profiler.load(tmp_path / name).data["ranks"]
        assert [own["bytes"] > 0 and math.isfinite(own["waiting_seconds"]) for own in accounts] == [
            True
        ] * 2


def test_a_missing_library_is_named():
    settings = {"STEPPE_MPI_LIBRARY": os.devnull + "/libmpi.so"}
    done = start(
        2, sys.executable, "-c", "import steppe as s; s.distributed.rank()", settings=settings
    )
    assert done.returncode != 0
    assert "MPI could not be loaded" in done.stderr
