"""Where the chains start."""

from typing import Any

import numpy as np
from pymc.exceptions import SamplingError
from pymc.initial_point import make_initial_point_fn

from steppe._gradients import value_and_grad
from steppe.pymc import _density, _graphs
from steppe.pymc._density import Point


def initial_point(model: Any, initvals: Any, rng: np.random.Generator) -> Point:
    function = make_initial_point_fn(model=model, overrides=initvals, return_transformed=True)
    point = function(int(rng.integers(2**30)))
    return {name: np.asarray(value, "float64") for name, value in point.items()}


def is_valid(model: Any, point: Point) -> bool:
    value, gradient = value_and_grad(lambda at: _density.log_density(model, at))(point)
    return all(np.isfinite(np.asarray(each)).all() for each in (value, *gradient.values()))


def valid_near(
    model: Any, point: Point, reach: float, tries: int, rng: np.random.Generator
) -> Point:
    """`point` or a valid point near it. PyMC requires only the jittered start to be valid."""
    for distance in [0, *[reach] * tries]:
        near = {name: x + rng.uniform(-distance, distance, x.shape) for name, x in point.items()}
        if is_valid(model, near):
            return near
    terms = _density.values(model, _graphs.terms(model), point)
    totals = {name: float(np.sum(np.asarray(term))) for name, term in terms.items()}
    faults = [f"{total} for '{name}'" for name, total in totals.items() if not np.isfinite(total)]
    cause = f"the log density is {', '.join(faults)}" if faults else "the gradient is not finite"
    raise SamplingError(
        f"sample: at the initial point, {cause}. Give `initvals`, or see `model.debug()`."
    )
