"""TensorFlow's list of tensors, which a traced loop carries as one tensor."""

import copy
from collections.abc import Callable
from typing import Any, Self

import steppe.numpy as xp
from steppe import Tensor, TraceError, _engine, _tree
from steppe.tf._conversion import convert_to_tensor, is_tensor, tensor
from steppe.tf._indexing import scattered, take
from steppe.tf._op import op
from steppe.tf._shape import TensorShape
from steppe.tf.dtypes import as_dtype

Function = Callable[..., Any]


class _FirstWrite(Exception):
    """Ends the trace of a loop that began without the shape of an array's elements."""


class Grows(TraceError):
    """The size of a TensorArray would depend on a traced condition."""


class TensorArray:
    """TensorFlow's list of tensors.

    It is a Python list while its indices are known. From the first traced index on, it is one
    stacked tensor that is updated in place.
    """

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
        self.grows = dynamic_size
        self._is_uniform = infer_shape or element_shape is not None
        self._shape = TensorShape(element_shape)
        self._body = _engine.current_body()
        # Once this is set, it holds the elements, and `_items` gives only their number.
        self._stack: Tensor | None = None
        # The array outside a loop, which waits for this copy's first write to learn its shape.
        self._waiting: TensorArray | None = None
        # Whether `grown_for` has sized it for a loop, and the index at which this step must write.
        self._is_ahead = False
        self._due: Tensor | None = None

    def write(self, index: Any, value: Any) -> Self:
        # Such a write would take effect even if the branch or the loop did not run.
        if _engine.current_body() not in (0, self._body):
            raise TraceError("TensorArray: a traced branch or loop writes one from outside it")
        item = convert_to_tensor(value, self.dtype)
        if self._is_ahead and index is not self._due:
            self._check_size()
        self._due = None
        if self._waiting is not None:
            self._waiting._shape = TensorShape(item.shape)
            raise _FirstWrite
        self._shape = TensorShape(item.shape)
        if self._needs_stack(index) and not self.grows:
            position = tensor(index).reshape(1)
            self._stack = scattered(self._stacked(), position, item, None, "TensorArray")
            return self
        index = int(index)
        if self._stack is not None:
            self._items, self._stack = list(self._stack), None
        if self.grows:
            self._items += [None] * (index + 1 - len(self._items))
        self._items[self._checked(index)] = item
        return self

    @op
    def read(self, index: Any) -> Tensor:
        """An element that was never written reads as zeros."""
        if self._needs_stack(index):
            return take(self._stacked(), index, 0, 0, "TensorArray")
        item = self._items[self._checked(int(index))]
        return xp.zeros(self._shape or (), self.dtype) if item is None else item

    @op
    def size(self) -> Tensor:
        self._check_size()
        return tensor(len(self._items))

    @op
    def stack(self) -> Tensor:
        self._check_size()
        return self._stacked()

    def _stacked(self) -> Tensor:
        if self._waiting is not None:
            raise TraceError("TensorArray: a traced loop reads it first, so give its element_shape")
        if self._stack is not None:
            return self._stack
        if all(item is None for item in self._items):
            return xp.zeros((len(self._items), *(self._shape or ())), self.dtype)
        return xp.stack(map(self.read, range(len(self._items))))

    @op
    def concat(self) -> Tensor:
        self._check_size()
        return xp.concatenate(map(self.read, range(len(self._items))))

    def unstack(self, value: Any) -> Self:
        for index, item in enumerate(convert_to_tensor(value, self.dtype)):
            self.write(index, item)
        return self

    def identity(self) -> Self:
        return self

    def close(self, name: str | None = None) -> None:
        """Does nothing: the memory is freed with the object."""

    def mark_used(self) -> None:
        """Does nothing: there is no warning about unused arrays."""

    @op
    def gather(self, indices: Any) -> Tensor:
        return take(self.stack(), indices, 0, 0, "TensorArray")

    def scatter(self, indices: Any, value: Any) -> Self:
        for index, item in zip(tensor(indices), convert_to_tensor(value, self.dtype), strict=True):
            self.write(index, item)
        return self

    # The rest is for `_autograph` and `while_loop`.

    def carried_shape(self) -> tuple[int, ...] | None:
        """The shape of the stacked elements, or None if it is not known yet."""
        self._check_carry()
        return None if self._lacks_shape() else self._stacked().shape

    def carried(self) -> Tensor | None:
        return None if self.carried_shape() is None else self._stacked()

    def copy_here(self, stack: Tensor | None = None) -> Self:
        """A copy that the body being traced may write to. A given `stack` replaces the elements."""
        clone = copy.copy(self)
        clone._items, clone._body = list(self._items), _engine.current_body()
        if stack is not None:
            clone._stack, clone._shape = stack, TensorShape(stack.shape[1:])
        return clone

    def grown_for(self, indices: Tensor) -> Self:
        """A copy with the size that the array has after a loop writes once at each of `indices`."""
        clone = self.copy_here()
        if self._stack is not None:
            clone._items, clone._stack = list(self._stack), None
        clone._items += [None] * (int(indices.max()) + 1 - len(self._items))
        clone.grows, clone._is_ahead = False, True
        return clone

    def expect_write(self, index: Tensor) -> None:
        self._due = index

    @property
    def owes_write(self) -> bool:
        return self._due is not None

    def check_written(self) -> None:
        if self.owes_write or not self._is_ahead:
            raise TraceError("TensorArray: a traced loop does not grow it in every step")

    def growing_again(self) -> Self:
        self.grows, self._is_ahead = True, False
        return self

    def _check_size(self) -> None:
        if self._is_ahead:
            raise TraceError("TensorArray: a traced loop needs the size of one that grows")

    def _needs_stack(self, index: Any) -> bool:
        if self._stack is not None:
            return True
        return self._can_be_stack() and is_tensor(index) and tensor(index).is_symbolic

    def _can_be_stack(self) -> bool:
        return self._is_uniform and not self.grows

    def _checked(self, index: int) -> int:
        if not 0 <= index < len(self._items):
            raise IndexError(f"TensorArray: index {index} is outside its size, {len(self._items)}")
        return index

    def _lacks_shape(self) -> bool:
        return self._stack is None and (self._shape is None or None in self._shape)

    def _check_carry(self) -> None:
        if not self._can_be_stack():
            raise Grows(
                "TensorArray: a traced loop cannot carry one with a dynamic_size, "
                "or with infer_shape=False"
            )

    def _as_carry(self) -> Tensor:
        self._check_carry()
        if self._lacks_shape():
            return xp.zeros(len(self._items), self.dtype)
        return self.stack()

    def _holding(self, stack: Tensor, in_loop: bool) -> Self:
        clone = copy.copy(self)
        clone._stack, clone._body = stack, _engine.current_body()
        if in_loop and self._lacks_shape():
            clone._waiting = self
        return clone


def carrying_arrays(loop: Function, cond: Function, body: Function, state: Any, limit: Any) -> Any:
    """Runs `loop(cond, body, state, limit)`, carrying the state's TensorArrays as stacks.

    The body is traced once more for each array whose element shape only a write reveals.
    """
    first, structure = _tree.flatten(state)

    def stacks(nest: Any) -> Any:
        leaves, own = _tree.flatten(nest)
        return _tree.unflatten(
            own, [x._as_carry() if isinstance(x, TensorArray) else x for x in leaves]
        )

    def arrays(nest: Any, in_loop: bool = True) -> Any:
        pairs = zip(first, _tree.flatten(nest)[0], strict=True)
        return _tree.unflatten(
            structure,
            [a._holding(x, in_loop) if isinstance(a, TensorArray) else x for a, x in pairs],
        )

    while True:
        try:
            last = loop(
                lambda s: cond(arrays(s)), lambda s: stacks(body(arrays(s))), stacks(state), limit
            )
        except _FirstWrite:
            continue
        return arrays(last, in_loop=False)
