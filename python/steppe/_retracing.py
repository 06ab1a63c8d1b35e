"""Says, for a profile, why a function is traced again."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

from steppe import _tree
from steppe._call import Call
from steppe._engine import profiler
from steppe._sources import at_users_line

PAD = "Pad or bucket the inputs to a few shapes."


def note_trace(name: str, fn: Callable[..., Any], call: Call, previous_key: Any) -> None:
    """`previous_key` is what `Call.key` gave for the function's last trace, if it had one."""
    if profiler.is_profiling():
        cause, remedy = _reason(fn, call, previous_key)
        profiler.note(profiler.Note.RETRACED, name, cause + at_users_line(), remedy)


def _reason(fn: Callable[..., Any], call: Call, previous_key: Any) -> tuple[str, str]:
    if previous_key is None:
        return "it is decorated anew each time", "Apply `function` once, outside the loop."
    (old_structure, old_kinds, _), old_numbers = previous_key
    structure, kinds, _ = call.kind
    if structure != old_structure:
        return "the nesting of its arguments changes", "Pass lists and dicts of a fixed layout."
    names = _leaf_names(fn, call)
    for position, (old, new) in enumerate(zip(old_kinds, kinds, strict=True)):
        if old != new:
            return _change_of_kind(names[position], position in call.tensors, old, new)
    for (position, new), old in zip(call.numbers.items(), old_numbers, strict=True):
        if old is not None and old != new:
            return (
                f"argument `{names[position]}` changes",
                "A number that decides a shape or a branch needs a trace for each value. Give it "
                "few values, or use it only in arithmetic, `where` or `cond`.",
            )
    # A new object may have the address of one that has died, and taken its traces with it.
    for position, kind in reversed(list(enumerate(kinds))):
        if isinstance(kind, tuple) and kind[0] == "object":
            return _change_of_kind(names[position], False, kind, kind)
    return "its traces are dropped and made again", "Raise `max_traces`."


def _change_of_kind(name: str, is_tensor: bool, old: Any, new: Hashable) -> tuple[str, str]:
    if is_tensor and isinstance(new, tuple) and old[0] != new[0]:
        return f"the shape of argument `{name}` changes", PAD
    if is_tensor or isinstance(new, str):
        return f"the type of argument `{name}` changes", "Convert it to one dtype before the call."
    if isinstance(new, tuple) and new[0] == "object":
        return f"argument `{name}` is a new object each time", "Reuse one object, or pass tensors."
    return f"argument `{name}` changes", "Pass what changes as a tensor or a plain number."


def _leaf_names(fn: Callable[..., Any], call: Call) -> list[str]:
    """The name of the argument that each leaf is part of."""
    args, kwargs = _tree.unflatten(call.structure, range(len(call.leaves)))
    try:
        named = inspect.signature(fn).bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        named = {str(i): arg for i, arg in enumerate(args)} | kwargs
    owners = {leaf: name for name, nest in named.items() for leaf in _tree.flatten(nest)[0]}
    return [owners[position] for position in range(len(call.leaves))]
