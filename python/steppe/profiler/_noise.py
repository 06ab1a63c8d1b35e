"""How far two runs of the same program may differ, judged from what each run saw."""

from collections import Counter

import numpy as np

from steppe.profiler._format import Document

# Even on a quiet machine, two processes get different memory and so different cache conflicts.
_LEAST = 0.05
# The noise that is assumed for a function with too few samples to judge. Both are estimates.
_UNKNOWN = 0.5
_STRETCHES = 5
# Disturbance only ever slows a step, so the quicker steps say most about the program.
_QUANTILE = 0.25


def usual_steps(function: Document) -> list[float]:
    """The sampled times of its runs, without the first one, and without odd batches."""
    pairs = list(zip(function["step_seconds"], function["step_rows"], strict=True))[1:]
    counts = Counter(rows for _, rows in pairs)
    usual = max(counts, key=lambda rows: counts[rows], default=0)
    return [seconds for seconds, rows in pairs if rows == usual]


def step_time(function: Document) -> float:
    steps = usual_steps(function)
    return (
        float(np.quantile(steps, _QUANTILE))
        if steps
        else function["seconds"] / max(function["runs"], 1)
    )


def step_noise(before: Document, after: Document, old: Document, new: Document) -> float:
    """The share by which `step_time` may differ between the functions `old` and `new`."""
    return _LEAST + _drift(old) + _drift(new) + machine_noise(before, after)


def machine_noise(before: Document, after: Document) -> float:
    """The share by which the machine itself was slower in one run than in the other."""
    waits = sum(1 / (1 - min(waiting_share(run), 0.9)) - 1 for run in (before, after))
    speeds = [run["machine"]["core_speeds"] for run in (before, after)]
    same_core = all(
        before["setting"].get(key) == after["setting"].get(key) for key in ("isa", "cpu", "threads")
    )
    if not same_core or not all(speeds):
        return float(waits)
    # The quicker steps are the ones compared, and they ran while the cores were fast. So the upper
    # quartile of the speeds counts, as well as their mean.
    levels = np.maximum([[np.mean(own), np.quantile(own, 1 - _QUANTILE)] for own in speeds], 1.0)
    return float(waits + np.max(levels.max(0) / levels.min(0)) - 1)


def waiting_share(run: Document) -> float:
    return float(run["machine"]["waited_seconds"] / run["seconds"])


def _drift(function: Document) -> float:
    """The spread of the step time between stretches of the run.

    Neighbouring steps are disturbed together, so the spread of single steps would understate it.
    """
    steps = usual_steps(function)
    if len(steps) < _STRETCHES:
        return _UNKNOWN
    levels = [np.quantile(stretch, _QUANTILE) for stretch in np.array_split(steps, _STRETCHES)]
    return float(np.std(np.log(np.maximum(levels, 1e-12)), ddof=1))
