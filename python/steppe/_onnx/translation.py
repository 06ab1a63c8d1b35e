"""Turns a graph into ONNX values: each primitive by its rule, unless it ends a known pattern."""

from collections.abc import Sequence

from steppe._onnx import (
    arranging,
    control,
    elementwise,
    fused_cells,
    fused_integers,
    fused_layers,
    fused_windows,
    reducing,
    special,
    windows,
)
from steppe._onnx.builder import Builder
from steppe._onnx.graph import Body, Node, in_order
from steppe._onnx.sizes import Formulas
from steppe._onnx.values import FAULT, INPUT, Value, unexpanded

_ELEMENTWISE = elementwise.RULES | special.RULES
_RULES = arranging.RULES | reducing.RULES | windows.RULES
_FUSIONS = (fused_integers.FUSIONS, fused_windows.FUSIONS, fused_layers.FUSIONS)
_WITHOUT_OPERATOR = ("parameter", "result", "identity", "custom_gradient")

# Every primitive is in one of these two, which a test checks.
TRANSLATED = frozenset([*_RULES, *_ELEMENTWISE, *control.RULES, *_WITHOUT_OPERATOR])
REFUSED = {
    name: reason
    for names, reason in {
        "i0e i1e polygamma gammainc gammainc_slope": "ONNX has no such function.",
        "cholesky solve solve_lower solve_upper lu eig eigh svd": (
            "ONNX has no operator that solves or decomposes a matrix."
        ),
        "all_reduce": "an ONNX model runs in one process.",
        "print": "an ONNX model cannot print.",
        "call convolve row_blocks sum_products": "the engine makes it only after tracing.",
    }.items()
    for name in names.split()
}


def translate(
    graph: Body[Node], formulas: Formulas, groups: Sequence[Sequence[tuple[int, int]]], opset: int
) -> Body[Value]:
    """`groups` lists, for each size, the (input, axis) that have it. Raises Refusal or Mismatch."""
    inputs = [Value(INPUT, [], x.dtype, x.shape) for x in graph.parameters]
    g = Builder(formulas, [(inputs[group[0][0]], group[0][1]) for group in groups], opset)
    g.values.update(zip(graph.parameters, inputs, strict=True))
    results = _walk(g, graph.results)
    for value in in_order(results):
        if value.op == FAULT:
            raise value.attributes["error"]()
    return Body(inputs, results)


def _walk(g: Builder, results: Sequence[Node]) -> list[Value]:
    several: dict[Node, list[Value]] = {}
    for node in in_order(results, g.depth):
        if node.depth > g.depth or node in g.values:
            continue
        g.node = node
        if node.bodies:
            cell = fused_cells.recurrent(g, node) if node.op == "scan" else None
            several[node] = cell or control.RULES[node.op](g, node, _walk)
            continue
        value = (
            several[node.inputs[0]][node["index"]] if node.op == "result" else _value_of(g, node)
        )
        g.values[node] = value
        # Explained now, so that the formulas of later lengths can use these.
        for dim in (*value.shape, *node.shape):
            g.formulas.explain(dim)
    return [g[result] for result in results]


def _value_of(g: Builder, node: Node) -> Value:
    if node.op in ("windows", "pick_at_max"):
        windows.explain_padding(g, node)
    for fusions in _FUSIONS:
        for fuse in fusions.get(node.op, ()):
            if value := fuse(g, node):
                return value
    operands = [g[x] for x in node.inputs]
    if node.op in _ELEMENTWISE:
        return g.expand(_ELEMENTWISE[node.op](g, *map(unexpanded, operands)), node.shape)
    if node.op in _RULES:
        return _RULES[node.op](g, node, *operands)
    if node.compute:
        return g.known(node)
    return g.refusal(f'{REFUSED[node.op]} format="steppe" can hold it.', node.dtype, node.shape)
