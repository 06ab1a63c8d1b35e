"""NumPy's functions, with Keras's argument names and dtypes."""

import math
from collections.abc import Sequence
from typing import Any

from keras.src.backend.common import standardize_dtype

import steppe.numpy as xp
from keras_steppe.src.conversion import (
    common_dtype,
    convert_to_tensor,
    name_of,
    promote,
    to_float,
)
from keras_steppe.src.missing import missing_ops
from keras_steppe.src.ops.wrappers import Op, on_float, on_pair, on_tensor
from steppe import Tensor

__getattr__ = missing_ops("ops")

# Element-wise functions.

abs = absolute = on_tensor(xp.abs)
negative = on_tensor(xp.negative)
sign = on_tensor(xp.sign)
trunc = on_tensor(xp.trunc)
round = on_tensor(xp.round)
isnan = on_tensor(xp.isnan)
isinf = on_tensor(xp.isinf)
isfinite = on_tensor(xp.isfinite)
nan_to_num = on_tensor(xp.nan_to_num)
logical_not = on_tensor(xp.logical_not)
bitwise_invert = bitwise_not = on_tensor(xp.invert)

floor = on_float(xp.floor)
ceil = on_float(xp.ceil)
reciprocal = on_float(xp.reciprocal)
sqrt = on_float(xp.sqrt)
exp = on_float(xp.exp)
exp2 = on_float(xp.exp2)
expm1 = on_float(xp.expm1)
log = on_float(xp.log)
log2 = on_float(xp.log2)
log10 = on_float(xp.log10)
log1p = on_float(xp.log1p)
sin = on_float(xp.sin)
cos = on_float(xp.cos)
tan = on_float(xp.tan)
arcsin = on_float(xp.arcsin)
arccos = on_float(xp.arccos)
arctan = on_float(xp.arctan)
sinh = on_float(xp.sinh)
cosh = on_float(xp.cosh)
tanh = on_float(xp.tanh)
arcsinh = on_float(xp.arcsinh)
arccosh = on_float(xp.arccosh)
arctanh = on_float(xp.arctanh)

add = on_pair(xp.add)
subtract = on_pair(xp.subtract)
multiply = on_pair(xp.multiply)
divide = true_divide = on_pair(xp.divide, at_least=float)
divide_no_nan = on_pair(xp.divide_no_nan, at_least=float)
floor_divide = on_pair(xp.floor_divide, at_least=int)
mod = on_pair(xp.remainder, at_least=int)
maximum = on_pair(xp.maximum)
minimum = on_pair(xp.minimum)
arctan2 = on_pair(xp.arctan2, at_least=float)
hypot = on_pair(xp.hypot, at_least=float)
logaddexp = on_pair(xp.logaddexp, at_least=float)
equal = on_pair(xp.equal)
not_equal = on_pair(xp.not_equal)
less = on_pair(xp.less)
less_equal = on_pair(xp.less_equal)
greater = on_pair(xp.greater)
greater_equal = on_pair(xp.greater_equal)
isclose = on_pair(xp.isclose)
logical_and = on_pair(xp.logical_and)
logical_or = on_pair(xp.logical_or)
logical_xor = on_pair(xp.logical_xor)
bitwise_and = on_pair(xp.bitwise_and)
bitwise_or = on_pair(xp.bitwise_or)
bitwise_xor = on_pair(xp.bitwise_xor)
left_shift = bitwise_left_shift = on_pair(xp.left_shift)
right_shift = bitwise_right_shift = on_pair(xp.right_shift)


def square(x: Any) -> Tensor:
    return xp.square(*promote(x, at_least=int))


def power(x1: Any, x2: Any) -> Tensor:
    base, exponent = promote(x1, x2)
    # A plain number lets the engine pick a cheaper op.
    return xp.power(base, x2 if type(x2) in (int, float) else exponent)


def clip(x: Any, x_min: Any, x_max: Any) -> Tensor:
    x, *bounds = promote(x, *(b for b in (x_min, x_max) if b is not None), at_least=int)
    return xp.clip(x, None if x_min is None else bounds[0], None if x_max is None else bounds[-1])


def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: pass both `x1` and `x2`, or neither.")
    return xp.where(convert_to_tensor(condition, "bool"), *promote(x1, x2))


# Making tensors.


def array(x: Any, dtype: Any = None) -> Tensor:
    return convert_to_tensor(x, dtype)


def copy(x: Any) -> Tensor:
    """Tensors never change, so this is a new handle to the same value, without its mask."""
    return convert_to_tensor(x)[...]


def zeros(shape: Any, dtype: Any = None) -> Tensor:
    return xp.zeros(shape, standardize_dtype(dtype))


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return xp.ones(shape, standardize_dtype(dtype))


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return xp.full(shape, convert_to_tensor(fill_value, standardize_dtype(dtype)))


def zeros_like(x: Any, dtype: Any = None) -> Tensor:
    return zeros(*_like(x, dtype))


def ones_like(x: Any, dtype: Any = None) -> Tensor:
    return ones(*_like(x, dtype))


def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    shape, dtype = _like(x, dtype)
    return full(shape, fill_value, dtype)


def _like(x: Any, dtype: Any) -> tuple[tuple[int, ...], Any]:
    x = convert_to_tensor(x)
    return x.shape, name_of(x.dtype) if dtype is None else dtype


