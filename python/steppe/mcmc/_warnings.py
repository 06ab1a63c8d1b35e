"""Says in plain words when a run's draws should not be trusted."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steppe.mcmc import _diagnostics
from steppe.typing import Array

_LARGEST_RHAT = 1.05
_LEAST_ESS_PER_CHAIN = 50
# With fewer, a run is a trial and the diagnostics are mostly noise.
_FEWEST_DRAWS = 100
# Only the ends of a large array are checked, which costs little and reads little of a file.
_ELEMENTS_AT_EACH_END = 128


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior, or are fewer than were asked for."""


def concerns(draws: Any, stats: dict[str, Array], options: dict[str, Any]) -> Iterator[str]:
    chains, count = stats["lp"].shape
    if divergences := int(np.sum(stats.get("diverging", 0))):
        yield (
            f"{divergences} of {chains * count} draws diverged: the sampler met a region that it "
            "cannot follow, so the results may be biased. Raise target_accept to 0.95 or more, "
            "give bounded parameters a constraint, or write hierarchical effects in non-centred "
            "form. `run.stats['diverging']` marks the draws."
        )
    capped = int(np.sum(stats.get("reached_max_treedepth", 0)))
    if capped > 0.01 * chains * count:
        yield (
            f"{capped} of {chains * count} draws were cut short at the greatest tree depth, "
            f"{options['max_tree_depth']}. They are valid but slow to explore. Look for parameters "
            "that the model hardly constrains, or try metric='dense' or a higher max_tree_depth."
        )
    if count >= _FEWEST_DRAWS:
        yield from _poor_mixing(draws, stats["lp"])


def _poor_mixing(draws: Any, log_density: Array) -> Iterator[str]:
    chains, count = log_density.shape
    arrays = dict(_diagnostics.named_arrays(draws))
    for chain in np.flatnonzero(np.ptp(log_density, axis=1) == 0):
        if arrays and all((leaf[chain, 0] == leaf[chain, -1]).all() for leaf in arrays.values()):
            yield f"Chain {chain} never moved. Use a smaller step_size, or a longer warmup."
            return
    worst_rhat, worst_ess = (0.0, ""), (np.inf, "")
    for name, leaf in arrays.items():
        if leaf.size == 0:
            continue
        checked = np.arange(leaf[0, 0].size)
        checked = checked[np.minimum(checked, checked[::-1]) < _ELEMENTS_AT_EACH_END]
        rhat, ess = _diagnostics.quick_mixing(leaf.reshape(chains, count, -1)[..., checked])
        # A constant has NaN for these, and is no concern.
        high, low = np.nan_to_num(rhat, nan=0).argmax(), np.nan_to_num(ess, nan=np.inf).argmin()
        if rhat[high] > worst_rhat[0]:
            worst_rhat = rhat[high], _element(name, checked[high], leaf.shape[2:])
        if ess[low] < worst_ess[0]:
            worst_ess = ess[low], _element(name, checked[low], leaf.shape[2:])
    if worst_rhat[0] > _LARGEST_RHAT:
        yield (
            f"The chains have not mixed: they disagree about {worst_rhat[1]}, whose R-hat is "
            f"{worst_rhat[0]:.2f} and should be under 1.01. Run them longer, and look at their "
            "traces for separate modes or a parameter that drifts. See `run.summary()`."
        )
    elif worst_ess[0] < _LEAST_ESS_PER_CHAIN * chains:
        yield (
            f"The chains mix slowly: for {worst_ess[1]}, {chains * count} draws are worth only "
            f"{worst_ess[0]:.0f} independent ones. Take more draws. See `run.summary()`."
        )


def _element(name: str, position: Any, shape: tuple[int, ...]) -> str:
    return f"{name}[{','.join(map(str, np.unravel_index(position, shape)))}]" if shape else name
