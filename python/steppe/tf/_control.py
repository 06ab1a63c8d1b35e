"""Branches and loops. They run in Python where values are known, as TensorFlow's eager ones do."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, TraceError, _tree
from steppe.tf._autograph import callee
from steppe.tf._conversion import tensor, tensors_in
from steppe.tf._graph_runs import Run, control_flow, current_run, running
from steppe.tf._op import name_ops, op
from steppe.tf._shape import TensorSpec, map_specs
from steppe.tf._tensor import adopt
from steppe.tf._tensor_array import TensorArray as TensorArray
from steppe.tf._tensor_array import carrying_arrays

__all__ = (
    "TensorArray case cond foldl foldr map_fn scan switch_case vectorized_map while_loop".split()
)

Function = Callable[..., Any]


@op
def cond(pred: Any, true_fn: Function, false_fn: Function) -> Any:
    chosen = tensor(pred)
    if not chosen.is_symbolic:
        return true_fn() if chosen else false_fn()
    with control_flow() as run, _needing_values("cond"):
        return steppe.cond(
            chosen, lambda: _call(run, None, true_fn), lambda: _call(run, None, false_fn)
        )


@op
def case(
    pred_fn_pairs: Any,
    default: Function | None = None,
    exclusive: bool = False,
    strict: bool = False,
) -> Any:
    """Without a `default`, the last function serves as the default."""
    pairs = list(pred_fn_pairs)
    if exclusive:
        count = sum(xp.astype(tensor(pred), "int32") for pred, _ in pairs)
        steppe.assert_all(count <= 1, "case: more than one condition is true")
    chosen = pairs.pop()[1] if default is None else default
    for pred, fn in reversed(pairs):
        chosen = functools.partial(cond, pred, fn, chosen)
    return chosen()


@op
def switch_case(branch_index: Any, branch_fns: Any, default: Function | None = None) -> Any:
    """An index out of range takes the default, or else the last function."""
    items = branch_fns.items() if isinstance(branch_fns, dict) else enumerate(branch_fns)
    table = dict(item if callable(item[1]) else item[1] for item in items)
    return case([(tensor(branch_index) == i, table[i]) for i in range(len(table))], default)


def _call(run: Run | None, step: Any, fn: Function, *args: Any) -> Any:
    """Calls the user's function for a branch, or for a step of a loop."""
    with running(run, step):
        return tensors_in(callee(fn)(*adopt(args)))


@op
def while_loop(
    cond: Function,
    body: Function,
    loop_vars: Sequence[Any],
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
) -> Any:
    """In a trace this is one loop of the engine, unless the body needs tensors' values.

    A body that indexes a Python list does, for example. The loop is then unrolled for as long as
    its condition has a value.
    """
    with control_flow() as run:
        is_eager = run is None
        kind = list if isinstance(loop_vars, list) else tuple

        def goes_on(state: tuple[Any, Any]) -> Tensor:
            return tensor(_call(run, state[0], cond, *state[1]))

        def following(state: tuple[Any, Any]) -> tuple[Any, Any]:
            result = _call(run, state[0], body, *state[1])
            if not isinstance(result, list | tuple):
                result = kind([result])
            return state[0] + 1, result if is_eager else kind(result)

        def remaining(state: tuple[int, Any]) -> Any:
            left = None if limit is None else limit - state[0]
            with _needing_values("while_loop"):
                start = xp.asarray(state[0], "int32"), state[1]
                return carrying_arrays(steppe.while_loop, goes_on, following, start, left)

        state = 0, tensors_in(loop_vars)
        limit = None if maximum_iterations is None else int(maximum_iterations)
        while limit is None or state[0] < limit:
            if (wanted := goes_on(state)).is_symbolic:
                state = remaining(state)
                break
            if not wanted:
                break
            # The first step gives the variables the nesting and the dtypes that they keep.
            if state[0] == 1 and not is_eager:
                with contextlib.suppress(TraceError, IndexError):
                    state = remaining(state)
                    break
            state = following(state)
    return _unless_cut(state[1], back_prop)


