"""Loops and branches that are compiled and differentiable."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from steppe import _engine, _tree
from steppe._engine import Tensor, xp

Function = Callable[..., Any]


class _RetypedCarry(Exception):
    """Restarts a loop's recording, once the body has given a carried number another dtype."""


class _Carry:
    """Converts between a loop's nested carry and the engine's flat one.

    A Python number in the carry takes the dtype that the body gives it.
    """

    def __init__(self, op: str, nest: Any) -> None:
        self._op = op
        self._initial, self._structure = _tree.flatten(nest)
        self._start = list(self._initial)

    def record(self, loop: Callable[[list[Any]], list[Tensor]]) -> Any:
        """Records `loop` until the carry's dtypes stop changing, and returns the final carry."""
        while True:
            with contextlib.suppress(_RetypedCarry):
                return _tree.unflatten(self._structure, loop(self._start))

    def nested(self, now: list[Tensor]) -> Any:
        return _tree.unflatten(self._structure, map(_weak_like, self._start, now))

    def following(self, now: list[Tensor], nest: Any) -> list[Any]:
        """Flattens `nest`, which is the carry that the body returned for the carry `now`."""
        values = _tree.flatten_like(self._structure, nest, f"{self._op}: the body's carry")
        retyped = False
        for i, value in enumerate(values):
            dtype = xp.result_type(_weak_like(self._start[i], now[i]), value)
            if _is_number(value):
                values[i] = xp.asarray(value, dtype)
            if _is_number(self._start[i]) and (dtype != now[i].dtype or not _is_number(value)):
                # It stays weakly typed until it is combined with a tensor.
                typed = xp.asarray(self._initial[i], dtype)
                self._start[i] = _engine.as_number(typed) if _is_number(value) else typed
                retyped = True
        if retyped:
            raise _RetypedCarry
        return values


class _Results:
    """Flattens the results of several calls, which must all be nested as the first is."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._structures: list[_tree.Structure] = []

    def flat(self, result: Any) -> list[Any]:
        if self._structures:
            return _tree.flatten_like(self._structures[0], result, self._what)
        leaves, structure = _tree.flatten(result)
        self._structures.append(structure)
        return leaves

    def nested(self, leaves: list[Tensor]) -> Any:
        return _tree.unflatten(self._structures[0], leaves)


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    carry: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `body(carry, x) -> (carry, y)` over the first axis of `xs`, as in JAX.

    Returns the last carry and the stacked ys. The carry, `xs` and `y` may be nested. A Python
    number in the carry takes the dtype that the body gives it; finding that takes an extra call of
    `body`.
    """
    state = _Carry("scan", carry)
    sequences, x_structure = _tree.flatten(xs)
    ys = _Results("scan: y")
    stacked: list[Tensor] = []

    def flat_body(now: list[Tensor], x: list[Tensor]) -> tuple[list[Any], list[Any]]:
        result = body(state.nested(now), _tree.unflatten(x_structure, x))
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("scan: the body must return (carry, y)")
        return state.following(now, result[0]), ys.flat(result[1])

    def loop(start: list[Any]) -> list[Tensor]:
        last, stacked[:] = _engine.scan(flat_body, start, sequences, length, reverse)
        return last

    return state.record(loop), ys.nested(stacked)


def while_loop(
    condition: Function, body: Function, carry: Any, maximum_iterations: Any = None
) -> Any:
    """Repeats `carry = body(carry)` while `condition(carry)` is true, and returns the carry.

    The carry is as in `scan`. If the condition reads only counters that start from constants, the
    loop is compiled as a `scan`. Otherwise its gradient takes time and memory in proportion to the
    steps taken, with or without `maximum_iterations`.
    """
    if isinstance(maximum_iterations, Tensor) and maximum_iterations.is_symbolic:
        return while_loop(
            lambda both: xp.logical_and(both[1] < maximum_iterations, condition(both[0])),
            lambda both: (body(both[0]), both[1] + 1),
            (carry, xp.asarray(0)),
        )[0]
    state = _Carry("while_loop", carry)
    return state.record(
        lambda start: _engine.while_loop(
            lambda now: condition(state.nested(now)),
            lambda now: state.following(now, body(state.nested(now))),
            start,
            maximum_iterations,
        )
    )


def fori_loop(lower: Any, upper: Any, body: Function, carry: Any) -> Any:
    """Replaces the carry by `body(i, carry)` for each `i` in `range(lower, upper)`.

    `i` promotes as a Python number does. With a traced bound this is a `while_loop`.
    """
    state = _Carry("fori_loop", carry)

    def flat_body(i: Tensor, now: list[Tensor]) -> list[Any]:
        return state.following(now, body(_engine.as_number(i), state.nested(now)))

    return state.record(lambda start: _engine.fori_loop(lower, upper, flat_body, start))


def cond(
    predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """Returns `if_true(*operands)` or `if_false(*operands)`, as the scalar `predicate` decides.

    Both functions are called once, to record them, but only the chosen branch is computed. They
    must return the same nesting, shapes and dtypes.
    """
    results = _Results("cond: each branch's result")
    return results.nested(
        _engine.cond(
            xp.asarray(predicate, "bool"),
            lambda: results.flat(if_true(*operands)),
            lambda: results.flat(if_false(*operands)),
        )
    )


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    """As `cond`, for `branches[index]`. An index out of range takes the nearest branch."""
    results = _Results("switch: each branch's result")

    def flat(branch: Function) -> Function:
        return lambda: results.flat(branch(*operands))

    return results.nested(_engine.switch(index, map(flat, branches)))


def associative_scan(fn: Function, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """The running results of an associative `fn(earlier, later)` along an axis, as in JAX."""
    leaves, structure = _tree.flatten(elems)

    def flat(earlier: list[Tensor], later: list[Tensor]) -> list[Any]:
        result = fn(_tree.unflatten(structure, earlier), _tree.unflatten(structure, later))
        return _tree.flatten_like(structure, result, "associative_scan: the function's result")

    return _tree.unflatten(structure, _engine.associative_scan(flat, leaves, reverse, axis))


def vectorized_map(fn: Function, elements: Any) -> Any:
    """Maps `fn` over the first axis of the nested `elements`, and stacks the results.

    Each op of `fn` becomes one batched op. If `fn` assigns variables, it runs as a `scan` instead.
    """
    leaves, structure = _tree.flatten(elements)
    results = _Results("vectorized_map: the result")
    return results.nested(
        _engine.vectorized_map(lambda x: results.flat(fn(_tree.unflatten(structure, x))), leaves)
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) or (isinstance(value, Tensor) and value.is_weak)


def _weak_like(model: Any, value: Tensor) -> Tensor:
    return _engine.as_number(value) if _is_number(model) else value
