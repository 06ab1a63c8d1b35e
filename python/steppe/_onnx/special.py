"""Special functions that ONNX lacks, as short formulas in float64."""

import functools
import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from steppe._onnx.builder import Builder
from steppe._onnx.values import Value

# sqrt(-log(1 - x * x)) stays below this for every float64 under 1.
_FURTHEST = 6.1
# The degree of the Chebyshev series for erfinv.
_DEGREE = 32
# lgamma's argument is raised by this much, to where Stirling's series is accurate.
_SHIFT = 8


@functools.cache
def _erfinv_series() -> Any:
    """erfinv(x) / x, as a Chebyshev series in sqrt(-log(1 - x * x))."""

    def ratio(root: float) -> float:
        x = math.sqrt(-math.expm1(-root * root))
        return -NormalDist().inv_cdf(math.exp(-root * root) / (1 + x) / 2) / math.sqrt(2) / x

    return np.polynomial.Chebyshev.interpolate(np.vectorize(ratio), _DEGREE, [0, _FURTHEST]).coef


def _erfinv(g: Builder, given: Value) -> Value:
    x = g.cast(given, "float64")
    root = g("Sqrt", g("Abs", g("Log", g("Mul", g("Sub", 1, x), g("Add", 1, x)))))
    doubled = g("Sub", g("Mul", root, 4 / _FURTHEST), 2)
    first, *rest = _erfinv_series()
    near = far = g.array(0, "float64")
    for coefficient in reversed(rest):  # Clenshaw's recurrence.
        near, far = g("Add", g("Sub", g("Mul", doubled, near), far), coefficient), near
    ratio = g("Add", g("Sub", g("Mul", g("Mul", doubled, 0.5), near), far), first)
    ratio = g("Where", g("Equal", g("Abs", x), 1), math.inf, ratio)
    return g.cast(g("Mul", x, ratio), given.dtype)


def _lgamma(g: Builder, given: Value) -> Value:
    x = g.cast(given, "float64")
    is_reflected = g("LessOrEqual", x, 0)
    start = g("Where", is_reflected, g("Sub", 1, x), x)
    z = g("Add", start, _SHIFT)
    series, inverse_square = g.array(0, "float64"), g("Div", 1, g("Mul", z, z))
    for denominator in (1188, -1680, 1260, -360, 12):
        series = g("Add", g("Mul", series, inverse_square), 1 / denominator)
    y = g("Sub", g("Mul", g("Sub", z, 0.5), g("Log", z)), z)
    y = g("Add", y, g("Add", g("Div", series, z), math.log(2 * math.pi) / 2))
    for step in range(_SHIFT):
        y = g("Sub", y, g("Log", g("Add", start, step)))
    sine = g("Abs", g("Sin", g("Mul", g("Sub", x, g("Round", x)), math.pi)))
    y = g("Where", is_reflected, g("Sub", g("Log", g("Div", math.pi, sine)), y), y)
    return g.cast(g("Where", g("Equal", g("Abs", x), math.inf), math.inf, y), given.dtype)


RULES: dict[str, Callable[..., Value]] = {"erfinv": _erfinv, "lgamma": _lgamma}
