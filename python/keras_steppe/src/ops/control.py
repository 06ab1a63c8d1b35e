"""Loops and branches. Their bodies are Keras code, and so have its dtype rules in operators."""

from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree
from keras.src.backend.common import KerasVariable
from keras.src.backend.common.stateless_scope import in_stateless_scope

import steppe
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.operators import keras_promotion
from keras_steppe.src.stateless import Bodies
from steppe import Tensor

Function = Callable[..., Any]


def tensors_of(nested: Any) -> Any:
    return tree.map_structure(lambda x: None if x is None else convert_to_tensor(x), nested)


def cond(pred: Any, true_fn: Function, false_fn: Function) -> Any:
    if not isinstance(pred, Tensor | KerasVariable):
        return true_fn() if pred else false_fn()
    pred = convert_to_tensor(pred, "bool")
    return _branch(lambda branches: steppe.cond(pred, *branches), [true_fn, false_fn])


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    """An index out of range takes the nearest branch."""
    index = convert_to_tensor(index)
    return _branch(lambda fns: steppe.switch(index, fns), branches, *tensors_of(operands))


def scan(
    f: Function,
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> Any:
    """`unroll` changes nothing. The errors have the phrases that other backends' have."""
    if not callable(f):
        raise TypeError(f"scan: `f` is {f!r}, but should be a callable.")
    if not isinstance(unroll, bool) and not (isinstance(unroll, int) and unroll > 0):
        raise ValueError(
            f"scan: `unroll` is {unroll!r}, but must be an positive integer or boolean."
        )
    if xs is None and length is None:
        raise ValueError("scan: there are no `xs` to scan over and there is no `length`.")
    bodies = Bodies()

    def body(state: Any, x: Any) -> Any:
        (carry, y), values = _call(bodies, f, (state[0], x), state[1])
        return (carry, values), y

    def loop() -> Any:
        state = (_carry_of(init), bodies.values())
        (carry, values), ys = steppe.scan(body, state, tensors_of(xs), length, reverse)
        return (carry, ys), values

    return bodies.record(loop)


def map(f: Function, xs: Any) -> Any:
    return scan(lambda carry, x: (carry, f(x)), None, xs)[1]


def vectorized_map(function: Function, elements: Any) -> Any:
    if in_stateless_scope():
        # Only a loop can carry the assignments that the scope keeps.
        return map(function, elements)
    with keras_promotion():
        return steppe.vectorized_map(lambda x: tensors_of(function(x)), tensors_of(elements))


def associative_scan(f: Function, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    with keras_promotion():
        return steppe.associative_scan(
            lambda a, b: tensors_of(f(a, b)), tensors_of(elems), reverse, axis
        )


def while_loop(
    cond: Function, body: Function, loop_vars: Any, maximum_iterations: Any = None
) -> Any:
    """A tuple or list of `loop_vars` is spread over the functions' arguments."""
    is_spread = isinstance(loop_vars, tuple | list)
    first = tuple(loop_vars) if is_spread else (loop_vars,)
    if isinstance(maximum_iterations, KerasVariable):
        maximum_iterations = maximum_iterations.value
    bodies = Bodies()

    def step(state: Any) -> Any:
        result, values = _call(bodies, body, *state)
        return result if is_spread and isinstance(result, tuple | list) else (result,), values

    def loop() -> Any:
        return steppe.while_loop(
            lambda state: _call(bodies, cond, *state)[0],
            step,
            (_carry_of(first), bodies.values()),
            maximum_iterations,
        )

    last = bodies.record(loop)
    return last if is_spread else last[0]


def fori_loop(lower: Any, upper: Any, body_fun: Function, init_val: Any) -> Any:
    bounds = [x if type(x) is int else convert_to_tensor(x) for x in (lower, upper)]
    bodies = Bodies()

    def step(i: Tensor, state: Any) -> Any:
        return _call(bodies, body_fun, (convert_to_tensor(i), state[0]), state[1])

    return bodies.record(
        lambda: steppe.fori_loop(bounds[0], bounds[1], step, (_carry_of(init_val), bodies.values()))
    )


def _carry_of(nested: Any) -> Any:
    """Converts a loop's first state. Python numbers stay, so that the body sets their dtypes."""
    return tree.map_structure(lambda x: x if type(x) in (int, float) else tensors_of(x), nested)


def _call(bodies: Bodies, fn: Function, arguments: Any, values: Sequence[Tensor] = ()) -> Any:
    with keras_promotion():
        return bodies.call(lambda: tensors_of(fn(*arguments)), values)


def _branch(choose: Function, branches: Sequence[Function], *operands: Any) -> Any:
    bodies = Bodies()

    def recorded(fn: Function) -> Function:
        return lambda: _call(bodies, fn, operands)

    return bodies.record(lambda: choose([recorded(fn) for fn in branches]))
