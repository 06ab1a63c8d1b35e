"""Says in plain words when a run's draws should not be trusted."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from steppe.mcmc import _diagnostics
from steppe.mcmc._model import Segment
from steppe.typing import Array

_LARGEST_RHAT = 1.05
_LEAST_ESS_PER_CHAIN = 50
# With fewer draws, a run is taken for a trial, whose diagnostics would be mostly noise.
_FEWEST_DRAWS = 100
# Only the ends of a large array are checked, which costs little.
_ELEMENTS_AT_EACH_END = 128
# A long run is thinned to about this many values, within these bounds on each chain's draws.
_CHECKED_VALUES = 1 << 20
_CHECKED_DRAWS = (500, 20_000)
_HIGH_TARGET = 0.99


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior, or are fewer than were asked for."""


class _Excerpt:
    """What the checks need of a run. Its size does not grow with the number of draws."""

    def __init__(self, parts: Iterable[Segment], count: int) -> None:
        self.divergences = self.capped = 0
        self.shapes: dict[str, tuple[int, ...]] = {}
        start = 0
        for part in parts:
            named = _diagnostics.named_arrays(part.draws) if count >= _FEWEST_DRAWS else ()
            arrays = {name: array for name, array in named if array.size > 0}
            if start == 0:
                self._make_room(arrays, part.stats["lp"].shape[0], count)
            self.divergences += int(np.sum(part.stats.get("diverging", 0)))
            self.capped += int(np.sum(part.stats.get("reached_max_treedepth", 0)))
            chosen = slice(-start % self.stride, None, self.stride)
            rows = self.values[:, -(-start // self.stride) : -(-(start + len(part)) // self.stride)]
            rows[..., -1] = part.stats["lp"][:, chosen]
            column = 0
            for array in arrays.values():
                flat = array[:, chosen].reshape(*rows.shape[:2], array[0, 0].size)
                checked = _checked(flat.shape[2])
                rows[..., column : column + len(checked)] = flat[..., checked]
                column += len(checked)
            start += len(part)

    def name_of(self, column: int) -> str:
        for name, shape in self.shapes.items():
            checked = _checked(math.prod(shape))
            if column < len(checked):
                index = ",".join(map(str, np.unravel_index(checked[column], shape)))
                return f"{name}[{index}]" if shape else name
            column -= len(checked)
        return "lp"

    def _make_room(self, arrays: dict[str, Array], chains: int, count: int) -> None:
        self.shapes = {name: array.shape[2:] for name, array in arrays.items()}
        columns = 1 + sum(len(_checked(math.prod(shape))) for shape in self.shapes.values())
        most = np.clip(_CHECKED_VALUES // (chains * columns), *_CHECKED_DRAWS)
        self.stride = math.ceil(count / most)
        # Every stride-th draw of the checked elements, and then of the log density.
        self.values = np.empty((chains, math.ceil(count / self.stride), columns))


def concerns(parts: Iterable[Segment], count: int, options: dict[str, Any]) -> Iterator[str]:
    """The warnings for a run of `count` draws a chain, which is given in consecutive parts."""
    if count == 0:
        return
    excerpt, total = _Excerpt(parts, count), options["chains"] * count
    if excerpt.divergences:
        yield (
            f"{excerpt.divergences} of {total} draws diverged: the sampler met a region that it "
            f"cannot follow, so the results may be biased. {_advice(options)} "
            "`run.stats['diverging']` marks the draws."
        )
    if excerpt.capped > 0.01 * total:
        yield (
            f"{excerpt.capped} of {total} draws were cut short at the greatest tree depth, "
            f"{options['max_tree_depth']}. They are valid but slow to explore. Look for parameters "
            "that the model hardly constrains, or try metric='dense' or a higher max_tree_depth."
        )
    if excerpt.shapes:
        yield from _poor_mixing(excerpt, total)


def with_cause(messages: list[str], non_finite_gradient: str) -> list[str]:
    """Adds to each concern that the gradient of the named parameter, if any, was not finite."""
    if not non_finite_gradient:
        return messages
    cause = (
        f"A likely cause: the gradient for {non_finite_gradient} was NaN or infinite at points "
        "where the log density is finite, and counted as 0 there. Look first for an op that has no "
        "finite slope at those points."
    )
    return [f"{message} {cause}" for message in messages]


def _advice(options: dict[str, Any]) -> str:
    remedies = (
        "give bounded parameters a constraint, or write hierarchical effects in non-centred form."
    )
    if options["adapt_step"] == "fixed":
        return f"Lower step_size, {remedies}"
    if (options["target_accept"] or 0) < _HIGH_TARGET:
        return f"Set target_accept={_HIGH_TARGET}, {remedies}"
    return f"Smaller steps are unlikely to be enough: {remedies}"


def _poor_mixing(excerpt: _Excerpt, total: int) -> Iterator[str]:
    values = excerpt.values
    for chain in np.flatnonzero((values[:, 0] == values[:, -1]).all(axis=1)):
        if np.ptp(values[chain, :, -1]) == 0:
            yield f"Chain {chain} never moved. Use a smaller step_size, or a longer warmup."
            return
    rhat, ess = _diagnostics.quick_mixing(values)
    # A constant has NaN for these, and is no concern.
    high = int(np.nan_to_num(rhat[:-1], nan=0).argmax())
    low = int(np.nan_to_num(ess[:-1], nan=np.inf).argmin())
    if rhat[high] > _LARGEST_RHAT:
        yield (
            f"The chains have not mixed: they disagree about {excerpt.name_of(high)}, whose R-hat "
            f"is {rhat[high]:.2f} and should be under 1.01. Run them longer, and look at their "
            "traces for separate modes or a parameter that drifts. See `run.summary()`."
        )
    elif ess[low] < _LEAST_ESS_PER_CHAIN * len(values):
        yield (
            f"The chains mix slowly: for {excerpt.name_of(low)}, {total} draws are worth only "
            f"{ess[low]:.0f} independent ones. Take more draws. See `run.summary()`."
        )


def _checked(size: int) -> Array:
    if size <= 2 * _ELEMENTS_AT_EACH_END:
        return np.arange(size)
    return np.asarray(np.r_[:_ELEMENTS_AT_EACH_END, size - _ELEMENTS_AT_EACH_END : size])
