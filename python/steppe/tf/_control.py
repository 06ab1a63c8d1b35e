"""Branches and loops. They run in Python where values are known, as TensorFlow's eager ones do."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import steppe
import steppe.numpy as xp
from steppe import Tensor, TraceError, _tree
from steppe.tf._conversion import convert_to_tensor, tensor, tensors_in
from steppe.tf._graph_runs import Run, control_flow, current_run, running
from steppe.tf._op import op
from steppe.tf._shape import TensorShape, TensorSpec, map_specs
from steppe.tf._tensor import adopt
from steppe.tf.dtypes import as_dtype

__all__ = "TensorArray cond map_fn scan vectorized_map while_loop".split()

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


def _call(run: Run | None, step: Any, fn: Function, *args: Any) -> Any:
    """Calls the user's function for a branch, or for a step of a loop."""
    with running(run, step):
        return tensors_in(fn(*adopt(args)))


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
    """A trace holds the loop unrolled for as long as its condition has a value."""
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

        state = 0, tensors_in(loop_vars)
        limit = None if maximum_iterations is None else int(maximum_iterations)
        while limit is None or state[0] < limit:
            if (wanted := goes_on(state)).is_symbolic:
                left = None if limit is None else limit - state[0]
                start = xp.asarray(state[0], "int32"), state[1]
                with _needing_values("while_loop"):
                    state = steppe.while_loop(goes_on, following, start, left)
                break
            if not wanted:
                break
            state = following(state)
    return _unless_cut(state[1], back_prop)


def _unless_cut(results: Any, back_prop: bool) -> Any:
    """TensorFlow's eager loops ignore `back_prop`."""
    return results if back_prop or current_run() is None else _each(steppe.stop_gradient, results)


@contextlib.contextmanager
def _needing_values(name: str) -> Iterator[None]:
    """Python can run what the engine refuses, such as results whose shapes vary."""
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
        stacked = _stacked(lambda a, x: (fn(a, x),) * 2, tensors_in(initializer), elems, reverse)
        return _unless_cut(stacked, back_prop)
    first, rest = (-1, slice(-1)) if reverse else (0, slice(1, None))
    start = _each(lambda x: x[first], elems)
    later = scan(fn, _each(lambda x: x[rest], elems), start, reverse=reverse)
    stacked = _each(
        lambda a, b: xp.concatenate([b, a[None]] if reverse else [a[None], b]), start, later
    )
    return _unless_cut(stacked, back_prop)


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
        return None, fn(x) if signature is None else map_specs(typed, signature, fn(x), "map_fn")

    stacked = _stacked(body, None, tensors_in(elems), reverse=False)
    return _unless_cut(stacked, back_prop)


def vectorized_map(
    fn: Function, elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """`fn` is traced even in eager code. An operand with one element serves them all."""
    elems = tensors_in(elems)
    count = xp.broadcast_shapes(*(x.shape[:1] for x in _tree.flatten(elems)[0]))
    elems = _each(lambda x: xp.broadcast_to(x, (*count, *x.shape[1:])), elems)
    return adopt(_stacked(lambda _, x: (None, fn(x)), None, elems, False, always_traces=True))


def _stacked(
    body: Function, carry: Any, elems: Any, reverse: bool, always_traces: bool = False
) -> Any:
    """The results of a Python loop in eager code or if the body needs values, else of a scan."""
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


class TensorArray:
    """A list of tensors. An index is read, so one that depends on a trace ends the trace."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        *,
        infer_shape: bool = True,
        element_shape: Any = None,
        name: str | None = None,
    ) -> None:
        self.dtype = as_dtype(dtype)
        self._items: list[Tensor | None] = [None] * int(0 if size is None else size)
        self._grows = dynamic_size
        self._shape = TensorShape(element_shape)

    def write(self, index: Any, value: Any) -> Self:
        index = int(index)
        if self._grows:
            self._items += [None] * (index + 1 - len(self._items))
        self._items[self._checked(index)] = item = convert_to_tensor(value, self.dtype)
        self._shape = item.shape
        return self

    @op
    def read(self, index: Any) -> Tensor:
        """Zeros, if nothing was written there."""
        item = self._items[self._checked(int(index))]
        return xp.zeros(self._shape or (), self.dtype) if item is None else item

    @op
    def size(self) -> Tensor:
        return tensor(len(self._items))

    @op
    def stack(self) -> Tensor:
        if not self._items:
            return xp.zeros((0, *(self._shape or ())), self.dtype)
        return xp.stack(map(self.read, range(len(self._items))))

    @op
    def concat(self) -> Tensor:
        return xp.concatenate(map(self.read, range(len(self._items))))

    def unstack(self, value: Any) -> Self:
        for index, item in enumerate(convert_to_tensor(value, self.dtype)):
            self.write(index, item)
        return self

    def _checked(self, index: int) -> int:
        if not 0 <= index < len(self._items):
            raise IndexError(f"TensorArray: index {index} is outside its size, {len(self._items)}")
        return index
