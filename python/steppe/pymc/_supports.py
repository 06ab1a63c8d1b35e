"""A rewrite that drops the checks which a variable's transform makes needless."""

import math

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import node_rewriter

from steppe.pymc._evaluation import kind_of

Range = tuple[float, float]

# An exponential counts as positive. Where it underflows, the density is not finite anyway.
_TINY = math.ulp(0)
_ANY = (-math.inf, math.inf)
_RANGES = {
    "Exp": (_TINY, math.inf),
    "Softplus": (_TINY, math.inf),
    "Sigmoid": (_TINY, 1.0),
    "Softmax": (0.0, 1.0),
}
_REARRANGING = set(
    "DimShuffle Alloc Reshape ScalarFromTensor "
    "Subtensor AdvancedSubtensor AdvancedSubtensor1".split()
)
_KEEPING_SIGNS = set("Add Mul TrueDiv Reciprocal Sqrt Sqr".split())
_DEPTH = 6


@node_rewriter([CheckParameterValue, pt.switch])  # type: ignore[untyped-decorator]
def drop_needless_checks(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    if isinstance(node.op, CheckParameterValue):
        value, *conditions = node.inputs
        open_ones = [each for each in conditions if _truth(each) is not True]
        if len(open_ones) == len(conditions):
            return None
        return [node.op(value, *open_ones) if open_ones else value]
    condition, *branches = node.inputs
    truth = _truth(condition)
    if truth is None or _range(branches[truth]) != (-math.inf, -math.inf):
        return None
    kept = pt.broadcast_arrays(branches[not truth], condition, branches[truth])[0]
    return [kept.astype(node.outputs[0].dtype)]


def _truth(condition: Variable) -> bool | None:
    """True or False if every element has that value for all parameters, and otherwise None."""
    if isinstance(condition, Constant):
        data = condition.data
        return True if np.all(data) else None if np.any(data) else False
    kind, inputs = kind_of(condition), condition.owner.inputs if condition.owner else []
    if kind in _REARRANGING:
        return _truth(inputs[0])
    if kind in ("AND", "OR", "All", "MakeVector") and condition.dtype == "bool":
        truths = set(map(_truth, inputs))
        if kind in ("AND", "OR") and (kind == "OR") in truths:
            return kind == "OR"
        return truths.pop() if len(truths) == 1 else None
    if kind not in ("LT", "LE", "GT", "GE"):
        return None
    small, large = map(_range, inputs if kind in ("LT", "LE") else inputs[::-1])
    if kind in ("LT", "GT"):
        return True if small[1] < large[0] else False if small[0] >= large[1] else None
    return True if small[1] <= large[0] else False if small[0] > large[1] else None


def _range(x: Variable, depth: int = _DEPTH) -> Range:
    if isinstance(x, Constant):
        return (float(np.min(x.data)), float(np.max(x.data))) if np.size(x.data) else _ANY
    kind = kind_of(x)
    if kind in _RANGES or depth == 0:
        return _RANGES.get(kind, _ANY)
    if kind in _REARRANGING:
        return _range(x.owner.inputs[0], depth - 1)
    if kind in _KEEPING_SIGNS or kind == "Pow":
        operands = x.owner.inputs[:1] if kind == "Pow" else x.owner.inputs
        if all(_range(each, depth - 1)[0] > 0 for each in operands):
            return _TINY, math.inf
    return _ANY
