"""Finds activations and normalisations, for which runtimes have kernels of their own.

Each function gives the node's value, or None to leave it to the plain rule.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from steppe._onnx.builder import Builder
from steppe._onnx.graph import Node, number_in
from steppe._onnx.patterns import Found, match, matches
from steppe._onnx.reducing import reduce
from steppe._onnx.sizes import Shape, is_static, least, product
from steppe._onnx.values import Value

RELU = ("where", ("less_equal", "x", 0), 0, "x")
_LEAKY_RELU = ("where", ("less", "x", 0), ("multiply", "x", "slope"), "x")
_CLIP = (
    "where",
    ("less_equal", "x", "low"),
    "low",
    ("where", ("less_equal", "high", "x"), "high", "x"),
)
_SLOPE = 2 * math.sqrt(2 / math.pi)
_CUBIC = ("add", _SLOPE, ("multiply", _SLOPE * 0.044715, ("multiply", "x", "x")))
_ERF = ("add", 0.5, ("multiply", 0.5, ("erf", ("multiply", "x", math.sqrt(0.5)))))
_RELU6 = (
    "where",
    ("less_equal", ("up:add", "x", 3), 0),
    0,
    ("where", ("less_equal", 6, "up"), 6, "up"),
)
_ABOVE = ("less", 0, "x")
_TAIL = ("log1p", ("exp", ("where", _ABOVE, ("negative", "x"), "x")))
_ACTIVATIONS: list[tuple[Any, str, dict[str, Any]]] = [
    (RELU, "Relu", {}),
    (("maximum", "x", 0), "Relu", {}),
    (("multiply", "x", _ERF), "Gelu", {}),
    (("multiply", "x", ("sigmoid", ("multiply", "x", _CUBIC))), "Gelu", {"approximate": "tanh"}),
    (("divide", _RELU6, 6), "HardSigmoid", {"alpha": 1 / 6}),
    (("where", _ABOVE, "x", ("multiply", 1, ("expm1", ("where", _ABOVE, 0, "x")))), "Elu", {}),
    (("add", ("where", _ABOVE, "x", 0), _TAIL), "Softplus", {}),
]
_SHIFTED = ("shifted:subtract", "x", ("peak:reduce", "x"))
_SOFTMAX = ("divide", ("weights:exp", _SHIFTED), ("total:reduce", "weights"))
_LOG_SOFTMAX = ("subtract", _SHIFTED, ("log", ("total:reduce", ("exp", "shifted"))))
_MEAN = ("mean:divide", ("sum:reduce", "x"), "count")
_CENTRED = ("subtract", "x", _MEAN)
_VARIANCE = ("divide", ("squares:reduce", ("multiply", _CENTRED, _CENTRED)), "squares_count")
_INVERSE = ("divide", 1, ("sqrt", ("add", _VARIANCE, "epsilon")))
_SCALED = ("multiply", _INVERSE, "scale")
_LAYER_NORMS = [
    form
    for factor in (_SCALED, _INVERSE)
    for lowered in [("multiply", ("negative", "mean"), factor)]
    for form in (
        ("add", ("multiply", _CENTRED, factor), "offset"),
        ("multiply", _CENTRED, factor),
        # As Keras 3.15 has it.
        ("add", ("multiply", "x", factor), ("add", lowered, "offset")),
        ("add", ("multiply", "x", factor), lowered),
    )
]
_RMS_NORMS = [
    ("multiply", "x", ("divide", 1, ("sqrt", ("add", mean_square, "epsilon"))))
    for square in (("multiply", "x", "x"), ("power", "x", 2))
    for mean_square in [("mean:divide", ("sum:reduce", square), "count")]
]
_BATCH_NORM = ("add", ("multiply", ("subtract", "x", "mean"), "factor"), "offset")


def _find(node: Node, pattern: Any) -> Found | None:
    """Matches only if "x" has the node's shape, and a dtype that runtimes have kernels for."""
    if node.dtype not in ("float16", "float32"):
        return None
    return next((m for m in matches(node, pattern, {}) if m["x"].shape == node.shape), None)


def _rectifier(g: Builder, node: Node) -> Value | None:
    if (found := _find(node, _LEAKY_RELU)) and (slope := number_in(found["slope"])) is not None:
        return g("LeakyRelu", g[found["x"]], alpha=float(slope))
    if found := _find(node, _CLIP):
        low, high = number_in(found["low"]), number_in(found["high"])
        if low is not None and high is not None and low < high:
            return g("Clip", g[found["x"]], low, high)
    return None


def _activation(g: Builder, node: Node) -> Value | None:
    for pattern, op, attributes in _ACTIVATIONS:
        if g.has(op) and (found := _find(node, pattern)):
            return g(op, g[found["x"]], **attributes)
    return None


def _softmax(g: Builder, node: Node) -> Value | None:
    op, pattern = ("Softmax", _SOFTMAX) if node.op == "divide" else ("LogSoftmax", _LOG_SOFTMAX)
    if not (found := _find(node, pattern)):
        return None
    peak, total = found["peak"], found["total"]
    if (peak["fold"], total["fold"]) != ("maximum", "add") or peak["axes"] != total["axes"]:
        return None
    return g(op, g[found["x"]], axis=peak["axes"][0]) if len(peak["axes"]) == 1 else None


def _norm_in(node: Node, patterns: list[Any]) -> Found | None:
    """Matches a normalisation whose epsilon is constant, and whose sums are true means."""
    found = next(filter(None, (_find(node, pattern) for pattern in patterns)), None)
    if not found or number_in(found["epsilon"]) is None:
        return None
    total = found["sum"]
    is_plain = total["fold"] == "add" and found.get("squares", total).fields == total.fields
    counts = found["count"], found.get("squares_count", found["count"])
    return found if is_plain and all(_counts_terms(count, total) for count in counts) else None


