"""The element-wise primitives. Each rule takes operands that may still have to be broadcast."""

import functools
import math
from collections.abc import Callable

import numpy as np

from steppe._onnx.builder import Builder, element_type, is_float
from steppe._onnx.patterns import match
from steppe._onnx.values import ARRAY, Value

Rule = Callable[..., Value]


def _plain(op: str, on_bool: str = "") -> Rule:
    return lambda g, *xs: g(on_bool if on_bool and xs[0].dtype == "bool" else op, *xs)


def _bits_of(x: Value) -> int:
    return 8 * np.dtype(x.dtype).itemsize


def _in_float32(g: Builder, op: str, x: Value) -> Value:
    """For the operators that ONNX Runtime has in no wider dtype than float32."""
    return g.cast(g(op, g.cast(x, "float32")), x.dtype)


def _cast(g: Builder, x: Value) -> Value:
    dtype = g.node.dtype
    if not is_float(x.dtype) or "int" not in dtype:
        return g.cast(x, dtype)
    # ONNX leaves open what becomes of a float that the integer cannot hold.
    limits = np.iinfo(dtype)
    wide = g.cast(x, "float32" if limits.bits <= 16 and x.dtype != "float64" else "float64")
    highest = np.nextafter(float(limits.max), 0) if limits.bits == 64 else limits.max
    whole = g.cast(g("Clip", g("Where", g("IsNaN", wide), 0, wide), limits.min, highest), dtype)
    return g("Where", g("Less", highest, wide), limits.max, whole) if limits.bits == 64 else whole


def _bitcast(g: Builder, x: Value) -> Value:
    dtype = g.node.dtype
    if not is_float(x.dtype) and not is_float(dtype):
        return g.cast(x, dtype)
    return g("BitCast", x, dtype=dtype, to=element_type(dtype))


def _expm1(g: Builder, x: Value) -> Value:
    half = g("Tanh", g("Mul", x, 0.5))
    near_zero = g("Div", g("Add", half, half), g("Sub", 1, half))
    return g("Where", g("Less", g("Abs", x), 0.5), near_zero, g("Sub", g("Exp", x), 1))


def _log1p(g: Builder, x: Value) -> Value:
    """Near 0, adds a correction for what rounding `1 + x` has lost."""
    total = g("Add", x, 1)
    lost = g("Div", g("Sub", x, g("Sub", total, 1)), total)
    return g("Add", g("Log", total), g("Where", g("Less", g("Abs", x), 0.5), lost, 0))


def _sign_bit(g: Builder, x: Value) -> Value:
    """Uses the reciprocal to see the sign of a zero. The sign of a NaN is lost."""
    return g("Less", g("Add", x, g("Div", 1, x)), 0)


def _less(g: Builder, a: Value, b: Value) -> Value:
    """`signbit` is recorded as a comparison of the bits, but older opsets have no BitCast."""
    found = match(g.node, ("less", ("bits:bitcast", "x"), 0))
    if found and is_float(found["x"].dtype) and found["bits"].dtype.startswith("int"):
        return _sign_bit(g, g[found["x"]])
    return g("Less", a, b)


def _arctan2(g: Builder, y: Value, x: Value) -> Value:
    across, up = g("Abs", x), g("Abs", y)
    slope = g("Where", g("Equal", across, up), g("Sign", up), g("Div", up, across))
    angle = _in_float32(g, "Atan", slope)
    angle = g("Where", _sign_bit(g, x), g("Sub", math.pi, angle), angle)
    return g("Where", _sign_bit(g, y), g("Neg", angle), angle)


def _unless_zero(op: str, operands: int) -> Rule:
    def rule(g: Builder, *xs: Value) -> Value:
        zeros = [g("Equal", x, 0) for x in xs[:operands]]
        return g("Where", functools.reduce(functools.partial(g, "Or"), zeros), 0, g(op, *xs))

    return rule


def _divided(g: Builder, a: Value, b: Value) -> tuple[Value, Value]:
    """The quotient rounded down, and the remainder."""
    if is_float(a.dtype):
        rest = g("Mod", a, b, fmod=1)
        whole = g("Round", g("Div", g("Sub", a, rest), b))
        quotient = g("Where", g("Equal", b, 0), g("Div", a, b), whole)
    elif b.op == ARRAY and (b.attributes["array"] > 0).all():
        quotient = g("Div", a, b)
        rest = g("Sub", a, g("Mul", quotient, b))
    else:
        # Integer division traps on a divisor of 0, and may on -1. Those and 1 are multiplied
        # instead.
        traps = g("Equal", b, g("Sign", b))
        quotient = g("Where", traps, g("Mul", a, b), g("Div", a, g("Where", traps, 1, b)))
        rest = g("Where", traps, 0, g("Sub", a, g("Mul", quotient, b)))
    differs = g("Xor", g("Less", rest, 0), g("Less", b, 0))
    crosses = g("And", differs, g("Less", 0, g("Abs", rest)))
    lowered = g("Sub", quotient, g.cast(crosses, a.dtype))
    return lowered, g("Where", crosses, g("Add", rest, b), rest)


