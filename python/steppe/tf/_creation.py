"""Ops that make tensors, or describe them."""

import builtins
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tf import _conversion, dtypes
from steppe.tf._conversion import for_division, operands, tensor
from steppe.tf._op import op
from steppe.tf._shape import shape_of
from steppe.tf._tensor import TfTensor, subscript
from steppe.tf.dtypes import as_dtype, float32, float64, int32, int64

__all__ = (
    "bitcast broadcast_dynamic_shape broadcast_static_shape cast constant convert_to_tensor "
    "ensure_shape eye fill get_static_value identity identity_n linspace meshgrid one_hot ones "
    "ones_like range rank saturate_cast sequence_mask shape shape_n size stop_gradient zeros "
    "zeros_like"
).split()


convert_to_tensor = op(_conversion.convert_to_tensor)


@op
def constant(value: Any, dtype: Any = None, shape: Any = None) -> Tensor:
    x = _conversion.convert_to_tensor(value, dtype)
    if shape is None:
        return x
    return xp.broadcast_to(x.reshape(()), shape) if x.size == 1 else xp.reshape(x, shape)


@op
def cast(x: Any, dtype: Any) -> Tensor:
    dtype = as_dtype(dtype)
    given = x = tensor(x, float64 if dtype == float64 else None)
    if dtype == x.dtype:
        return given
    if dtype in (int32, int64) and as_dtype(x.dtype).is_floating:
        # As on x86, a NaN or a float out of range gives the least integer.
        fits = xp.abs(xp.astype(x, xp.result_type(x, float32))) < -float(dtype.min)
        return xp.where(fits, xp.astype(x, dtype), dtype.min)
    return xp.astype(x, dtype)


@op
def saturate_cast(value: Any, dtype: Any) -> Tensor:
    x, wanted = tensor(value), as_dtype(dtype)
    own = as_dtype(x.dtype)
    if own.is_floating and wanted.is_integer:  # The engine's cast saturates.
        return xp.astype(x, wanted)
    number = float if own.is_floating else int
    low, high = max(number(own.min), number(wanted.min)), min(number(own.max), number(wanted.max))
    return xp.astype(xp.clip(x, low, high), wanted)


@op
def bitcast(input: Any, type: Any) -> Tensor:
    """If the dtypes differ in size, the narrower one has an extra last axis for the parts."""
    x, wanted = tensor(input), as_dtype(type)
    if wanted.size == x.dtype.itemsize:
        return xp.view(x, wanted)
    return (
        xp.view(x[..., None], wanted)
        if wanted.size < x.dtype.itemsize
        else xp.view(x, wanted)[..., 0]
    )


@op
def identity_n(input: Any) -> list[Tensor]:
    return [identity(x) for x in input]


@op
def identity(input: Any) -> Tensor:
    """The same value, as a separate tensor that a tape can watch."""
    return xp.copy(tensor(input))


@op
def stop_gradient(input: Any) -> Tensor:
    return steppe.stop_gradient(tensor(input))


@op
def zeros(shape: Any, dtype: Any = float32) -> Tensor:
    return xp.zeros(shape, as_dtype(dtype))


@op
def ones(shape: Any, dtype: Any = float32) -> Tensor:
    return xp.ones(shape, as_dtype(dtype))


@op
def zeros_like(input: Any, dtype: Any = None) -> Tensor:
    return xp.zeros_like(tensor(input), None if dtype is None else as_dtype(dtype))


@op
def ones_like(input: Any, dtype: Any = None) -> Tensor:
    return xp.ones_like(tensor(input), None if dtype is None else as_dtype(dtype))


@op
def fill(dims: Any, value: Any) -> Tensor:
    return xp.broadcast_to(tensor(value), dims)


@op
def eye(
    num_rows: Any, num_columns: Any = None, batch_shape: Any = None, dtype: Any = float32
) -> Tensor:
    matrix = xp.eye(num_rows, num_columns, dtype=as_dtype(dtype))
    return matrix if batch_shape is None else xp.broadcast_to(matrix, (*batch_shape, *matrix.shape))


