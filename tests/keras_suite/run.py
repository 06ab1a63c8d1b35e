"""Runs Keras's own tests on steppe, and the tests in tests/interop. `make keras-suite` calls it.

What does not pass is run on JAX too. The exit status is 1 if a folder has less than 98% of the
tests that pass on JAX, or if a test in tests/interop fails. The logs are in build/keras-suite.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from functools import partial

import verdict
from environment import prepared_python
from keras_pytest import HERE, OUTPUT, ROOT
from outcomes import NOT_RUN, PASSED, folder_of

FOLDERS = (
    "ops layers backend activations losses metrics optimizers trainers models saving callbacks "
    "random"
).split()
# A test that takes longer ends its worker, and fails.
TEST_SECONDS = 300
# Of a budget, this much is kept for the few tests that then run on JAX. They always finish.
JAX_SECONDS = 90


def outcomes_on(backend, python, folders, workers, deadline, leave_out=()):
    print(f"Running Keras's tests on {backend}", flush=True)
    results, log, unwanted = (OUTPUT / f"{backend}.{end}" for end in ("json", "log", "left-out"))
    results.unlink(missing_ok=True)
    unwanted.write_text(json.dumps(sorted(leave_out)))
    options = ["-q", "--tb=short", "--continue-on-collection-errors", "-p", "outcomes"]
    options += [f"--outcomes={results}", f"--leave-out={unwanted}", f"--deadline={deadline}"]
    options += [f"--numprocesses={workers}", "--maxschedchunk=20", "--max-worker-restart=50"]
    options += ["-o", f"faulthandler_timeout={TEST_SECONDS}"]
    options += ["-o", "faulthandler_exit_on_timeout=true"]
    # All workers must collect the same tests, some of which come from sets.
    settings = {"KERAS_BACKEND": backend, "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    with log.open("w") as output:
        status = subprocess.call(
            [python, HERE / "keras_pytest.py", *folders, *options],
            env=os.environ | settings,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    # pytest gives 1 if a test failed, and 5 if there was none.
    if status not in (0, 1, 5) or not results.exists():
        sys.exit(f"pytest stopped with status {status}: see {log}")
    return json.loads(results.read_text())


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "folders", nargs="*", metavar="FOLDER", help=f"from {[*FOLDERS, 'interop']}"
    )
    parser.add_argument("--minutes", type=float, help="a budget, which the set-up counts towards")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--all-on-jax", action="store_true", help="those that pass here too")
    parser.add_argument("--again", action="store_true", help="only judge the last run's outcomes")
    parser.add_argument("--here", action="store_true", help="use this Python's environment")
    arguments = parser.parse_args()
    if unknown := set(arguments.folders) - {*FOLDERS, "interop"}:
        parser.error(f"there is no folder {min(unknown)}")
    return arguments


def main():
    arguments = parse_arguments()
    if arguments.again:
        here, on_jax = (json.loads((OUTPUT / f"{b}.json").read_text()) for b in ("steppe", "jax"))
        folders = [folder for folder in FOLDERS if folder in map(folder_of, here)]
        return int(not verdict.report(folders, here, on_jax))
    began, budget = time.time(), 60 * (arguments.minutes or math.inf)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    python = sys.executable if arguments.here else prepared_python()
    chosen = arguments.folders or [*FOLDERS, "interop"]
    passed = True
    if "interop" in chosen:
        passed = subprocess.call([python, "-m", "pytest", "-q", "tests/interop"], cwd=ROOT) == 0
    if folders := [folder for folder in FOLDERS if folder in chosen]:
        run = partial(outcomes_on, python=python, folders=folders, workers=arguments.workers)
        here = run("steppe", deadline=began + budget - JAX_SECONDS)
        settled = (NOT_RUN,) if arguments.all_on_jax else (NOT_RUN, PASSED)
        leave_out = [
            test
            for test, outcome in here.items()
            if outcome in settled or (outcome != PASSED and verdict.is_excluded(test))
        ]
        on_jax = run("jax", deadline=math.inf, leave_out=leave_out)
        passed &= verdict.report(folders, here, on_jax)
    print("Passed." if passed else "Failed: see above.")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
