"""Branches and loops. They run in Python where values are known, as TensorFlow's eager ones do."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import steppe
import steppe.numpy as xp
from steppe import Tensor, TraceError, _tree
from steppe.tf._conversion import convert_to_tensor, op, tensor, tensors_in
from steppe.tf._shape import TensorShape
from steppe.tf.dtypes import as_dtype

__all__ = "TensorArray cond map_fn scan vectorized_map while_loop".split()

Function = Callable[..., Any]


@op
def cond(pred: Any, true_fn: Function, false_fn: Function) -> Any:
    chosen = tensor(pred)
    if chosen.is_symbolic:
        with _needing_values("cond"):
            return steppe.cond(
                chosen, lambda: tensors_in(true_fn()), lambda: tensors_in(false_fn())
            )
    return true_fn() if chosen else false_fn()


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
    kind = list if isinstance(loop_vars, list) else tuple

    def step(*values: Any) -> Any:
        result = tensors_in(body(*values))
        return kind(result if isinstance(result, list | tuple) else [result])

    values = tensors_in(loop_vars)
    limit = None if maximum_iterations is None else int(maximum_iterations)
    while limit is None or limit > 0:
        goes_on = tensor(cond(*values))
        if goes_on.is_symbolic:
            with _needing_values("while_loop"):
                return steppe.while_loop(lambda v: cond(*v), lambda v: step(*v), values, limit)
        if not goes_on:
            break
        values, limit = step(*values), None if limit is None else limit - 1
    return values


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
        return _stacked(lambda a, x: (fn(a, x),) * 2, tensors_in(initializer), elems, reverse)
    first, rest = (-1, slice(-1)) if reverse else (0, slice(1, None))
    start = _each(lambda x: x[first], elems)
    later = scan(fn, _each(lambda x: x[rest], elems), start, reverse=reverse)
    return _each(
        lambda a, b: xp.concatenate([b, a[None]] if reverse else [a[None], b]), start, later
    )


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
    return _stacked(lambda _, x: (None, fn(x)), None, tensors_in(elems), reverse=False)


def vectorized_map(
    fn: Function, elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    return map_fn(fn, elems)


def _stacked(body: Function, carry: Any, elems: Any, reverse: bool) -> Any:
    """The results of a scan, or of a Python loop if the body needs values."""

    def step(carry: Any, x: Any) -> Any:
        return tensors_in(body(carry, x))

    try:
        return steppe.scan(step, carry, elems, reverse=reverse)[1]
    except TraceError:
        results: list[Any] = [None] * len(_tree.flatten(elems)[0][0])
    for i in range(len(results))[:: -1 if reverse else 1]:
        carry, results[i] = step(carry, _each(lambda x, i=i: x[i], elems))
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

    def read(self, index: Any) -> Tensor:
        """Zeros, if nothing was written there."""
        item = self._items[self._checked(int(index))]
        return xp.zeros(self._shape or (), self.dtype) if item is None else item

    def size(self) -> Tensor:
        return tensor(len(self._items))

    def stack(self) -> Tensor:
        if not self._items:
            return xp.zeros((0, *(self._shape or ())), self.dtype)
        return xp.stack(map(self.read, range(len(self._items))))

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
