"""Says, for a profile, why a function is traced again."""

import inspect
from collections.abc import Callable
from typing import Any

from steppe import _tree

PAD = "Pad or bucket the inputs to a few shapes."


def reason(
    fn: Callable[..., Any], kind: Any, previous: Any, changed_numbers: list[int]
) -> tuple[str, str]:
    """A cause and a remedy. `kind` is this call's, and `previous` that of the last one traced."""
    if previous is None:
        return "it is decorated anew each time", "Apply `function` once, outside the loop."
    (structure, kinds, *_), (old_structure, old_kinds, *_) = kind, previous
    if structure != old_structure:
        return "the nesting of its arguments changes", "Pass lists and dicts of a fixed layout."
    names = _leaf_names(fn, structure, len(kinds))
    for name, old, new in zip(names, old_kinds, kinds, strict=True):
        if old != new:
            return _change_of_kind(name, old, new)
    if changed_numbers:
        return (
            f"argument `{names[changed_numbers[0]]}` changes",
            "A number that decides a shape or a branch needs a trace for each value. Give it "
            "few values, or use it only in arithmetic, `where` or `cond`.",
        )
    # The kinds may be equal because a new object has the id of a dead one, whose traces are gone.
    for name, new in reversed(list(zip(names, kinds, strict=True))):
        if isinstance(new, tuple) and new[0] == "object":
            return _change_of_kind(name, new, new)
    return "its traces are dropped and made again", "Raise `max_traces`."


def _change_of_kind(name: str, old: Any, new: Any) -> tuple[str, str]:
    is_tensor = isinstance(new[0], tuple)
    if is_tensor and old[0] != new[0]:
        return f"the shape of argument `{name}` changes", PAD
    if is_tensor or isinstance(new, str):
        return f"the type of argument `{name}` changes", "Convert it to one dtype before the call."
    if isinstance(new, tuple) and new[0] == "object":
        return f"argument `{name}` is a new object each time", "Reuse one object, or pass tensors."
    return f"argument `{name}` changes", "Pass what changes as a tensor or a plain number."


def _leaf_names(fn: Callable[..., Any], structure: _tree.Structure, count: int) -> list[str]:
    """The name of the argument that each leaf is part of."""
    args, kwargs = _tree.unflatten(structure, range(count))
    try:
        named = inspect.signature(fn).bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        named = {str(i): arg for i, arg in enumerate(args)} | kwargs
    owners = {leaf: name for name, nest in named.items() for leaf in _tree.flatten(nest)[0]}
    return [owners[position] for position in range(count)]
