"""The graphs of a model, on its free variables' transformed values."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from pytensor.graph.basic import Variable

from steppe.pymc._rewriting import stabilised

Named = dict[str, Variable]

_CACHE: "weakref.WeakKeyDictionary[Any, tuple[list[Any], dict[Any, Named]]]" = (
    weakref.WeakKeyDictionary()
)


def terms(model: Any) -> Named:
    """What each variable and potential adds to the log density, with the Jacobians."""
    parts = model.basic_RVs + model.potentials
    return _cached(model, "terms", parts, lambda: model.logp(parts, sum=False))


def quantities(model: Any, names: Sequence[str]) -> Named:
    """The graphs of these free variables, transformed values or deterministics."""
    transformed = {value.name: value for value in model.value_vars}
    parts = [transformed[name] if name in transformed else model[name] for name in names]
    return _cached(model, "quantities", parts, lambda: model.replace_rvs_by_values(parts))


def pointwise(model: Any, variables: Sequence[Variable]) -> Named:
    """The log density of each element, without the Jacobians."""
    parts = list(variables)
    return _cached(model, "pointwise", parts, lambda: model.logp(parts, jacobian=False, sum=False))


def _cached(model: Any, kind: str, parts: list[Any], make: Callable[[], list[Variable]]) -> Named:
    """Rebuilds graphs only if the model's structure changes. Data is read at evaluation."""
    structure = [
        model.check_bounds,
        *model.named_vars.values(),
        *model.rvs_to_values.values(),
        *model.rvs_to_transforms.values(),
    ]
    before, graphs = _CACHE.get(model, ([], {}))
    if list(map(id, before)) != list(map(id, structure)):
        graphs = {}
        _CACHE[model] = structure, graphs
    names = tuple(part.name for part in parts)
    if (kind, names) not in graphs:
        outputs = [getattr(each, "values", each) for each in make()] if parts else []
        unchecked = [] if model.check_bounds else ["local_remove_check_parameter"]
        graphs[kind, names] = dict(zip(names, stabilised(outputs, unchecked), strict=True))
    return graphs[kind, names]
