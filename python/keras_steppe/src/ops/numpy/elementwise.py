"""Element-wise functions."""

from typing import Any

from keras.src.backend.common import standardize_dtype

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, promote, to_float
from keras_steppe.src.ops.numpy.searching import nonzero
from keras_steppe.src.ops.wrappers import Op, binary, unary
from steppe import Tensor

abs = absolute = unary(xp.abs)
negative = unary(xp.negative)
sign = unary(xp.sign)
trunc = unary(xp.trunc)
real = unary(xp.real)
imag = unary(xp.imag)
conj = conjugate = unary(xp.conjugate)
signbit = unary(xp.signbit)
isnan = unary(xp.isnan)
isinf = unary(xp.isinf)
isposinf = unary(xp.isposinf)
isneginf = unary(xp.isneginf)
isfinite = unary(xp.isfinite)
isreal = unary(xp.isreal)
logical_not = unary(xp.logical_not)
bitwise_invert = bitwise_not = unary(xp.invert)

fabs = unary(xp.fabs, to_float)
floor = unary(xp.floor, to_float)
ceil = unary(xp.ceil, to_float)
reciprocal = unary(xp.reciprocal, to_float)
sqrt = unary(xp.sqrt, to_float)
cbrt = unary(xp.cbrt, to_float)
exp = unary(xp.exp, to_float)
exp2 = unary(xp.exp2, to_float)
expm1 = unary(xp.expm1, to_float)
log = unary(xp.log, to_float)
log2 = unary(xp.log2, to_float)
log10 = unary(xp.log10, to_float)
log1p = unary(xp.log1p, to_float)
sin = unary(xp.sin, to_float)
cos = unary(xp.cos, to_float)
tan = unary(xp.tan, to_float)
arcsin = unary(xp.arcsin, to_float)
arccos = unary(xp.arccos, to_float)
arctan = unary(xp.arctan, to_float)
sinh = unary(xp.sinh, to_float)
cosh = unary(xp.cosh, to_float)
tanh = unary(xp.tanh, to_float)
arcsinh = unary(xp.arcsinh, to_float)
arccosh = unary(xp.arccosh, to_float)
arctanh = unary(xp.arctanh, to_float)
sinc = unary(xp.sinc, to_float)
i0 = unary(xp.i0, to_float)
angle = unary(xp.angle, to_float)
deg2rad = unary(xp.deg2rad, to_float)
rad2deg = unary(xp.rad2deg, to_float)

add = binary(xp.add)
subtract = binary(xp.subtract)
multiply = binary(xp.multiply)
maximum = binary(xp.maximum)
minimum = binary(xp.minimum)
fmax = binary(xp.fmax)
fmin = binary(xp.fmin)
gcd = binary(xp.gcd)
lcm = binary(xp.lcm)
logical_and = binary(xp.logical_and)
logical_or = binary(xp.logical_or)
logical_xor = binary(xp.logical_xor)
floor_divide = binary(xp.floor_divide, at_least=int)
mod = binary(xp.remainder, at_least=int)
fmod = binary(xp.fmod, at_least=int)
divide = true_divide = binary(xp.divide, at_least=float)
divide_no_nan = binary(xp.divide_no_nan, at_least=float)
float_power = binary(xp.power, at_least=float)
arctan2 = binary(xp.arctan2, at_least=float)
hypot = binary(xp.hypot, at_least=float)
logaddexp = binary(xp.logaddexp, at_least=float)
logaddexp2 = binary(xp.logaddexp2, at_least=float)
heaviside = binary(xp.heaviside, at_least=float)
copysign = binary(xp.copysign, at_least=float)
nextafter = binary(xp.nextafter, at_least=float)


def _comparison(op: Op) -> Op:
    def call(x1: Any, x2: Any) -> Tensor:
        # A Python integer is compared exactly, even if the other operand's dtype cannot hold it.
        if type(x2) is int:
            return op(convert_to_tensor(x1), x2)
        if type(x1) is int:
            return op(x1, convert_to_tensor(x2))
        return op(*promote(x1, x2))

    return call


equal = _comparison(xp.equal)
not_equal = _comparison(xp.not_equal)
less = _comparison(xp.less)
less_equal = _comparison(xp.less_equal)
greater = _comparison(xp.greater)
greater_equal = _comparison(xp.greater_equal)


def _bitwise(op: Op, at_least: type = bool) -> Op:
    def call(x: Any, y: Any) -> Tensor:
        return op(*promote(x, y, at_least=at_least))

    return call


bitwise_and = _bitwise(xp.bitwise_and)
bitwise_or = _bitwise(xp.bitwise_or)
bitwise_xor = _bitwise(xp.bitwise_xor)
left_shift = bitwise_left_shift = _bitwise(xp.left_shift, at_least=int)
right_shift = bitwise_right_shift = _bitwise(xp.right_shift, at_least=int)


def square(x: Any) -> Tensor:
    return xp.square(*promote(x, at_least=int))


def power(x1: Any, x2: Any) -> Tensor:
    base, exponent = promote(x1, x2, at_least=int)
    # A plain number lets the engine pick a cheaper op.
    return xp.power(base, x2 if type(x2) in (int, float) else exponent)


def ldexp(x1: Any, x2: Any) -> Tensor:
    return xp.ldexp(to_float(x1), convert_to_tensor(x2))


def round(x: Any, decimals: int = 0) -> Tensor:
    return xp.round(convert_to_tensor(x), decimals)


def clip(x: Any, x_min: Any, x_max: Any) -> Tensor:
    given = [bound for bound in (x_min, x_max) if bound is not None]
    # A Python integer may lie beyond the dtype's range, so the engine gets it unconverted.
    x, *_ = promote(x, *(0 if type(bound) is int else bound for bound in given), at_least=int)
    low, high = (
        bound if bound is None or type(bound) is int else convert_to_tensor(bound, x.dtype)
        for bound in (x_min, x_max)
    )
    return xp.clip(x, low, high)


def isclose(
    x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = promote(x1, x2)
    return xp.isclose(a, b, rtol, atol, equal_nan)


def allclose(
    x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    return xp.all(isclose(x1, x2, rtol, atol, equal_nan))


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    return xp.nan_to_num(convert_to_tensor(x), nan, posinf, neginf)


def view(x: Any, dtype: Any = None) -> Tensor:
    x = convert_to_tensor(x)
    return xp.view(x, x.dtype if dtype is None else standardize_dtype(dtype))


def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: `x1` and `x2` either both should be `None`, or neither.")
    return xp.where(convert_to_tensor(condition, "bool"), *promote(x1, x2))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    *choices, otherwise = promote(*choicelist, default)
    return xp.select([convert_to_tensor(x, "bool") for x in condlist], choices, otherwise)
