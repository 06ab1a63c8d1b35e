"""Draws as the groups that `pm.sample` gives."""

from typing import Any

import numpy as np
import pymc
from pymc.backends import arviz as backend

from steppe import mcmc
from steppe.typing import Array

# PyMC 6 gives xarray's DataTree, and PyMC 5 ArviZ's InferenceData.
_IS_TREE = hasattr(backend, "DataTree")


def key_of(group: str, name: str) -> str:
    """The name under which the sampler stores a quantity, and which its warnings show."""
    return name if group == "posterior" else f"{group} of {name}"


def inference_data(
    model: Any,
    run: mcmc.Run,
    names: dict[str, list[str]],
    labels: dict[str, Any],
    attrs: dict[str, Any],
) -> Any:
    """`names` lists what each group of draws holds. `labels` may add `coords` and `dims`."""
    coords, dims = backend.coords_and_dims_for_inferencedata(model)
    coords |= labels.get("coords") or {}
    dims |= labels.get("dims") or {}

    def dataset(arrays: dict[str, Array], **options: Any) -> Any:
        options[("inference_library" if _IS_TREE else "library")] = pymc
        return backend.dict_to_dataset_drop_incompatible_coords(
            arrays, **{"coords": coords, "dims": dims} | options
        )

    def drawn(group: str, draws: dict[str, Array]) -> Any:
        arrays = {name: draws[key_of(group, name)] for name in names[group]}
        # The log density of a vector has one axis less.
        own = {name: dims[name][: x.ndim - 2] for name, x in arrays.items() if name in dims}
        return dataset(arrays, dims=own, attrs=attrs)

    groups = {group: drawn(group, run.draws) for group in names if names[group]}
    groups["sample_stats"] = dataset(run.stats, attrs=attrs)
    if run.warmup_stats is not None:
        groups["warmup_posterior"] = drawn("posterior", run.warmup_draws)
        groups["warmup_sample_stats"] = dataset(run.warmup_stats, attrs=attrs)
    undrawn: dict[str, Any] = {"sample_dims" if _IS_TREE else "default_dims": []}
    if observed := backend.find_observations(model):
        groups["observed_data"] = dataset(observed, **undrawn)
    if constants := backend.find_constants(model):
        data = dataset(constants, **undrawn)
        # ArviZ gives a scalar an axis.
        added = [f"{name}_dim_0" for name, value in constants.items() if np.ndim(value) == 0]
        groups["constant_data"] = data.squeeze([d for d in added if d in data.sizes], drop=True)
    return backend.DataTree.from_dict(groups) if _IS_TREE else backend.InferenceData(**groups)
