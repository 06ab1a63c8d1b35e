"""No way of losing one of Keras's tests lets its suite pass."""

from pathlib import Path

import pytest

KNOWN = "trainers/trainer_test.py::TestTrainer::test_loss_scaling_prevents_underflow"


@pytest.fixture
def faults_with(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "keras_suite")
    import verdict

    expected = {f"trainers/{i}": "passed" for i in range(verdict.PASSES[1]["trainers"])}
    expected |= {KNOWN: "failed", "trainers/other": "skipped"}
    return lambda changes: list(verdict.faults(expected | changes, ["trainers"], 1))


def test_the_expected_outcomes_pass(faults_with):
    assert faults_with({}) == []


@pytest.mark.parametrize(
    "changes",
    [
        {"trainers/0": "skipped"},
        {"trainers/0": "left out"},
        {"trainers/other": "failed"},
        {"trainers/other": "not run"},
        {KNOWN: "not run"},
        {KNOWN: "passed"},
    ],
)
def test_any_other_is_a_fault(faults_with, changes):
    assert len(faults_with(changes)) == 1
