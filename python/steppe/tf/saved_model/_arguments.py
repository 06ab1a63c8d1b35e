"""A saved signature as JSON's types, and matching a call's arguments against it."""

from collections.abc import Iterator
from typing import Any

from steppe import Tensor
from steppe.tf._conversion import convert_to_tensor, is_tensor, tensor
from steppe.tf._shape import TensorSpec


class Mismatch(Exception):
    pass


def outline(nest: Any) -> Any:
    if isinstance(nest, TensorSpec):
        return {"shape": nest.shape, "dtype": nest.dtype.name}
    if isinstance(nest, dict):
        return {"dict": {key: outline(x) for key, x in nest.items()}}
    if isinstance(nest, list | tuple):
        return {"list": [outline(x) for x in nest]}
    if not isinstance(nest, bool | int | float | str | None):
        raise TypeError(f"it takes a {type(nest).__name__}, which no file can hold")
    return {"value": nest}


def matched(kind: Any, given: Any) -> Iterator[Tensor]:
    """The tensors in the outline's order. Raises Mismatch."""
    match kind, given:
        case {"dict": parts}, dict() if parts.keys() == given.keys():
            for key, part in parts.items():
                yield from matched(part, given[key])
        case {"list": parts}, list() | tuple() if len(parts) == len(given):
            for pair in zip(parts, given, strict=True):
                yield from matched(*pair)
        case {"shape": shape, "dtype": dtype}, _:
            try:
                x = tensor(given) if is_tensor(given) else convert_to_tensor(given, dtype)
            except (TypeError, ValueError):
                raise Mismatch from None
            if not TensorSpec(shape, dtype).is_compatible_with(x):
                raise Mismatch
            yield x
        case {"value": value}, bool() | int() | float() | str() | None if value == given:
            pass
        case _:
            raise Mismatch


def shown(kind: Any) -> str:
    match kind:
        case {"dict": parts}:
            return f"({', '.join(f'{key}={shown(x)}' for key, x in parts.items())})"
        case {"list": parts}:
            return f"[{', '.join(map(shown, parts))}]"
        case {"shape": shape, "dtype": dtype}:
            return f"{dtype}{shape}"
    return repr(kind["value"])


def names(kind: Any) -> list[str]:
    """A name for each tensor: that of its argument or its key, numbered if it repeats."""

    def plain(kind: Any, name: str) -> list[str]:
        if "shape" in kind:
            return [name]
        parts = (
            kind["dict"].items() if "dict" in kind else [(name, x) for x in kind.get("list", ())]
        )
        return [found for key, part in parts for found in plain(part, key)]

    found = plain(kind, "")
    return [f"{x}_{n}" if (n := found[:i].count(x)) else x for i, x in enumerate(found)]
