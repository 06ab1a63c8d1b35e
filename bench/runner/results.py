"""The file of results: a line of JSON for each row, which also says where, when and how it ran."""

import fcntl
import json
import math
import os
import platform
import subprocess
from pathlib import Path
from typing import Any

from bench.runner.peers import ROOT

# The manual's results: those of one machine, with each benchmark's default settings.
PUBLISHED = ROOT / "bench/results.jsonl"
# All others.
LOCAL = ROOT / "build/results.jsonl"
# A new record replaces only the one that equals it in all of these.
IDENTITY = ("machine", "benchmark", "isa", "settings", "row")

Record = dict[str, Any]


def machine() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    name = cpu.get("model name", platform.machine())
    family, model = cpu.get("cpu family", cpu.get("CPU implementer")), cpu.get("model")
    cores = len(os.sched_getaffinity(0))
    return f"{name} (family {family}, model {model or cpu.get('CPU part')}), {cores} cores"


def commit() -> str:
    """With "+" if the engine's sources have changed since. "unknown" outside a clone."""

    def git(words: str) -> str:
        done = subprocess.run(f"git {words}", shell=True, cwd=ROOT, capture_output=True, text=True)
        return done.stdout.strip()

    has_changes = bool(git("status --porcelain -- include src python"))
    return (git("rev-parse --short=7 HEAD") or "unknown") + "+" * has_changes


def rounded(value: Any) -> Any:
    """To four digits. JSON has no infinity, so that becomes None."""
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value


def load(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def destination(machine: str, settings: dict[str, Any]) -> tuple[Path, str]:
    """The file for a run's records, and the reason if that is not the published one."""
    if others := {record["machine"] for record in load(PUBLISHED)} - {machine}:
        return LOCAL, f"{PUBLISHED.name} in bench/ is of another machine: {others.pop()}"
    if settings:
        return LOCAL, f"the manual's figures need the default {', '.join(settings)}"
    return PUBLISHED, ""


def save(path: Path, record: Record) -> None:
    """Whenever this is interrupted, the file is whole. Several runs may save at once."""
    path.parent.mkdir(exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        records = {json.dumps([each[key] for key in IDENTITY]): each for each in load(path)}
        records[json.dumps([record[key] for key in IDENTITY])] = record
        ordered = sorted(records.values(), key=lambda each: each["benchmark"])
        replace(path, "".join(json.dumps(each) + "\n" for each in ordered))
    finally:
        os.close(folder)


def replace(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(text)
    draft.replace(path)
