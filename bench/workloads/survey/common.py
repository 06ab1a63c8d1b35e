"""What the families share."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Drawn:
    title: str
    batch: int
    shape: tuple[int, ...]
    body: Callable[[Any], Any]
    # Of one row's forward pass, roughly.
    multiply_adds: float


def between(rng: random.Random, low: int, high: int) -> int:
    """Even on a logarithmic scale, and so seldom a round number."""
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))
