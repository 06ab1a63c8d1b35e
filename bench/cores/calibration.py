"""Holds the simulator against this machine's timings, and fits its factors to them."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from cores.cases import Plan
from cores.simulator import FACTORS, FACTORS_FILE, UNFITTED, factors_of
from steppe._engine import plan_overrides

TOLERANCE = 0.15
# A factor of e, either way, costs the fit as much as an error of this share in one timing.
PULL_TO_ONE = 0.1


@dataclass
class Timing:
    plan: Plan
    cycles: float

    def append_to(self, path: Path) -> None:
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)


def read_timings(path: Path) -> list[Timing]:
    """Of several timings of one step, the least counts."""
    records = sorted(map(json.loads, path.read_text().splitlines()), key=lambda r: -r["cycles"])
    least = {(r["plan"]["name"], r["plan"]["threads"]): r for r in records}
    return [Timing(Plan(**r["plan"]), r["cycles"]) for _, r in sorted(least.items())]


def fit(timings: list[Timing]) -> None:
    """Least squares on the logarithms of the times, in which gross misses count for less."""
    machine = plan_overrides.machine()
    rows = [
        replace(t.plan.simulated(machine), factors={}).by(lambda _, kind: kind) for t in timings
    ]
    kinds = sorted({kind for row in rows for kind in row} - UNFITTED)
    cycles = np.array([[row[kind] for kind in kinds] for row in rows])
    fixed = np.array([sum(row[kind] for kind in UNFITTED) for row in rows])
    real, logs = np.log([t.cycles for t in timings]), np.zeros(len(kinds))
    for _ in range(200):
        terms = cycles * np.exp(logs)
        totals = terms.sum(1) + fixed
        errors, slopes = np.log(totals) - real, terms / totals[:, None]
        weighted = slopes.T / (1 + (errors / TOLERANCE) ** 2)
        curvature = weighted @ slopes + PULL_TO_ONE**2 * np.eye(len(kinds))
        logs -= np.linalg.solve(curvature, weighted @ errors + PULL_TO_ONE**2 * logs) / 4
    factors_of(machine).clear()
    factors_of(machine).update(zip(kinds, np.exp(logs).round(2).tolist(), strict=True))
    FACTORS_FILE.write_text(json.dumps(FACTORS, indent=2) + "\n")


def check(timings: list[Timing]) -> bool:
    """Prints the errors. True if the median one is within the tolerance on each thread count."""
    machine, is_close = plan_overrides.machine(), True
    for threads in sorted({t.plan.threads for t in timings}):
        errors = {
            t.plan.name: t.plan.simulated(machine).total() / t.cycles - 1
            for t in timings
            if t.plan.threads == threads
        }
        sizes = np.abs(list(errors.values()))
        worst = sorted(errors.items(), key=lambda item: -abs(item[1]))[:6]
        print(
            f"{threads} threads: {(sizes <= TOLERANCE).sum()} of {len(sizes)} within"
            f" {TOLERANCE:.0%}; median error {np.median(sizes):.1%}, mean {sizes.mean():.1%};",
            "worst",
            ", ".join(f"{name} {error:+.0%}" for name, error in worst),
        )
        is_close &= np.median(sizes) <= TOLERANCE
    return is_close
