"""Compares what the programs in programs/ print on TensorFlow and under `steppe run`.

loss = 0.693 0.512    Deterministic: the numbers must agree within 0.2%.
accuracy ~ 0.91       They depend on random draws, which differ: within 25%.
"""

import math
import re

from bench.benchmarks.tf_programs import FOLDER, PROGRAMS
from bench.benchmarks.tf_programs import execute as run

__all__ = ["FOLDER", "PROGRAMS", "differences", "run"]

# Relative and absolute.
TOLERANCES = {"=": (2e-3, 1e-5), "~": (0.25, 0.02)}
LINE = re.compile(r"^([A-Za-z][\w /-]*) ([=~])((?: +(?:[-+\d.e]+|nan|-?inf))+) *$", re.MULTILINE)


def figures(outcome):
    """For each printed line: its name, "=" or "~", and its numbers."""
    lines = LINE.findall(outcome.output)
    return [(name, sign, [*map(float, numbers.split())]) for name, sign, numbers in lines]


def differences(on_tensorflow, on_steppe):
    theirs, ours = figures(on_tensorflow), figures(on_steppe)
    outlines = [[(name, sign, len(x)) for name, sign, x in each] for each in (theirs, ours)]
    if not theirs or outlines[0] != outlines[1]:
        return [f"TensorFlow prints the figures {outlines[0]}, and steppe {outlines[1]}"]
    found = []
    for (name, sign, expected), (_, _, actual) in zip(theirs, ours, strict=True):
        relative, absolute = TOLERANCES[sign]
        pairs = zip(expected, actual, strict=True)
        if not all(math.isclose(*pair, rel_tol=relative, abs_tol=absolute) for pair in pairs):
            found.append(f"{name}: {expected} on TensorFlow, but {actual} on steppe")
    return found
