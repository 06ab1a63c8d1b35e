"""Compares the outcomes of Keras's tests on steppe with those on JAX, folder by folder."""

import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from outcomes import FAILED, NOT_RUN, PASSED, SKIPPED, folder_of

REQUIRED_PERCENT = 98

_LISTS = tomllib.loads(Path(__file__).with_name("exclusions.toml").read_text())
_COUNTS = (PASSED, FAILED, SKIPPED, "excluded", NOT_RUN)
_HEADINGS = (*_COUNTS, "missed", "JAX API", "share", "with API")
_LINE = "{:12}" + len(_HEADINGS) * "{:>9}" + "  {}"
_LEGEND = """
missed    pass on JAX, but not here
JAX API   the same, but they are tests of JAX's own API
share     of the tests that pass on JAX, less the excluded and the JAX API ones
with API  the same, with the JAX API ones counted as missed"""


def _is_in(group, test):
    return any(fnmatchcase(test, pattern) for pattern in group["tests"])


def is_excluded(test):
    return any(_is_in(group, test) for group in _LISTS["unsupported"].values())


def _share(passed, missed):
    return f"{passed / (passed + missed):.1%}" if passed + missed else "-"


def report(folders, here, on_jax):
    """Prints the table, and returns whether every folder has its share.

    A test that JAX was not given is taken to pass there.
    """
    only_there = sorted(
        test
        for test, outcome in on_jax.items()
        if outcome == PASSED and here.get(test) not in (PASSED, NOT_RUN) and not is_excluded(test)
    )
    missed = [test for test in only_there if not _is_in(_LISTS["jax_api"], test)]
    for test in missed:
        print(f"{here.get(test, 'missing'):8} {test}")
    print("\n" + _LINE.format("folder", *_HEADINGS, "").rstrip())
    enough = True
    for folder in folders:
        own = {test: outcome for test, outcome in here.items() if folder_of(test) == folder}
        counts = Counter(
            "excluded" if outcome in (FAILED, SKIPPED) and is_excluded(test) else outcome
            for test, outcome in own.items()
        )
        both = sum(
            outcome == PASSED and on_jax.get(test) not in (FAILED, SKIPPED)
            for test, outcome in own.items()
        )
        lost, with_api = (
            sum(folder_of(t) == folder for t in some) for some in (missed, only_there)
        )
        # A folder that the deadline cut short fails only if it can no longer reach its share.
        possible = both + counts[NOT_RUN]
        holds = possible > 0 and 100 * possible >= REQUIRED_PERCENT * (possible + lost)
        enough &= holds
        cells = [*(counts[name] for name in _COUNTS), lost, with_api - lost]
        cells += [_share(both, lost), _share(both, with_api), "" if holds else "TOO FEW"]
        print(_LINE.format(folder, *cells).rstrip())
    print(_LEGEND)
    return enough
