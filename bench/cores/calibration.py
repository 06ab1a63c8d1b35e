"""Fits the simulator's factors to this machine's timings."""

import json
from dataclasses import replace

import numpy as np

from bench.cores.cases import Plan
from bench.cores.simulator import FACTORS, FACTORS_FILE, UNFITTED, factors_of
from steppe._engine import plan_overrides

TOLERANCE = 0.15
# A factor of e, either way, costs the fit as much as an error of this share in one timing.
PULL_TO_ONE = 0.1


def fit(timings: list[tuple[Plan, float]]) -> None:
    """Least squares on the logarithms of real cycles, in which gross misses count for less."""
    machine = plan_overrides.machine()
    rows = [replace(p.simulated(machine), factors={}).by(lambda _, kind: kind) for p, _ in timings]
    kinds = sorted({kind for row in rows for kind in row} - UNFITTED)
    cycles = np.array([[row[kind] for kind in kinds] for row in rows])
    fixed = np.array([sum(row[kind] for kind in UNFITTED) for row in rows])
    real, logs = np.log([count for _, count in timings]), np.zeros(len(kinds))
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
