"""Runs Keras's own tests on steppe. `make keras-suite` calls it, with their environment's Python.

The exit status is 1 unless the outcomes are those of expected.toml. The logs are in
build/keras-suite.
"""

import argparse
import json
import os
import subprocess
import sys

import verdict
from keras_pytest import HERE, OUTPUT

# A test that takes longer ends its worker, and fails.
TEST_SECONDS = 900
OUTCOMES, LOG = OUTPUT / "outcomes.json", OUTPUT / "pytest.log"


def run_tests(folders, one_in, workers):
    print(f"Running Keras's tests into {LOG}", flush=True)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    OUTCOMES.unlink(missing_ok=True)
    options = ["-q", "--tb=short", "--continue-on-collection-errors", "-p", "outcomes"]
    options += [f"--outcomes={OUTCOMES}", f"--one-in={one_in}"]
    options += [f"--numprocesses={workers}", "--maxschedchunk=20", "--max-worker-restart=5"]
    options += ["-o", f"faulthandler_timeout={TEST_SECONDS}"]
    options += ["-o", "faulthandler_exit_on_timeout=true"]
    # All workers must collect the same tests, some of which come from sets.
    settings = {"KERAS_BACKEND": "steppe", "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    # That is for the libraries beside steppe, whose own threads are to be tested too.
    settings["STEPPE_THREADS"] = os.environ.get("STEPPE_THREADS", "2")
    with LOG.open("w") as output:
        status = subprocess.call(
            [sys.executable, HERE / "keras_pytest.py", *folders, *options],
            env=os.environ | settings,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    # pytest gives 1 if a test failed.
    if status not in (0, 1) or not OUTCOMES.exists():
        sys.exit(f"{LOG.read_text()[-5000:]}\npytest stopped with status {status}: see {LOG}")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help=", ".join(verdict.FOLDERS))
    parser.add_argument(
        "--one-in", type=int, default=1, choices=verdict.PASSES, help="run one test in so many"
    )
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--again", action="store_true", help="only judge the last run's outcomes")
    arguments = parser.parse_args()
    if unknown := set(arguments.folders) - set(verdict.FOLDERS):
        parser.error(f"there is no folder {min(unknown)}")
    return arguments


def main():
    arguments = parse_arguments()
    folders = arguments.folders or verdict.FOLDERS
    if not arguments.again:
        run_tests(folders, arguments.one_in, arguments.workers)
    outcomes = json.loads(OUTCOMES.read_text())
    print(verdict.table(outcomes, folders))
    faults = list(verdict.faults(outcomes, folders, arguments.one_in))
    print(*faults, f"Failed: see {LOG}" if faults else "Passed.", sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