@op
def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Tensor:
    bounds = (0, start, delta) if limit is None else (start, limit, delta)
    given = [np.asarray(tensor(x, dtype)) for x in bounds]
    if dtype is None:  # The widest float, or if there is none, the widest integer.
        dtype = max((as_dtype(x.dtype) for x in given), key=lambda d: (d.is_floating, d.size))
    dtype = as_dtype(dtype)
    first, last, step = (x.astype(dtype)[()] for x in given)
    if step == 0 or (first > last if step > 0 else first < last):
        raise ValueError(f"range: steps of {step} do not lead from {first} to {last}")
    if not dtype.is_floating:
        return xp.arange(int(first), int(last), int(step), dtype)
    # The count is worked out in the dtype, whose rounding decides on the last element.
    return xp.add(first, xp.arange(math.ceil(abs((last - first) / step)), dtype=dtype) * step)


@op
def linspace(start: Any, stop: Any, num: Any, *, axis: int = 0) -> Tensor:
    start, stop = for_division(operands(start, stop))
    return xp.moveaxis(xp.linspace(start, stop, num, dtype=start.dtype), 0, axis)


@op
def meshgrid(*args: Any, indexing: str = "xy") -> list[Tensor]:
    return list(xp.meshgrid(*(tensor(x).ravel() for x in args), indexing=indexing))


@op
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
) -> Tensor:
    """An index outside the depth gives only `off_value`."""
    given = [x for x in (on_value, off_value) if x is not None]
    if dtype is None:
        dtype = operands(*given)[0].dtype if given else float32
    hot = xp.one_hot(tensor(indices), depth, -1 if axis is None else axis, as_dtype(dtype))
    if not given:
        return hot
    on, off = 1 if on_value is None else on_value, 0 if off_value is None else off_value
    return xp.where(hot != 0, cast(on, dtype), cast(off, dtype))


@op
def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool) -> Tensor:
    lengths = xp.astype(tensor(lengths), int64)
    steps = xp.arange(int(xp.max(xp.append(lengths, 0)) if maxlen is None else maxlen))
    return cast(steps < lengths[..., None], dtype)


class _ShapeTensor(TfTensor):
    """A shape as a tensor. Its elements are constants, so reading one runs no program."""

    def __getitem__(self, key: Any) -> Tensor:
        if type(key) is int:
            return TfTensor(np.asarray(self)[key])
        if type(key) is slice:
            return _ShapeTensor(np.asarray(self)[key])
        return subscript(self, key)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, builtins.range(len(self)))


@op
def shape(input: Any, out_type: Any = None) -> Tensor:
    """Shapes are static, so the result has a value even in a trace."""
    return _ShapeTensor(np.array(tensor(input).shape, as_dtype(out_type or int32)))


@op
def size(input: Any, out_type: Any = None) -> Tensor:
    return xp.asarray(tensor(input).size, as_dtype(out_type or int32))


@op
def rank(input: Any) -> Tensor:
    return tensor(tensor(input).ndim)


@op
def ensure_shape(x: Any, shape: Any) -> Tensor:
    result = tensor(x)
    shape_of(result.shape).assert_is_compatible_with(shape)
    return xp.copy(result)


@op
def shape_n(input: Any, out_type: Any = int32) -> list[Tensor]:
    return [shape(x, out_type) for x in input]


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> Any:
    return shape_of(xp.broadcast_shapes(tuple(shape_x), tuple(shape_y)))


@op
def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    lengths = xp.broadcast_shapes(*(tensor(x, int32).tolist() for x in (shape_x, shape_y)))
    return _ShapeTensor(np.array(lengths, int32))


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """None for a tensor of a trace that has no value yet."""
    if not _conversion.is_tensor(tensor):
        return tensor
    x = _conversion.tensor(tensor)
    return None if x.is_symbolic else np.array(x)[()]