empty = zeros


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    if dtype is None:
        dtype = common_dtype(promote(*(x for x in (start, stop, step) if x is not None)))
    return xp.arange(start, stop, step, standardize_dtype(dtype))


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    start, stop = promote(start, stop, at_least=float)
    samples = xp.linspace(start, stop, num, endpoint=endpoint)
    samples = convert_to_tensor(xp.moveaxis(samples, 0, axis), dtype)
    return (samples, (stop - start) / (num - bool(endpoint))) if retstep else samples


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:
    return xp.eye(N, M, k, standardize_dtype(dtype))


def identity(n: int, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:
    return xp.tri(N, M, k, standardize_dtype(dtype))


tril = on_tensor(xp.tril)
triu = on_tensor(xp.triu)
diag = on_tensor(xp.diag)
diagonal = on_tensor(xp.diagonal)

# Reductions.


def _reduction(op: Op, convert: Any = convert_to_tensor) -> Op:
    def call(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
        return op(convert(x), axis=axis, keepdims=bool(keepdims))

    return call


mean = _reduction(xp.mean, to_float)
var = _reduction(xp.var, to_float)
std = _reduction(xp.std, to_float)
all = _reduction(xp.all)
any = _reduction(xp.any)
amax = _reduction(xp.max)
amin = _reduction(xp.min)


def max(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
    largest = amax(x, axis, keepdims)
    return largest if initial is None else maximum(largest, initial)


def min(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Tensor:
    smallest = amin(x, axis, keepdims)
    return smallest if initial is None else minimum(smallest, initial)


def _total_dtype(x: Tensor) -> str:
    """Small integers and booleans are added and multiplied in 32 bits."""
    if x.dtype.kind in "biu" and x.dtype.itemsize < 4:
        return "uint32" if x.dtype.kind == "u" else "int32"
    return name_of(x.dtype)


def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = convert_to_tensor(x)
    return xp.sum(x, axis=axis, keepdims=bool(keepdims), dtype=_total_dtype(x))


def prod(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    x = convert_to_tensor(x, dtype)
    dtype = _total_dtype(x) if dtype is None else x.dtype
    return xp.prod(x, axis=axis, keepdims=bool(keepdims), dtype=dtype)


def cumsum(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    (x,) = promote(convert_to_tensor(x, dtype), at_least=int)
    return xp.cumsum(x, axis=axis, dtype=x.dtype)


def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return sum(diagonal(x, offset, axis1, axis2), axis=-1)


def count_nonzero(x: Any, axis: Any = None) -> Tensor:
    return xp.astype(xp.count_nonzero(convert_to_tensor(x), axis=axis), "int32")


def argmax(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return xp.astype(xp.argmax(convert_to_tensor(x), axis=axis, keepdims=keepdims), "int32")


def argmin(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return xp.astype(xp.argmin(convert_to_tensor(x), axis=axis, keepdims=keepdims), "int32")


def argsort(x: Any, axis: int | None = -1) -> Tensor:
    return xp.astype(xp.argsort(convert_to_tensor(x), axis=axis), "int32")


sort = on_tensor(xp.sort)

# Shapes and indexing.

reshape = on_tensor(xp.reshape)
broadcast_to = on_tensor(xp.broadcast_to)
ravel = on_tensor(xp.ravel)
squeeze = on_tensor(xp.squeeze)
expand_dims = on_tensor(xp.expand_dims)
transpose = on_tensor(xp.transpose)
swapaxes = on_tensor(xp.swapaxes)
moveaxis = on_tensor(xp.moveaxis)
flip = on_tensor(xp.flip)
roll = on_tensor(xp.roll)
tile = on_tensor(xp.tile)
repeat = on_tensor(xp.repeat)


def ndim(x: Any) -> int:
    return convert_to_tensor(x).ndim


def size(x: Any) -> int:
    return math.prod(convert_to_tensor(x).shape)


def concatenate(xs: Sequence[Any], axis: int | None = 0) -> Tensor:
    return xp.concatenate(promote(*xs), axis=axis)


def append(x1: Any, x2: Any, axis: int | None = None) -> Tensor:
    return concatenate([x1, x2], axis)


def stack(x: Sequence[Any], axis: int = 0) -> Tensor:
    return xp.stack(promote(*x), axis=axis)


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return xp.split(convert_to_tensor(x), indices_or_sections, axis)


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    x = convert_to_tensor(x)
    if constant_values is None:
        return xp.pad(x, pad_width, mode)
    if mode != "constant":
        raise ValueError(f"pad: `constant_values` needs the mode 'constant', not {mode!r}.")
    return xp.pad(x, pad_width, mode, constant_values=convert_to_tensor(constant_values, x.dtype))


def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    return xp.take(convert_to_tensor(x), convert_to_tensor(indices), axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    return xp.take_along_axis(convert_to_tensor(x), convert_to_tensor(indices), axis)


def nonzero(x: Any) -> tuple[Tensor, ...]:
    return tuple(xp.astype(positions, "int32") for positions in xp.nonzero(convert_to_tensor(x)))


# Products.

dot = on_pair(xp.dot)
outer = on_pair(xp.outer)
tensordot = on_pair(xp.tensordot)


def _factors(*operands: Any) -> list[Tensor]:
    """Keras's quantised layers count on int8 products coming out as int32."""
    factors = [convert_to_tensor(x) for x in operands]
    if {name_of(factor.dtype) for factor in factors} == {"int8"}:
        return [xp.astype(factor, "int32") for factor in factors]
    return promote(*factors)


def matmul(x1: Any, x2: Any) -> Tensor:
    return xp.matmul(*_factors(x1, x2))


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Tensor:
    """Ignores hints on the order of the products: the engine picks its own."""
    return xp.einsum(subscripts, *_factors(*operands))
