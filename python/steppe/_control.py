"""Loops and branches that are compiled and differentiable."""

from collections.abc import Callable
from typing import Any

from steppe import _engine, _tree
from steppe._engine import Tensor, xp


class _RetypedCarry(Exception):
    """Abandons a scan's first recording, which showed the dtypes for the numbers in its carry."""


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    carry: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `body(carry, x) -> (carry, y)` over the first axis of `xs`, as in JAX.

    Gives the last carry and the stacked ys. All may be nested. A Python number in the carry takes
    the dtype that the body gives it, which takes another call of the body to find.
    """
    initial, carry_structure = _tree.flatten(carry)
    start = list(initial)
    sequences, x_structure = _tree.flatten(xs)
    y_structure: _tree.Structure = None

    def flat_body(now: list[Tensor], x: list[Tensor]) -> tuple[list[Any], list[Any]]:
        nonlocal y_structure
        now = [_weak_like(first, value) for first, value in zip(start, now, strict=True)]
        result = body(_tree.unflatten(carry_structure, now), _tree.unflatten(x_structure, x))
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("scan: the body must return (carry, y)")
        following = _tree.flatten_like(carry_structure, result[0], "scan: the body's carry")
        retyped = False
        for i, value in enumerate(following):
            dtype = xp.result_type(now[i], value)
            if _is_number(value):
                following[i] = xp.asarray(value, dtype)
            if _is_number(start[i]) and (dtype != now[i].dtype or not _is_number(value)):
                # A number stays one until it meets a tensor.
                typed = xp.asarray(initial[i], dtype)
                start[i] = _engine.as_number(typed) if _is_number(value) else typed
                retyped = True
        if retyped:
            raise _RetypedCarry
        ys, y_structure = _tree.flatten(result[1])
        return following, ys

    while True:
        try:
            last, stacked = _engine.scan(flat_body, start, sequences, length, reverse)
        except _RetypedCarry:
            continue
        return _tree.unflatten(carry_structure, last), _tree.unflatten(y_structure, stacked)


def cond(
    predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """Runs one branch on `operands`, chosen by a scalar.

    Both are called once, to record them, and must give the same nesting, shapes and dtypes.
    """
    structures: list[_tree.Structure] = []

    def flat(branch: Callable[..., Any]) -> list[Any]:
        result = branch(*operands)
        if structures:
            return _tree.flatten_like(structures[0], result, "cond: each branch's result")
        leaves, structure = _tree.flatten(result)
        structures.append(structure)
        return leaves

    chosen = xp.asarray(predicate, "bool")
    results = _engine.cond(chosen, lambda: flat(if_true), lambda: flat(if_false))
    return _tree.unflatten(structures[0], results)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, Tensor) and value.is_weak)


def _weak_like(model: Any, value: Tensor) -> Tensor:
    return _engine.as_number(value) if _is_number(model) else value
