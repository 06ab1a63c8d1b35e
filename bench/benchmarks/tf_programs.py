"""Whole TensorFlow scripts, byte for byte, on TensorFlow and under `steppe run`."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.peers import ROOT
from bench.runner.timing import ratio
from bench.runner.workers import Failed

FOLDER = ROOT / "tests/interop/programs"
COMMANDS = {"tensorflow": [], "steppe": ["-m", "steppe", "run"]}
PROGRAMS = sorted(file.stem for file in FOLDER.glob("*.py"))


@dataclass
class Outcome:
    seconds: float
    peak_mb: float
    output: str
    errors: str


def execute(program: Path, engine: str, python: str = sys.executable, env=os.environ) -> Outcome:
    """In a process of its own, in an empty folder."""
    with tempfile.TemporaryDirectory() as top:
        folder, out, err = (Path(top, name) for name in ("work", "out", "err"))
        folder.mkdir()
        # The user's keras.json may name another backend.
        env = {name: x for name, x in env.items() if name != "KERAS_BACKEND"} | {"KERAS_HOME": top}
        command = [python, *COMMANDS[engine], program.resolve()]
        with out.open("w") as stdout, err.open("w") as stderr:
            began = time.perf_counter()
            child = subprocess.Popen(command, cwd=folder, env=env, stdout=stdout, stderr=stderr)
            _, child.returncode, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
        found = Outcome(seconds, usage.ru_maxrss / 1024, out.read_text(), err.read_text())
    if child.returncode:
        raise Failed(f"{program.name} failed on {engine}:\n{found.output}\n{found.errors}")
    return found


def measure(run: Run):
    for case in run.cases:
        program = Path(case) if case.endswith(".py") else FOLDER / f"{case}.py"
        rounds = [
            {name: execute(program, name, run.python, run.variables()) for name in run.engines}
            for _ in range(run.rounds)
        ]
        seconds = {name: [each[name].seconds for each in rounds] for name in run.engines}
        figures = {
            "s": {name: median(own) for name, own in seconds.items()},
            "MB": {name: outcome.peak_mb for name, outcome in rounds[0].items()},
        }
        if run.peers:
            lead = ratio(seconds["tensorflow"], seconds["steppe"])
            figures |= {"peer": "tensorflow", "lead": lead}
        yield case, figures


def report(rows: Rows) -> str:
    paired = [row["MB"] for row in rows.values() if "lead" in row]
    leads = {"Time": tables.leads(rows), "Memory": [x["tensorflow"] / x["steppe"] for x in paired]}
    lines = ([title, len(found), *tables.spread(found)] for title, found in leads.items())
    return tables.table(["Lead in", "Programs", "Geometric mean", "Least", "Most"], lines)


def headline(rows: Rows) -> tuple[str, str]:
    mean, least, _ = tables.spread(tables.leads(rows))
    subject = f"{len(rows)} short TensorFlow scripts under `steppe run`, start-up included"
    return subject, f"{mean} as the geometric mean, and {least} at the least"


BENCHMARK = Benchmark(
    measure,
    report,
    cases=PROGRAMS,
    other_cases=r".+\.py",
    peers=["tensorflow"],
    rounds=1,
    headline=headline,
)
