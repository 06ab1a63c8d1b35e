"""Sorts a call's arguments by what they mean to a trace."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from steppe import _engine, _tree
from steppe._engine import Tensor, xp

# Integers beyond this are not exact in float64, or their products overflow int64 too readily.
_LARGEST_RUN_TIME_INTEGER = 2**31


class Call:
    """One call's arguments, sorted into tensors, numbers and what a trace is specialised on."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.leaves, self.structure = _tree.flatten((args, kwargs))
        # These two hold positions among the leaves.
        self.tensors: list[int] = []
        self.numbers: dict[int, Hashable] = {}
        # The arguments that count by their identity.
        self.objects: list[Any] = []
        self.symbolic = False
        leaf_kinds = tuple(map(self._classify, range(len(self.leaves))))
        # The rule decides dtypes in the trace, and differs inside a Keras layer.
        self.kind = (self.structure, leaf_kinds, _engine.promotion_rule())

    def _classify(self, position: int) -> Hashable:
        leaf = self.leaves[position]
        kind: Any = type(leaf)
        if kind is float or (kind is int and abs(leaf) <= _LARGEST_RUN_TIME_INTEGER):
            # As text, NaN equals itself and -0.0 differs from 0.0.
            self.numbers[position] = leaf.hex() if kind is float else leaf
            return "float" if kind is float else "int"
        if kind is not Tensor and _is_tensor_argument(leaf):
            leaf = self.leaves[position] = xp.asarray(leaf)
        if isinstance(leaf, Tensor):
            self.tensors.append(position)
            self.symbolic |= leaf.is_symbolic
            return leaf.shape, leaf.dtype
        if _has_value_equality(leaf):
            return kind, leaf
        self.objects.append(leaf)
        return "object", id(leaf)

    def key(self, run_time: Iterable[int]) -> Hashable:
        return self.kind, tuple((self.numbers | dict.fromkeys(run_time)).values())


def _is_tensor_argument(leaf: Any) -> bool:
    if isinstance(leaf, type | str | bytes) or hasattr(leaf, "__steppe_variable__"):
        return False
    if isinstance(leaf, np.ndarray | np.generic):
        return True
    return hasattr(leaf, "__steppe_tensor__") or hasattr(leaf, "__array__")


def _has_value_equality(leaf: Any) -> bool:
    kind: Any = type(leaf)
    if kind.__eq__ is object.__eq__ or hasattr(leaf, "__steppe_variable__"):
        return False
    try:
        hash(leaf)
    except TypeError:
        return False
    return True
