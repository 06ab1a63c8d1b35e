"""Scalars that Python computes from sizes, such as the count that a mean divides by."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np

from steppe._onnx.alignment import Mismatch
from steppe._onnx.builder import Builder, is_float
from steppe._onnx.graph import Node
from steppe._onnx.sizes import Size, dim_of
from steppe._onnx.values import Value

# The powers of a size that are tried. 0 stands for its logarithm.
_POWERS = (1, -1, 0.5, -0.5, 0)
_LARGEST_DENOMINATOR = 2000


def sized_number(g: Builder, node: Node) -> Value:
    """A whole number with a formula, or a float that is `factor * size**power + shift`."""
    values = np.array(node["values"], "float64")
    whole = None
    if not is_float(node.dtype) or (np.isfinite(values).all() and (values % 1 == 0).all()):
        whole = dim_of([int(value) for value in node["values"]])
        if not is_float(node.dtype) or g.formulas.explain(whole):
            return g.cast(g.scalar(whole), node.dtype)
    tolerance = 2 * float(ml_dtypes.finfo(node.dtype).eps)
    with np.errstate(all="ignore"):
        for size, power in _candidates(g, values):
            terms = np.array(size.values, "float64") ** power if power else np.log(size.values)
            for factor, shift in _lines(terms, values):
                errors = np.abs(terms * factor + shift - values)
                if (errors <= tolerance * np.abs(values)).all() and g.formulas.explain(size):
                    base = g.cast(g.scalar(size), "float64")
                    term = g("Pow", base, power) if power else g("Log", base)
                    return g.cast(g("Add", g("Mul", term, factor), shift), node.dtype)

    def mismatch() -> Mismatch:
        odd = g.formulas.outliers(whole) if isinstance(whole, Size) else ()
        return Mismatch(node, "is a number that follows no simple formula", odd)

    return g.fault(mismatch, node.dtype, ())


def _candidates(g: Builder, values: Any) -> Iterator[tuple[Size, float]]:
    yield from itertools.product(list(g.formulas.known), _POWERS)
    for power in _POWERS:
        bases = np.round(values ** (1 / power) if power else np.exp(values))
        if (np.abs(bases) < 2**53).all() and isinstance(size := dim_of([*map(int, bases)]), Size):
            yield size, power


def _lines(terms: Any, values: Any) -> Iterator[tuple[float, float]]:
    """Factors and shifts to try. Simple fractions come first, as they reproduce Python's bits."""

    def plain(number: float) -> float:
        is_finite = np.isfinite(number)
        return float(Fraction(number).limit_denominator(_LARGEST_DENOMINATOR)) if is_finite else 0

    low, high = np.abs(values).argmin(), np.abs(values).argmax()
    ratio = float(values[high] / terms[high])
    slope = float((values[high] - values[low]) / (terms[high] - terms[low]))
    yield from ((plain(ratio), 0), (ratio, 0))
    yield plain(slope), plain(values[low] - plain(slope) * terms[low])
    yield slope, values[low] - slope * terms[low]
