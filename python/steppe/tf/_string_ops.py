"""Lets the ops that only move or compare elements take strings, by giving each string a number."""

from collections.abc import Callable
from typing import Any

import numpy as np

import steppe.numpy as xp
from steppe import Tensor, _tree
from steppe._strings import as_bytes, holds_strings
from steppe.tf._tensor import TfStrings, TfTensor
from steppe.tf.dtypes import DType

CONVERTING = frozenset("cast constant convert_to_tensor identity".split())
_MOVING = frozenset(
    "boolean_mask broadcast_to concat constant ensure_shape expand_dims fill gather gather_nd "
    "repeat reshape reverse roll shuffle slice split squeeze stack tile transpose unstack "
    "where".split()
)
_DESCRIBING = frozenset("equal not_equal rank shape size".split())
# These read no value, so they can be traced.
_OF_SHAPES = frozenset("expand_dims rank reshape shape size squeeze".split())
NAMES = CONVERTING | _MOVING | _DESCRIBING


def applied(fn: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Applies the op `fn` to strings. Returns NotImplemented for a conversion to numbers."""
    wanted = kwargs.get("dtype", args[1] if name in CONVERTING and args[1:] else None)
    if wanted is not None and wanted != "string":
        return NotImplemented
    if name in CONVERTING and kwargs.get("shape") is None and len(args) < 3:
        return TfStrings(args[0] if args else next(iter(kwargs.values())))
    if name in _OF_SHAPES and args:
        strings = TfStrings(args[0])
        result = fn(xp.zeros(strings.shape), *args[1:], **kwargs)
        return result if name in _DESCRIBING else strings.reshaped(np.reshape, result.shape)
    numbers: dict[bytes, int] = {}

    def numbered(x: Any) -> Any:
        if isinstance(x, DType) or not holds_strings(x):
            return None if x is wanted else x
        strings = as_bytes(x)
        found = [numbers.setdefault(item, len(numbers)) for item in strings.flat]
        return TfTensor(np.array(found, "int64").reshape(strings.shape))

    args, kwargs = _tree.map_leaves(numbered, (args, kwargs))
    results, structure = _tree.flatten(fn(*args, **kwargs))
    table = as_bytes(list(numbers))

    def restored(x: Tensor) -> Any:
        return TfStrings.holding(np.asarray(table[np.asarray(x)], object))

    return _tree.unflatten(structure, results if name in _DESCRIBING else map(restored, results))
