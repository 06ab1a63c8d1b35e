"""Compares the outcomes of Keras's tests with those of expected.toml."""

import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from outcomes import FAILED, LEFT_OUT, NOT_RUN, PASSED, SKIPPED

_EXPECTED = tomllib.loads(Path(__file__).with_name("expected.toml").read_text())
_KNOWN_FAILURES = [test for group in _EXPECTED["fails"].values() for test in group["tests"]]
_COLUMNS = (PASSED, FAILED, SKIPPED, NOT_RUN, LEFT_OUT)

# For each share that can be run, how many tests of each folder must pass.
PASSES = {int(one_in): counts for one_in, counts in _EXPECTED["passes"]["one_in"].items()}
FOLDERS = list(PASSES[1])


def _counts(outcomes, folder):
    return Counter(outcome for test, outcome in outcomes.items() if test.startswith(f"{folder}/"))


def table(outcomes, folders):
    counts = {folder: _counts(outcomes, folder) for folder in folders}
    counts["all"] = sum(counts.values(), Counter())
    line = "{:12}" + len(_COLUMNS) * "{:>10}"
    rows = [line.format(name, *(own[kind] for kind in _COLUMNS)) for name, own in counts.items()]
    return "\n".join([line.format("folder", *_COLUMNS), *rows])


def faults(outcomes, folders, one_in):
    """A line for each way in which the run is not the expected one."""
    for test, outcome in sorted(outcomes.items()):
        is_known = any(fnmatchcase(test, pattern) for pattern in _KNOWN_FAILURES)
        if outcome == NOT_RUN or (outcome == FAILED and not is_known):
            yield f"{outcome}: {test}"
        elif outcome == PASSED and is_known:
            yield f"passed, but is listed as failing: {test}"
    # This finds a test that is newly skipped, or no longer collected.
    for folder in folders:
        passed, expected = _counts(outcomes, folder)[PASSED], PASSES[one_in][folder]
        if passed < expected:
            yield f"{passed} tests of {folder} passed, and {expected} should"
