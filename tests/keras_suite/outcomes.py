"""A pytest plug-in that chooses a fixed share of the tests, seeds them, and notes outcomes."""

import json
import random
import zlib
from pathlib import Path

import numpy as np
import pytest

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
# Chosen but never finished, and not chosen.
NOT_RUN, LEFT_OUT = "not run", "left out"

# They compare times, which a busy machine upsets. So only the whole suite has them.
_TIMED = ("::test_speedup",)
_outcomes = {}


def _number_of(test):
    return zlib.crc32(test.encode())


def is_chosen(test, one_in):
    return one_in == 1 or (_number_of(test) % one_in == 0 and not test.endswith(_TIMED))


def _seed(number):
    random.seed(number)
    np.random.seed(number)  # noqa: NPY002


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="a JSON file to write, with an outcome for each test id")
    parser.addoption("--one-in", type=int, default=1, help="run one test in so many")


def pytest_collectstart(collector):
    _seed(_number_of(collector.nodeid))


def pytest_collection_modifyitems(config, items):
    one_in = config.getoption("one_in")
    plan = {i.nodeid: NOT_RUN if is_chosen(i.nodeid, one_in) else LEFT_OUT for i in items}
    items[:] = [item for item in items if plan[item.nodeid] == NOT_RUN]
    # Only the workers collect, and the first leaves its plan for the end of the run.
    if getattr(config, "workerinput", {}).get("workerid", "gw0") == "gw0":
        Path(config.getoption("outcomes")).write_text(json.dumps(plan))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Many of Keras's tests draw their data, and their layers' seeds, from these two."""
    _seed(_number_of(item.nodeid))


def pytest_collectreport(report):
    if not report.passed:
        _outcomes[report.nodeid] = report.outcome


def pytest_runtest_logreport(report):
    """A test reports its set-up, its parts and its end. A worker's crash is a failure too."""
    if report.failed or _outcomes.get(report.nodeid) == FAILED:
        _outcomes[report.nodeid] = FAILED
    elif report.skipped:
        _outcomes[report.nodeid] = SKIPPED
    elif report.when == "call":
        _outcomes[report.nodeid] = PASSED


def pytest_sessionfinish(session):
    path = Path(session.config.getoption("outcomes"))
    if path.exists() and not hasattr(session.config, "workerinput"):
        path.write_text(json.dumps(json.loads(path.read_text()) | _outcomes, indent=0))
