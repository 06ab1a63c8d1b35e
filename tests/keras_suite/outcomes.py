"""A pytest plug-in that notes each test's outcome, leaves tests out, and keeps to a deadline."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest

PASSED, FAILED, SKIPPED, NOT_RUN = "passed", "failed", "skipped", "not run"

_OUT_OF_TIME = "the time is up"
_outcomes = {}


def folder_of(test):
    return test.partition("/")[0]


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="a JSON file to write, with an outcome for each test id")
    parser.addoption("--leave-out", help="a JSON file with a list of test ids")
    parser.addoption("--deadline", type=float, help="the Unix time after which no test starts")


def pytest_collection_modifyitems(config, items):
    if path := config.getoption("leave_out"):
        unwanted = set(json.loads(Path(path).read_text()))
        items[:] = [item for item in items if item.nodeid not in unwanted]
    # Small folders come first, so that a deadline cuts only the largest ones short.
    sizes = Counter(folder_of(item.nodeid) for item in items)
    items.sort(key=lambda item: sizes[folder_of(item.nodeid)])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    deadline = item.config.getoption("deadline")
    if deadline and time.time() > deadline:
        pytest.skip(_OUT_OF_TIME)


def pytest_collectreport(report):
    if report.failed:
        _outcomes[report.nodeid] = FAILED


def pytest_runtest_logreport(report):
    """A test reports its set-up, its parts and its end. A worker's crash is a failure too."""
    if report.failed or _outcomes.get(report.nodeid) == FAILED:
        _outcomes[report.nodeid] = FAILED
    elif report.skipped:
        _outcomes[report.nodeid] = NOT_RUN if _OUT_OF_TIME in str(report.longrepr) else SKIPPED
    elif report.when == "call":
        _outcomes[report.nodeid] = PASSED


def pytest_sessionfinish(session):
    path = session.config.getoption("outcomes")
    if path and not hasattr(session.config, "workerinput"):
        Path(path).write_text(json.dumps(_outcomes, indent=0))
