"""The primitives that work along axes: folds, sorts, products and Fourier transforms."""

from collections.abc import Callable, Sequence

import numpy as np

from steppe._onnx.builder import Builder, is_float, replaced
from steppe._onnx.graph import Node
from steppe._onnx.sizes import Dim, product
from steppe._onnx.values import Value

_FOLDS = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}


def reduce(g: Builder, kind: str, x: Value, axes: Sequence[int]) -> Value:
    shape = tuple(1 if axis in axes else dim for axis, dim in enumerate(x.shape))
    if g.has(op := f"Reduce{kind}", "axes"):
        return g(op, x, shape=shape, axes=list(axes))
    return g(op, x, g.dims(axes), shape=shape)


def _reduce(g: Builder, node: Node, x: Value) -> Value:
    # A mean's divisor will need a formula for this count.
    g.formulas.explain(product(x.shape[axis] for axis in node["axes"]))
    kind = _FOLDS[node["fold"]]
    if x.dtype == "bool":
        kind = {"Sum": "Max", "Prod": "Min"}.get(kind, kind)
    folded = reduce(g, kind, x, node["axes"])
    if kind in ("Sum", "Prod") or not is_float(x.dtype):
        return folded
    # A runtime's maximum or minimum may ignore a NaN.
    has_nan = g("IsNaN", reduce(g, "Sum", x if x.op == "Abs" else g("Abs", x), node["axes"]))
    return g("Where", has_nan, np.nan, folded)


def _with_nan_as(g: Builder, x: Value, number: float) -> Value:
    return g("Where", g("IsNaN", x), number, x) if is_float(x.dtype) else x


def argmax(g: Builder, x: Value, axis: int, is_largest: bool = True) -> Value:
    keys = _with_nan_as(g, x, np.inf if is_largest else -np.inf)
    op = "ArgMax" if is_largest else "ArgMin"
    return g(op, keys, dtype="int64", shape=replaced(x.shape, axis, 1), axis=axis)


def ranked(g: Builder, x: Value, axis: int, count: Dim, is_largest: bool) -> Value:
    """The indices of the `count` largest or smallest elements. TopK keeps equal ones in order."""
    keys, shape = _with_nan_as(g, x, np.inf), replaced(x.shape, axis, count)
    options = {"axis": axis, "largest": int(is_largest), "outputs": 2}
    both = g("TopK", keys, g.dims([count]), dtype="int64", shape=shape, **options)
    return g.output(both, 1, "int64", shape)


def _top_k(g: Builder, node: Node, x: Value) -> Value:
    if node["reverse"]:
        return g.refusal("TopK cannot put the last of equals first.", node.dtype, node.shape)
    return ranked(g, x, node["axis"], node["count"], node["fold"] == "maximum")


def as_matrices(g: Builder, node: Node, a: Value, b: Value) -> tuple[Value, Value]:
    """A product's operands, shaped for MatMul."""
    batch, contracted = node["batch"], node["contracted"]
    items, depth = a.shape[:batch], product(b.shape[batch : batch + contracted])
    rows, columns = a.shape[batch : a.rank - contracted], product(b.shape[batch + contracted :])
    if batch > 0 or not rows:
        rows = (product(rows),)
    return g.reshape(a, (*items, *rows, depth)), g.reshape(b, (*items, depth, columns))


def _dot(g: Builder, node: Node, a: Value, b: Value) -> Value:
    a, b = as_matrices(g, node, a, b)
    return g.reshape(g("MatMul", a, b, shape=(*a.shape[:-1], b.shape[-1])), node.shape)


def _fourier(g: Builder, node: Node, *parts: Value) -> Value:
    """DFT takes (signals, length, parts). The transposed transform exchanges the two parts."""
    is_transposed = node.op == "rfft_transposed"
    count, length = product(node.shape[:-2]), parts[0].shape[-1]
    columns = [g.reshape(part, (count, length, 1)) for part in parts]
    x = g.concat(columns[::-1] if is_transposed else columns, 2)
    if is_transposed:
        x = g.pad(x, (0, 0, 0), (count, length := node.shape[-1], 2))
    # ONNX Runtime's float32 transform loses two digits unless the length is a power of two.
    if not isinstance(length, int) or length & (length - 1):
        x = g.cast(x, "float64")
    y = g("DFT", x, shape=(count, node.shape[-1], 2), onesided=int(node.op == "rfft"))
    y = g.slice_axis(y, 2, 1, 1) if is_transposed else g.transpose(y, [0, 2, 1])
    return g.reshape(g.cast(y, node.dtype), node.shape)


RULES: dict[str, Callable[..., Value]] = {
    "reduce": _reduce,
    "argmax": lambda g, node, x: argmax(g, x, node["axis"], node["fold"] == "maximum"),
    "cumsum": lambda g, node, x: g("CumSum", x, g.scalar(node["axis"]), shape=x.shape),
    "argsort": lambda g, node, x: ranked(g, x, node["axis"], x.shape[node["axis"]], False),
    "top_k": _top_k,
    "dot": _dot,
    **dict.fromkeys(("fft", "rfft", "rfft_transposed"), _fourier),
}
