"""Starts the programs beside this file under the mpirun on the path, or the one in $MPIRUN."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
MPIRUN = shutil.which(os.environ.get("MPIRUN", "mpirun"))
# Open MPI refuses more ranks than cores, and root, unless it is told otherwise.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.endswith("_THREADS")} | {
    "KERAS_BACKEND": "steppe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def start(ranks, *command, folder=None, timeout=800, settings=None):
    """One rank is a plain process."""
    assert MPIRUN, "These checks need mpirun: install Open MPI, or the extra [mpi]."
    launcher = [MPIRUN, "-n", str(ranks)] if ranks > 1 else []
    return subprocess.run(
        [*launcher, *map(str, command)],
        cwd=folder,
        env=ENVIRONMENT | (settings or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def attempt(ranks, program, *arguments, **options):
    return start(ranks, sys.executable, PROGRAMS / program, *arguments, **options)


def run(ranks, program, *arguments, **options):
    done = attempt(ranks, program, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_rows_are_met_once_a_pass(ranks, folder, *arguments):
    run(ranks, "sources.py", *arguments, folder=folder)
    for rank in range(ranks):
        results = json.loads((folder / f"{rank}.json").read_text())
        assert results.pop("predict") == list(range(60))
        for name, result in results.items():
            if name.startswith("refused"):
                assert "auto_shard_dataset=False" in result, name
            else:
                assert result == [2], name