def _unless_cut(results: Any, back_prop: bool) -> Any:
    """TensorFlow's eager loops ignore `back_prop`."""
    return results if back_prop or current_run() is None else _each(steppe.stop_gradient, results)


@contextlib.contextmanager
def _needing_values(name: str) -> Iterator[None]:
    """Makes the engine's refusals, as of varying shapes, into TraceErrors: Python can run those."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise TraceError(f"{name}: needs its condition's value, as {error}") from error


@op
def scan(
    fn: Function,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
) -> Any:
    """Stacks each accumulator that `fn(accumulator, element)` gives."""
    elems = tensors_in(elems)
    if initializer is not None:
        stacked = _stacked(
            lambda a, x: (callee(fn)(a, x),) * 2, tensors_in(initializer), elems, reverse
        )
        return _unless_cut(stacked, back_prop)
    first, rest = (-1, slice(-1)) if reverse else (0, slice(1, None))
    start = _each(lambda x: x[first], elems)
    later = scan(fn, _each(lambda x: x[rest], elems), start, reverse=reverse)
    stacked = _each(
        lambda a, b: xp.concatenate([b, a[None]] if reverse else [a[None], b]), start, later
    )
    return _unless_cut(stacked, back_prop)


def _folding(reverse: bool) -> Function:
    def fold(
        fn: Function,
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
    ) -> Any:
        stacked = scan(fn, elems, initializer, back_prop=back_prop, reverse=reverse)
        return _each(lambda x: x[0 if reverse else -1], stacked)

    return op(fold)


foldl, foldr = _folding(reverse=False), _folding(reverse=True)
name_ops(globals())


@op
def map_fn(
    fn: Function,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    *,
    fn_output_signature: Any = None,
) -> Any:
    signature = dtype if fn_output_signature is None else fn_output_signature

    def typed(spec: Any, result: Any) -> Tensor:
        return tensor(result, spec.dtype if isinstance(spec, TensorSpec) else spec)

    def body(_: None, x: Any) -> tuple[None, Any]:
        y = callee(fn)(x)
        return None, y if signature is None else map_specs(typed, signature, y, "map_fn")

    stacked = _stacked(body, None, tensors_in(elems), reverse=False)
    return _unless_cut(stacked, back_prop)


def vectorized_map(
    fn: Function, elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """`fn` is traced even in eager code. An operand whose first axis has length 1 is broadcast."""
    elems = tensors_in(elems)
    count = xp.broadcast_shapes(*(x.shape[:1] for x in _tree.flatten(elems)[0]))
    elems = _each(lambda x: xp.broadcast_to(x, (*count, *x.shape[1:])), elems)
    return adopt(
        _stacked(lambda _, x: (None, callee(fn)(x)), None, elems, False, always_traces=True)
    )


def _stacked(
    body: Function, carry: Any, elems: Any, reverse: bool, always_traces: bool = False
) -> Any:
    """Stacks the body's results: by a scan in a trace, else (or if that fails) by a Python loop."""
    lengths = {len(x) for x in _tree.flatten(elems)[0]}
    if len(lengths) != 1:
        raise ValueError(f"The elements of a loop must have one length, not {sorted(lengths)}.")
    (count,) = lengths
    with control_flow() as run:

        def step(carry: Any, numbered: tuple[Any, Any]) -> Any:
            return _call(run, numbered[0], body, carry, numbered[1])

        if run is not None or always_traces or count == 0:
            with contextlib.suppress(*[TraceError] if count else []):
                numbered = xp.arange(count, dtype="int32"), elems
                return steppe.scan(step, carry, numbered, reverse=reverse)[1]
        results: list[Any] = [None] * count
        for i in range(count)[:: -1 if reverse else 1]:
            carry, results[i] = step(carry, (i, _each(lambda x, i=i: x[i], elems)))
        return _each(lambda *parts: xp.stack(parts), *results)


def _each(fn: Function, *nests: Any) -> Any:
    structure = _tree.flatten(nests[0])[1]
    columns = [_tree.flatten_like(structure, nest, "each step's result") for nest in nests]
    return _tree.unflatten(structure, map(fn, *columns))
