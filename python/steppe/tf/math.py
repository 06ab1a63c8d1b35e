"""Element-wise ops and reductions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import Tensor, _logits, nn
from steppe.tf import _arithmetic, _induction
from steppe.tf._conversion import for_division, operands, tensor
from steppe.tf._graph_runs import current_run
from steppe.tf._indexing import scattered
from steppe.tf._missing import module_getattr
from steppe.tf._op import binary as _binary
from steppe.tf._op import name_ops, op
from steppe.tf._op import unary as _unary
from steppe.tf._segments import *
from steppe.tf._spectrum import Spectrum
from steppe.tf.dtypes import as_dtype, int32, int64

# The names that are also at the top level of `tf`.
__all__ = (
    "abs acos acosh add add_n argmax argmin asin asinh atan atan2 atanh cos cosh cumsum divide "
    "equal exp floor greater greater_equal less less_equal logical_and logical_not logical_or "
    "maximum minimum multiply negative not_equal pow reduce_all reduce_any reduce_logsumexp "
    "reduce_max reduce_mean reduce_min reduce_prod reduce_sum round scalar_mul sigmoid sign "
    "sin sinh sqrt square subtract tan tanh truediv"
).split()
__getattr__ = module_getattr(__name__)

_Op = Callable[..., Tensor]


def _parts(x: Any) -> tuple[Tensor, Tensor]:
    return x.parts if type(x) is Spectrum else (tensor(x), xp.zeros_like(tensor(x)))


def _reduction(fn: _Op, keeps_dtype: bool = True) -> _Op:
    def reduce(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
        x = tensor(input_tensor)
        result = fn(x, axis, keepdims=bool(keepdims))
        return xp.astype(result, x.dtype) if keeps_dtype else result

    return op(reduce)


def _without_gradient(fn: _Op) -> _Op:
    return _unary(lambda x: steppe.stop_gradient(fn(x)))


def _extremum(prefers_first: _Op, on_arrays: Callable[..., Any]) -> _Op:
    def choose(x: Any, y: Any) -> Tensor:
        """At a tie, the first operand has the whole gradient."""
        a, b = operands(x, y)
        result = xp.where(prefers_first(a, b) | xp.isnan(a), a, b)
        if _induction.is_tracked(x) or _induction.is_tracked(y):
            _induction.follow(result, on_arrays, x, y)
        return result

    return op(choose)


def _of_numbers(fn: _Op, name: str) -> _Op:
    def reduce(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
        if as_dtype(x.dtype).is_bool:
            raise TypeError(f"{name}: takes numbers, not booleans: convert them with `tf.cast`")
        return fn(x, axis, keepdims=keepdims)

    return reduce


def _mean(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    """The mean of integers is exact, and is rounded towards zero."""
    if as_dtype(x.dtype).is_floating:
        return xp.mean(x, axis, keepdims=keepdims)
    total = xp.sum(x, axis, keepdims=keepdims)
    return xp.multiply(xp.sign(total), xp.abs(total) // max(x.size // max(total.size, 1), 1))


def _bound(dtype: Any, highest: bool) -> Any:
    dtype = as_dtype(dtype)
    if dtype.is_floating:
        return xp.inf if highest else -xp.inf
    return highest if dtype.is_bool else dtype.max if highest else dtype.min


def _with_neutral(fn: _Op, highest: bool) -> _Op:
    """The extremum of no elements is the other end of the dtype's range."""

    def reduce(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
        if x.size:
            return fn(x, axis, keepdims=keepdims)
        return xp.full(xp.sum(x, axis, keepdims=keepdims).shape, _bound(x.dtype, highest), x.dtype)

    return reduce


def _position(fn: _Op, of_highest: bool) -> _Op:
    """The default axis is 0, and a NaN is passed over."""

    def find(input: Any, axis: Any = None, output_type: Any = int64) -> Tensor:
        x = tensor(input)
        if as_dtype(x.dtype).is_floating:
            x = xp.where(xp.isnan(x), _bound(x.dtype, not of_highest), x)
        return xp.astype(fn(x, 0 if axis is None else axis), as_dtype(output_type))

    return op(find)


abs = op(lambda x: x.magnitude() if type(x) is Spectrum else xp.abs(tensor(x)))
real = op(lambda input: _parts(input)[0])
imag = op(lambda input: _parts(input)[1])
angle = op(lambda input: xp.arctan2(*_parts(input)[::-1]))
acos = _unary(xp.arccos)
acosh = _unary(xp.arccosh)
asin = _unary(xp.arcsin)
asinh = _unary(xp.arcsinh)
atan = _unary(xp.arctan)
atanh = _unary(xp.arctanh)
bessel_i0 = _unary(xp.i0)
bessel_i0e = _unary(xp.i0e)
bessel_i1 = _unary(xp.i1)
bessel_i1e = _unary(xp.i1e)
ceil = _without_gradient(xp.ceil)
cos = _unary(xp.cos)
cosh = _unary(xp.cosh)
digamma = _unary(xp.digamma)
erf = _unary(xp.erf)
erfc = _unary(xp.erfc)
erfinv = _unary(xp.erfinv)
exp = _unary(xp.exp)
expm1 = _unary(xp.expm1)
floor = _without_gradient(xp.floor)
invert_permutation = _unary(lambda x: xp.astype(xp.argsort(x), x.dtype))
is_finite = _unary(xp.isfinite)
is_inf = _unary(xp.isinf)
is_nan = _unary(xp.isnan)
lbeta = _unary(lambda x: xp.sum(xp.lgamma(x), -1) - xp.lgamma(xp.sum(x, -1)))
lgamma = _unary(xp.lgamma)
log = _unary(xp.log)
log1p = _unary(xp.log1p)
log_sigmoid = _unary(nn.log_sigmoid)
logical_not = _unary(xp.logical_not)
ndtri = _unary(xp.ndtri)
negative = _unary(xp.negative)
reciprocal = _unary(xp.reciprocal)
reciprocal_no_nan = _unary(lambda x: xp.divide_no_nan(xp.ones_like(x), x))
rint = _without_gradient(xp.round)
round = _without_gradient(xp.round)
rsqrt = _unary(xp.rsqrt)
sign = _unary(xp.sign)
sin = _unary(xp.sin)
sinh = _unary(xp.sinh)
sqrt = _unary(xp.sqrt)
square = _unary(xp.square)
tan = _unary(xp.tan)
tanh = _unary(xp.tanh)

add = _binary(xp.add)
divide = truediv = _binary(lambda x, y: xp.divide(*for_division([x, y])))
divide_no_nan = _binary(lambda x, y: xp.divide_no_nan(*for_division([x, y])))
equal = _binary(xp.equal)
floordiv = _binary(_arithmetic.floordiv)
floormod = mod = _binary(_arithmetic.mod)
greater = _binary(xp.greater)
greater_equal = _binary(xp.greater_equal)
less = _binary(xp.less)
less_equal = _binary(xp.less_equal)
logical_and = _binary(xp.logical_and)
logical_or = _binary(xp.logical_or)
logical_xor = _binary(xp.logical_xor)
maximum = _extremum(xp.greater_equal, np.maximum)
minimum = _extremum(xp.less_equal, np.minimum)
multiply = _binary(xp.multiply)
multiply_no_nan = _binary(lambda x, y: xp.where((y == 0) & ~xp.isfinite(x), 0, x) * y)
not_equal = _binary(xp.not_equal)
squared_difference = _binary(lambda x, y: xp.square(x - y))
subtract = _binary(xp.subtract)
xdivy = _binary(lambda x, y: x / xp.where(x == 0, 1, y))
xlog1py = _binary(lambda x, y: x * xp.log1p(xp.where(x == 0, 0, y)))
xlogy = _binary(lambda x, y: x * xp.log(xp.where(x == 0, 1, y)))

reduce_all = _reduction(xp.all, keeps_dtype=False)
reduce_any = _reduction(xp.any, keeps_dtype=False)
reduce_euclidean_norm = _reduction(lambda x, *args, **kw: xp.sqrt(xp.sum(x * x, *args, **kw)))
reduce_logsumexp = _reduction(_with_neutral(xp.logsumexp, highest=False), keeps_dtype=False)
reduce_max = _reduction(_with_neutral(xp.max, highest=False))
reduce_mean = _reduction(_of_numbers(_mean, "reduce_mean"))
reduce_min = _reduction(_with_neutral(xp.min, highest=True))
reduce_prod = _reduction(xp.prod)
reduce_std = _reduction(xp.std, keeps_dtype=False)
reduce_sum = _reduction(_of_numbers(xp.sum, "reduce_sum"))
reduce_variance = _reduction(xp.var, keeps_dtype=False)

argmax = _position(xp.argmax, of_highest=True)
argmin = _position(xp.argmin, of_highest=False)


@op
def pow(x: Any, y: Any) -> Tensor:
    base, exponent = operands(x, y)
    is_number = type(y) in (int, float) and as_dtype(base.dtype).is_floating
    return _arithmetic.power(base, y if is_number else exponent)


@op
def scalar_mul(scalar: Any, x: Any) -> Tensor:
    return xp.multiply(*operands(x, scalar))


@op
def polyval(coeffs: Sequence[Any], x: Any) -> Tensor:
    x, *terms = operands(x, *coeffs)
    return functools.reduce(lambda total, c: total * x + c, terms) if terms else xp.zeros_like(x)


@op
def nextafter(x1: Any, x2: Any) -> Tensor:
    return xp.nextafter(*operands(x1, x2))


@op
def igamma(a: Any, x: Any) -> Tensor:
    return xp.gammainc(*operands(a, x))


@op
def polygamma(a: Any, x: Any) -> Tensor:
    return xp.polygamma(int(a), tensor(x))


@op
def zero_fraction(value: Any) -> Tensor:
    return xp.mean(xp.astype(tensor(value) == 0, "float32"))


@op
def softsign(features: Any) -> Tensor:
    return nn.softsign(tensor(features))


@op
def cumulative_logsumexp(
    x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    x = xp.moveaxis(tensor(x), axis, 0)[:: -1 if reverse else 1]
    totals = steppe.associative_scan(xp.logaddexp, x)
    if exclusive:
        totals = xp.concatenate([xp.full_like(x[:1], as_dtype(x.dtype).min), totals[:-1]])
    return xp.moveaxis(totals[:: -1 if reverse else 1], 0, axis)


@op
def atan2(y: Any, x: Any) -> Tensor:
    return xp.arctan2(*operands(y, x))


def _shows_logits() -> bool:
    """Keras's cross-entropies find the logits behind TensorFlow's ops only in a graph."""
    return current_run() is not None


@op
def sigmoid(x: Any) -> Tensor:
    return (_logits.sigmoid if _shows_logits() else nn.sigmoid)(tensor(x))


@op
def softplus(features: Any) -> Tensor:
    return nn.softplus(tensor(features))


@op
def softmax(logits: Any, axis: int | None = None) -> Tensor:
    x, along = tensor(logits), -1 if axis is None else axis
    return _logits.softmax(x, along) if _shows_logits() else nn.softmax(x, along)


@op
def log_softmax(logits: Any, axis: int | None = None) -> Tensor:
    return nn.log_softmax(tensor(logits), -1 if axis is None else axis)


@op
def add_n(inputs: Sequence[Any]) -> Tensor:
    terms = operands(*inputs)
    if len({term.shape for term in terms}) != 1:
        raise ValueError(f"add_n: needs tensors of one shape, not {[x.shape for x in terms]}")
    return functools.reduce(xp.add, terms)


@op
def count_nonzero(
    input: Any, axis: Any = None, keepdims: bool | None = None, dtype: Any = int64
) -> Tensor:
    return xp.astype(xp.count_nonzero(tensor(input), axis, bool(keepdims)), as_dtype(dtype))


def _running(fn: _Op, neutral: int) -> _Op:
    def run(x: Any, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
        x = xp.moveaxis(tensor(x), axis, 0)[:: -1 if reverse else 1]
        if exclusive:
            x = xp.concatenate([xp.full_like(x[:1], neutral), x[:-1]])
        return xp.moveaxis(fn(x, 0, x.dtype)[:: -1 if reverse else 1], 0, axis)

    return op(run)


cumsum = _running(xp.cumsum, 0)
cumprod = _running(xp.cumprod, 1)


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@op
def top_k(input: Any, k: Any = 1, sorted: bool = True, index_type: Any = int32) -> TopK:
    values, indices = xp.top_k(tensor(input), k)
    return TopK(values, xp.astype(indices, as_dtype(index_type)))


@op
def in_top_k(targets: Any, predictions: Any, k: Any) -> Tensor:
    scores = tensor(predictions)
    ids = tensor(targets)
    inside = (ids >= 0) & (ids < scores.shape[-1])
    own = xp.take_along_axis(scores, xp.where(inside, ids, 0)[:, None], -1)
    is_sound = inside & xp.all(xp.isfinite(scores), -1)
    return xp.logical_and(is_sound, xp.sum(scores > own, -1) < k)


@op
def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12) -> Tensor:
    x = tensor(x)
    return xp.multiply(x, xp.rsqrt(maximum(xp.sum(x * x, axis, keepdims=True), epsilon)))


@op
def confusion_matrix(
    labels: Any, predictions: Any, num_classes: Any = None, weights: Any = None, dtype: Any = int32
) -> Tensor:
    cells = xp.stack([xp.astype(tensor(x), int64).ravel() for x in (labels, predictions)], -1)
    size = int(cells.max() + 1 if num_classes is None else num_classes)
    counts = xp.astype(tensor(1 if weights is None else weights), as_dtype(dtype))
    table = xp.zeros((size, size), counts.dtype)
    return scattered(table, cells, xp.broadcast_to(counts, len(cells)), "add", "confusion_matrix")


name_ops(globals())
