"""Making tensors."""

from typing import Any

from keras.src.backend.common import standardize_dtype
from keras.src.backend.config import floatx

import steppe.numpy as xp
from keras_steppe.src.conversion import common_dtype, convert_to_tensor, name_of, promote
from keras_steppe.src.ops.wrappers import Op
from steppe import Tensor


def array(x: Any, dtype: Any = None) -> Tensor:
    return convert_to_tensor(x, dtype)


def copy(x: Any) -> Tensor:
    """The same value without its mask, which a tape can watch apart from the original."""
    return xp.copy(convert_to_tensor(x))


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
empty_like = zeros_like


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    if dtype is None:
        dtype = common_dtype(promote(*(x for x in (start, stop, step) if x is not None)))
    return xp.arange(start, stop, step, standardize_dtype(dtype))


def _exact(dtype: Any) -> Any:
    return "float64" if dtype is None else standardize_dtype(dtype)


def _placed(samples: Tensor, start: Any, stop: Any, dtype: Any, axis: int) -> Tensor:
    """Moves the samples to `axis`, and casts them to `dtype` or else to the dtype of the bounds."""
    natural = promote(start, stop, at_least=float)[0].dtype
    return convert_to_tensor(xp.moveaxis(samples, 0, axis), natural if dtype is None else dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    samples = xp.linspace(start, stop, num, endpoint, _exact(dtype))
    samples = _placed(samples, start, stop, dtype, axis)
    if not retstep:
        return samples
    first, last = promote(start, stop, at_least=float)
    intervals = int(num) - bool(endpoint)
    return samples, (last - first) / (intervals if intervals > 0 else xp.nan)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    samples = xp.logspace(start, stop, num, endpoint, base, "float64")
    return _placed(samples, start, stop, dtype, axis)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    samples = xp.geomspace(start, stop, num, endpoint, _exact(dtype))
    return _placed(samples, start, stop, dtype, axis)


def _diagonal_numbers(rows: int, columns: int | None) -> Tensor:
    """The diagonal that each element lies on, to compare with a `k` that may be traced."""
    return xp.arange(rows if columns is None else columns) - xp.arange(rows)[:, None]


def eye(N: int, M: int | None = None, k: Any = 0, dtype: Any = None) -> Tensor:
    if isinstance(k, Tensor):
        return xp.astype(_diagonal_numbers(N, M) == k, standardize_dtype(dtype))
    return xp.eye(N, M, k, standardize_dtype(dtype))


def identity(n: int, dtype: Any = None) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: Any = 0, dtype: Any = None) -> Tensor:
    if isinstance(k, Tensor):
        return xp.astype(_diagonal_numbers(N, M) <= k, standardize_dtype(dtype))
    return xp.tri(N, M, k, standardize_dtype(dtype))


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    (x,) = promote(x, at_least=int)
    return xp.astype(xp.vander(x, N, increasing), x.dtype)


def _window(op: Op) -> Op:
    def call(x: Any) -> Tensor:
        return xp.astype(op(int(x)), floatx())

    return call


bartlett = _window(xp.bartlett)
blackman = _window(xp.blackman)
hamming = _window(xp.hamming)
hanning = _window(xp.hanning)


def kaiser(x: Any, beta: Any) -> Tensor:
    return xp.astype(xp.kaiser(int(x), beta), floatx())
