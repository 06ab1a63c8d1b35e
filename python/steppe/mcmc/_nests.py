"""The nests of a model: its parameters, their constraints, its data and what is kept."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from steppe import _engine, _tree
from steppe._engine import Tensor, xp


def with_arrays(nest: Any) -> Any:
    """The same nest, but a list of plain numbers, or of such lists, is one array."""
    if isinstance(nest, list) and _holds_numbers(nest):
        return _engine.as_numpy(nest)
    if isinstance(nest, dict):
        return {key: with_arrays(child) for key, child in nest.items()}
    if isinstance(nest, list | tuple):
        children = [with_arrays(child) for child in nest]
        if hasattr(nest, "_fields"):
            return type(nest)(*children)
        return children if isinstance(nest, list) else tuple(children)
    return nest


def traced_data(data: Any) -> Any:
    """Turns arrays and floats into inputs of the program, so new data needs no compilation."""
    return _tree.map_leaves(_as_input, with_arrays(data))


def constraints_by_leaf(nest: Any, constraints: Any, name: str = "") -> list[tuple[str, Any]]:
    """Each leaf's name and its constraint or None. One given for a branch covers its leaves."""
    if nest is None:
        return []
    is_one_rule = constraints is None or hasattr(constraints, "constrain") or callable(constraints)
    children = _children(nest)
    if children is None and is_one_rule:
        return [(name or "init", constraints)]
    given = dict.fromkeys(children or (), constraints) if is_one_rule else _children(constraints)
    if children is None or given is None:
        raise TypeError(
            f"sample: the constraint of '{name or 'init'}' must be one such as positive(), or a "
            f"function of the parameters that gives one, not {constraints!r}"
        )
    if unknown := [_joined(name, key) for key in given if key not in children]:
        known = _listed(_joined(name, key) for key in children)
        raise ValueError(f"sample: constraints names {_listed(unknown)}, but init has {known}")
    return [
        entry
        for key, child in children.items()
        for entry in constraints_by_leaf(child, given.get(key), _joined(name, key))
    ]


def leaves_of_starts(like: _tree.Structure, starts: Iterable[Any], chains: int) -> list[list[Any]]:
    """Each chain's start as a flat list, in the order of the leaves of `init`."""
    if isinstance(starts, dict) or not isinstance(starts, Iterable):
        raise TypeError("sample: starts must be a list with a nest like init for each chain")
    nests = list(starts)
    if len(nests) != chains:
        raise ValueError(f"sample: starts has {len(nests)} entries, but there are {chains} chains")
    return [
        _tree.flatten_like(like, with_arrays(nest), f"sample: starts[{chain}]")
        for chain, nest in enumerate(nests)
    ]


def chosen(parameters: Any, names: list[str]) -> dict[str, Any]:
    known = parameters if isinstance(parameters, dict) else {}
    if unknown := [name for name in names if name not in known]:
        has = _listed(known) if known else "no names"
        raise ValueError(f"sample: keep names {_listed(unknown)}, but init has {has}")
    return {name: known[name] for name in names}


def _holds_numbers(items: list[Any]) -> bool:
    return all(isinstance(item, int | float | np.generic) for item in items) or all(
        isinstance(item, list) and len(item) == len(items[0]) and _holds_numbers(item)
        for item in items
    )


def _as_input(leaf: Any) -> Any:
    if isinstance(leaf, float):
        # A scalar would be compiled in, as the numbers in the model's text are.
        return _engine.as_number(xp.reshape(np.array([leaf]), ()))
    if isinstance(leaf, Tensor | np.integer) or not hasattr(leaf, "__array__"):
        return leaf
    if hasattr(leaf, "columns"):  # A data frame, which is indexed by name.
        return leaf
    array = _engine.as_numpy(leaf)
    if array.dtype.kind not in "biuf":
        return leaf
    return xp.asarray(array) if array.ndim else xp.reshape(array[None], ())


def _children(nest: Any) -> dict[Any, Any] | None:
    if isinstance(nest, dict):
        return nest
    if isinstance(nest, list | tuple):
        return dict(zip(getattr(nest, "_fields", range(len(nest))), nest, strict=True))
    return None


def _joined(name: str, key: Any) -> str:
    return f"{name}.{key}" if name else str(key)


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(map(repr, names))
