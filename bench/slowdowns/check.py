"""Plants ten slowdowns in ordinary scripts, and checks that `profile` or `diff` names each first.

It also checks that the healthy scripts get no finding, and counts how often two runs of one show a
regression.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from steppe import config, profiler

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Case:
    script: str
    # The kind of the first finding or change, and words that it must hold.
    kind: str
    words: str
    argument: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    # The argument of the run to compare with.
    baseline: str = ""


CASES = {
    "generator": Case("fit.py", "input", "generator `batches`", "generator"),
    "callback": Case("fit.py", "callback", "Monitor.on_train_batch_end", "callback"),
    "retracing": Case("loop.py", "retracing", "argument `n` changes, at loop.py:", "retracing"),
    "untraced": Case("loop.py", "untraced", "untraced", "untraced"),
    "validation": Case("fit.py", "validation", "24,576 rows", "validation"),
    "layer": Case("fit.py", "layer", "sequential/encoder", "layer"),
    "thread": Case("fit.py", "threads", "thread", environment={"STEPPE_THREADS": "1"}),
    "isa": Case("fit.py", "instruction_set", "baseline", environment={"STEPPE_ISA": "baseline"}),
    "float32": Case("fit.py", "precision", "float32 instead of bfloat16", baseline="bfloat16"),
    "outputs": Case("loop.py", "kept_outputs", "keeps every step's outputs", "outputs"),
    "python": Case("loop.py", "python", "loop.py:", "python"),
}


def run(
    script: str, argument: str = "", environment: dict[str, str] | None = None
) -> profiler.Profile:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "run.json")
        command = [sys.executable, "-m", "steppe", "profile", HERE / script, argument, "-o", output]
        subprocess.run(
            command, env=os.environ | (environment or {}), check=True, capture_output=True
        )
        return profiler.load(output)


def check(name: str, healthy: dict[tuple[str, str], profiler.Profile]) -> bool:
    case = CASES[name]
    key = (case.script, case.baseline)
    before = healthy[key] = healthy.get(key) or run(*key)
    after = run(case.script, case.argument, case.environment)
    findings = [(each.kind, each.cause) for each in after.findings]
    changes = [(each.kind, each.text) for each in profiler.diff(before, after).changes]
    verdicts = []
    for command, named in (("profile", findings), ("diff", changes)):
        is_right = bool(named) and named[0][0] == case.kind and case.words in named[0][1]
        if named:
            verdicts.append(is_right)
        verdict = "ok" if is_right else "WRONG" if named else "silent"
        print(f"{name:10} {command:7} {verdict:6} {named[0][1] if named else ''}", flush=True)
    return bool(verdicts) and all(verdicts)


def check_healthy(script: str, pairs: int) -> bool:
    runs = [run(script) for _ in range(pairs + 1)]
    found = [finding.cause for each in runs for finding in each.findings]
    diffs = [profiler.diff(*pair) for pair in pairwise(runs)]
    regressions = [each for each in diffs if max(each.slowdown, each.memory_growth) > 0]
    print(f"{script}: {len(found)} findings in {len(runs)} runs")
    print(f"{script}: {len(regressions)} regressions in {pairs} pairs")
    for text in found + [each.changes[0].text for each in regressions]:
        print(f"  {text}")
    return not found and len(regressions) <= pairs / 20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all: {' '.join(CASES)}, and healthy")
    parser.add_argument("--pairs", type=int, default=20)
    options = parser.parse_args()
    names = options.cases or [*CASES, "healthy"]
    if unknown := set(names) - {*CASES, "healthy"}:
        parser.error(f"unknown cases: {sorted(unknown)}")
    if "float32" in names and config.isa() != "avx512bf16":
        print("This CPU has no native bfloat16, so float32 is a change here, but no slowdown.")
    healthy: dict[tuple[str, str], profiler.Profile] = {}
    passed = [check(name, healthy) for name in names if name != "healthy"]
    if "healthy" in names:
        passed += [check_healthy(script, options.pairs) for script in ("fit.py", "loop.py")]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