def _power(g: Builder, base: Value, exponent: Value) -> Value:
    if is_float(base.dtype):
        return g("Pow", base, exponent)
    # Square and multiply, since a runtime's integer Pow goes through floats and loses digits.
    is_known = exponent.op == ARRAY and (exponent.attributes["array"] >= 0).all()
    highest = int(exponent.attributes["array"].max(initial=1)) if is_known else 0
    result, square, rest = g.array(1, base.dtype), base, g("Abs", exponent)
    for _ in range(highest.bit_length() or _bits_of(base)):
        result = g("Where", g("Equal", g("Mod", rest, 2), 0), result, g("Mul", result, square))
        square, rest = g("Mul", square, square), g("Div", rest, 2)
    vanishes = g("And", g("Less", exponent, 0), g("Not", g("Equal", g("Abs", base), 1)))
    return g("Where", vanishes, 0, result)


def _shift(direction: str) -> Rule:
    def rule(g: Builder, x: Value, count: Value) -> Value:
        """BitShift takes only unsigned integers, and only counts below their width."""
        bits, word = _bits_of(x), f"uint{max(_bits_of(x), 32)}"
        extends = direction == "RIGHT" and not x.dtype.startswith("u")
        signs = g.cast(g("Neg", g.cast(g("Less", x, 0), "int32")), x.dtype)
        unsigned = g.cast(g("BitwiseXor", x, signs) if extends else x, word)
        shifted = g.cast(g("BitShift", unsigned, g.cast(count, word), direction=direction), x.dtype)
        known = count.attributes["array"] if count.op == ARRAY else None
        if known is None or not ((known >= 0) & (known < bits)).all():
            shifted = g("Where", g("Less", g.cast(count, "uint64"), bits), shifted, 0)
        return g("BitwiseXor", shifted, signs) if extends else shifted

    return rule


def _random_bits(g: Builder, first: Value, second: Value, counter: Value) -> Value:
    """The Threefry hash of src/graph/threefry.h, so that equal keys give equal draws."""
    keys = [first, second, g("BitwiseXor", g("BitwiseXor", first, second), 0x1BD11BDA)]
    x, y = g("Add", counter, first), second
    for turn in range(20):
        rotation = (13, 15, 26, 6, 17, 29, 16, 24)[turn % 8]
        x = g("Add", x, y)
        high = g("BitShift", y, rotation, direction="LEFT")
        low = g("BitShift", y, 32 - rotation, direction="RIGHT")
        y = g("BitwiseXor", g("BitwiseOr", high, low), x)
        if turn % 4 == 3:
            count = turn // 4 + 1
            x = g("Add", x, keys[count % 3])
            y = g("Add", y, g("Add", keys[(count + 1) % 3], count))
    return x


RULES: dict[str, Rule] = {
    **{name: _plain(name.title()) for name in "sign exp log tanh sigmoid sqrt sin cos".split()},
    "abs": lambda g, x: x if x.dtype == "bool" else g("Abs", x),
    "floor": _plain("Floor"),
    "round": _plain("Round"),
    "negative": _plain("Neg"),
    "cast": _cast,
    "bitcast": _bitcast,
    "expm1": _expm1,
    "log1p": _log1p,
    "erf": lambda g, x: _in_float32(g, "Erf", x),
    "erfc": lambda g, x: g("Sub", 1, _in_float32(g, "Erf", x)),
    "arctan2": _arctan2,
    "add": _plain("Add", "Or"),
    "subtract": _plain("Sub"),
    "multiply": _plain("Mul", "And"),
    "divide": _plain("Div"),
    "multiply_or_zero": _unless_zero("Mul", 1),
    "divide_or_zero": _unless_zero("Div", 1),
    "multiply_absorbing": _unless_zero("Mul", 2),
    "floor_divide": lambda g, a, b: _divided(g, a, b)[0],
    "mod": lambda g, a, b: _divided(g, a, b)[1],
    "power": _power,
    "maximum": _plain("Max", "Or"),
    "minimum": _plain("Min", "And"),
    "equal": _plain("Equal"),
    "not_equal": lambda g, a, b: g("Not", g("Equal", a, b)),
    "less": _less,
    "less_equal": _plain("LessOrEqual"),
    "invert": _plain("BitwiseNot", "Not"),
    "bitwise_and": _plain("BitwiseAnd", "And"),
    "bitwise_or": _plain("BitwiseOr", "Or"),
    "bitwise_xor": _plain("BitwiseXor", "Xor"),
    "left_shift": _shift("LEFT"),
    "right_shift": _shift("RIGHT"),
    "where": _plain("Where"),
    "random_bits": _random_bits,
}
