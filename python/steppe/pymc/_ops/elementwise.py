"""Ops on single numbers, and their broadcast form."""

import functools
import math
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from steppe._engine import Tensor, nn, xp
from steppe.pymc._evaluation import (
    Rule,
    TranslationError,
    Value,
    evaluate,
    is_traced,
    kinds,
    literal,
    look_up,
    rule,
    tensor,
)


def _fold(binary: Rule) -> Rule:
    return lambda *operands: functools.reduce(binary, operands)


def _log(x: Tensor) -> Tensor:
    return x.logarithm() if hasattr(x, "logarithm") else xp.log(x)


def _times(x: Tensor, logarithm: Tensor) -> Tensor:
    """0 times the logarithm of 0 is 0."""
    return x * xp.where((x == 0) & ~xp.isfinite(logarithm), 0, logarithm)


def _gamma(x: Tensor) -> Tensor:
    return xp.where((x < 0) & (xp.floor(x) % 2 != 0), -1, 1) * xp.exp(xp.lgamma(x))


def _round_away(x: Tensor) -> Tensor:
    whole = xp.trunc(x)
    return xp.where(xp.abs(x - whole) >= 0.5, whole + xp.sign(x), whole)


# Predicates, whose operands keep their own dtypes.
_TESTS: dict[str, Rule] = {
    "LT": xp.less,
    "LE": xp.less_equal,
    "GT": xp.greater,
    "GE": xp.greater_equal,
    "EQ": xp.equal,
    "NEQ": xp.not_equal,
    "IsNan": xp.isnan,
    "IsInf": xp.isinf,
}

# Functions, whose operands are first cast to the result's dtype.
_FUNCTIONS: dict[str, Rule] = {
    "Identity": lambda x: x,
    "Cast": lambda x: x,
    "Conj": lambda x: x,
    "Real": lambda x: x,
    "Imag": xp.zeros_like,
    "Second": lambda like, x: xp.broadcast_to(x, np.broadcast_shapes(like.shape, x.shape)),
    "Switch": xp.where,
    "AND": _fold(xp.bitwise_and),
    "OR": _fold(xp.bitwise_or),
    "XOR": _fold(xp.bitwise_xor),
    "Invert": xp.invert,
    "Add": _fold(xp.add),
    "Mul": _fold(xp.multiply),
    "Maximum": _fold(xp.maximum),
    "Minimum": _fold(xp.minimum),
    "Sub": xp.subtract,
    "TrueDiv": xp.divide,
    "IntDiv": xp.floor_divide,
    "Mod": xp.mod,
    "Pow": xp.power,
    "Clip": lambda x, low, high: xp.where(x < low, low, xp.where(x > high, high, x)),
    "Neg": xp.negative,
    "Abs": xp.abs,
    "Sign": xp.sign,
    "Ceil": xp.ceil,
    "Floor": xp.floor,
    "Trunc": xp.trunc,
    "RoundHalfToEven": xp.round,
    "RoundHalfAwayFromZero": _round_away,
    "Reciprocal": xp.reciprocal,
    "Sqr": xp.square,
    "Sqrt": xp.sqrt,
    "Exp": xp.exp,
    "Exp2": xp.exp2,
    "Expm1": xp.expm1,
    "Log": _log,
    "Log2": xp.log2,
    "Log10": xp.log10,
    "Log1p": xp.log1p,
    "Deg2Rad": xp.deg2rad,
    "Rad2Deg": xp.rad2deg,
    "Sin": xp.sin,
    "Cos": xp.cos,
    "Tan": xp.tan,
    "ArcSin": xp.arcsin,
    "ArcCos": xp.arccos,
    "ArcTan": xp.arctan,
    "ArcTan2": xp.arctan2,
    "Sinh": xp.sinh,
    "Cosh": xp.cosh,
    "Tanh": xp.tanh,
    "ArcSinh": xp.arcsinh,
    "ArcCosh": xp.arccosh,
    "ArcTanh": xp.arctanh,
    "Sigmoid": nn.sigmoid,
    "Softplus": nn.softplus,
    "Log1mexp": xp.log1mexp,
    "LogAddExp": _fold(xp.logaddexp),
    "XlogX": lambda x: _times(x, _log(x)),
    "XlogY0": lambda x, y: _times(x, _log(y)),
    "XLogY": lambda x, y: _times(x, _log(y)),
    "XLog1PY": lambda x, y: _times(x, xp.log1p(y)),
    "Erf": xp.erf,
    "Erfc": xp.erfc,
    "Erfcx": xp.erfcx,
    "Erfinv": xp.erfinv,
    "Erfcinv": xp.erfcinv,
    "NdtriExp": xp.ndtri_exp,
    "Owens_t": xp.owens_t,
    "Gamma": _gamma,
    "GammaLn": xp.lgamma,
    "Psi": xp.digamma,
    "TriGamma": lambda x: xp.polygamma(1, x),
    "PolyGamma": xp.polygamma,
    "GammaInc": xp.gammainc,
    "GammaIncC": xp.gammaincc,
    "GammaL": lambda a, x: xp.gammainc(a, x) * _gamma(a),
    "GammaU": lambda a, x: xp.gammaincc(a, x) * _gamma(a),
    "GammaIncInv": xp.gammaincinv,
    "GammaIncCInv": xp.gammainccinv,
    "BetaInc": xp.betainc,
    "BetaIncInv": xp.betaincinv,
    "I0": xp.i0,
    "I1": xp.i1,
    "I0e": xp.i0e,
    "I1e": xp.i1e,
    "Iv": lambda order, x: xp.ive(order, x) * xp.exp(xp.abs(x)),
    "Ive": xp.ive,
    "Kve": xp.kve,
}

# Direct logarithms of some of those functions, which are cheaper or more accurate in the tails. A
# result carries its own as the attribute `logarithm`, which `_log` uses.
_LOGARITHMS: dict[str, Rule] = {
    "Exp": lambda x: x,
    "Sigmoid": nn.log_sigmoid,
    "GammaInc": xp.log_gammainc,
    "GammaIncC": xp.log_gammaincc,
    "BetaInc": xp.log_betainc,
    "Kve": xp.log_kve,
}


@rule("Elemwise")
def _broadcast(node: Apply, *inputs: Value) -> Any:
    return _scalar(node.op.scalar_op, node, inputs)


@rule("ScalarOp LogAddExp XLogY XLog1PY")
def _single(node: Apply, *inputs: Value) -> Any:
    return _scalar(node.op, node, inputs)


def _scalar(op: Any, node: Apply, inputs: tuple[Value, ...]) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, inputs))
    if "Composite" in kinds(op):
        results = evaluate(op.fgraph.inputs, op.fgraph.outputs, map(tensor, inputs))
        return [xp.broadcast_to(result, shape) for result in results]
    if test := look_up(_TESTS, op):
        return test(
            *(literal(x, value, x.dtype) for x, value in zip(node.inputs, inputs, strict=True))
        )
    function = look_up(_FUNCTIONS, op)
    if function is None:
        raise TranslationError(f"steppe has no translation of the op {type(op).__name__}")
    dtypes = [node.outputs[0].dtype] * len(inputs)
    if function is xp.where:
        dtypes[0] = "bool"
    operands = list(map(literal, node.inputs, inputs, dtypes))
    if function is xp.divide and is_traced(inputs[1]) and operands[1].size < math.prod(shape):
        # A product with a scale's reciprocal is faster, and so are its gradients.
        return operands[0] * xp.reciprocal(operands[1])
    result = function(*operands)
    if logarithm := look_up(_LOGARITHMS, op):
        result.logarithm = functools.partial(logarithm, *operands)
    return result