def _counts_terms(count: Node, total: Node) -> bool:
    wanted = product(total.inputs[0].shape[axis] for axis in total["axes"])
    given = tuple(count["values"]) if count.op == "sized_number" else number_in(count)
    return bool(given and given == getattr(wanted, "values", wanted))


def _weights_of(g: Builder, found: Found, shape: Shape) -> list[Value] | None:
    """The scale and any offset in the shape of the last axes, or None if they vary along others."""
    weights = [g[found["scale"]] if "scale" in found else g.array(1, found["x"].dtype)]
    weights += [g[found["offset"]]] if "offset" in found else []
    if not is_static(*shape) or any(product(w.shape[: -len(shape)]) != 1 for w in weights):
        return None
    return [g.expand(g.reshape(w, w.shape[-len(shape) :]), shape) for w in weights]


def _layer_norm(g: Builder, node: Node) -> Value | None:
    if not (found := _norm_in(node, _LAYER_NORMS)):
        return None
    axes = found["sum"]["axes"]
    if axes[0] + len(axes) < len(node.shape):
        return _group_norm(g, found)
    weights = _weights_of(g, found, node.shape[axes[0] :])
    if not weights or not g.has("LayerNormalization"):
        return None
    epsilon = number_in(found["epsilon"])
    return g("LayerNormalization", g[found["x"]], *weights, axis=-len(axes), epsilon=epsilon)


def _group_norm(g: Builder, found: Found) -> Value | None:
    """For (batch, positions..., groups, channels of a group). Each group is one instance."""
    x, axes = g[found["x"]], found["sum"]["axes"]
    weights = _weights_of(g, found, x.shape[-2:])
    if x.rank < 3 or axes != (*range(1, x.rank - 2), x.rank - 1) or not weights:
        return None
    groups, channels = least(x.shape[-2]), product(x.shape[-2:])
    first = g.move_axis(g.reshape(x, (*x.shape[:-2], channels)), x.rank - 2, 1)
    rows = g.reshape(first, (x.shape[0], groups, product(x.shape[axis] for axis in axes)))
    plain = [g.array(np.full(groups, number), x.dtype) for number in (1, 0)]
    epsilon = number_in(found["epsilon"])
    y = g("InstanceNormalization", rows, *plain, shape=rows.shape, epsilon=epsilon)
    y = g.reshape(y, first.shape)
    for op, weight in zip(("Mul", "Add"), weights, strict=False):
        y = g(op, y, g.reshape(weight, (channels, *[1] * (first.rank - 2))))
    return g.reshape(g.move_axis(y, 1, first.rank - 1), x.shape)


def _rms_norm(g: Builder, node: Node) -> Value | None:
    """Before opset 23, uses the sequence of operators that ONNX Runtime fuses into one kernel."""
    found = _norm_in(node, _RMS_NORMS)
    if not found or found["sum"]["axes"] != (len(node.shape) - 1,):
        return None
    x, epsilon = g[found["x"]], number_in(found["epsilon"])
    if g.has("RMSNormalization") and (ones := _weights_of(g, found, x.shape[-1:])):
        return g("RMSNormalization", x, *ones, epsilon=epsilon)
    mean = reduce(g, "Mean", g("Pow", x, 2), [x.rank - 1])
    return g("Div", x, g("Sqrt", g("Add", mean, epsilon)))


def _batch_norm(g: Builder, node: Node) -> Value | None:
    """Writes `(x - mean) * factor + offset`, with a variance that makes ONNX's divisor 1."""
    found = _find(node, _BATCH_NORM)
    if not found or len(node.shape) < 2:
        return None
    vectors = [found[name] for name in ("factor", "offset", "mean")]
    shapes = {(1,) * (len(node.shape) - len(x.shape)) + x.shape for x in vectors}
    axes = [axis for axis, dim in enumerate(next(iter(shapes))) if dim != 1]
    if len(shapes) > 1 or len(axes) != 1 or axes == [0] or not all(x.compute for x in vectors):
        return None
    arrays = [np.ravel(x.compute()) for x in vectors if x.compute]
    x, epsilon = g.move_axis(g[found["x"]], axes[0], 1), 2.0**-10
    arrays.append(np.full_like(arrays[0], 1 - epsilon))
    y = g("BatchNormalization", x, *map(g.array, arrays), shape=x.shape, epsilon=epsilon)
    return g.move_axis(y, 1, axes[0])


def _mean(g: Builder, node: Node) -> Value | None:
    found = match(node, ("divide", ("reshape", ("sum:reduce", "x")), "count"))
    found = found or match(node, ("divide", ("sum:reduce", "x"), "count"))
    if not found or node.dtype != "float32" or found["sum"]["fold"] != "add":
        return None
    if not _counts_terms(found["count"], found["sum"]) or node.inputs[0].op == "broadcast":
        return None
    return g.reshape(reduce(g, "Mean", g[found["x"]], found["sum"]["axes"]), node.shape)


FUSIONS: dict[str, list[Callable[[Builder, Node], Value | None]]] = {
    "where": [_activation, _rectifier],
    "maximum": [_activation],
    "multiply": [_activation, _layer_norm, _rms_norm],
    "divide": [_activation, _softmax, _mean],
    "subtract": [_softmax],
    "add": [_activation, _layer_norm, _batch_norm],
}
