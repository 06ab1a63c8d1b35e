"""Finds the scans that are ONNX's LSTM, GRU or RNN, however their gates are spelt.

Any other cell, and any with a mask, stays a Loop.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steppe._onnx.builder import Builder
from steppe._onnx.fused_layers import RELU
from steppe._onnx.graph import Node, unbroadcast
from steppe._onnx.patterns import match, matches
from steppe._onnx.sizes import is_static, least
from steppe._onnx.values import Value
from steppe.typing import Array

# An affine function: a matrix for each node that it multiplies, and under None a row to add.
Terms = dict[Node | None, Array]
# The operator, its attributes, its gates' terms in its order, and the states that it takes.
Cell = tuple[str, dict[str, Any], list[Terms], list[Node]]

_ACTIVATIONS = {"Sigmoid": ("sigmoid", "x"), "Tanh": ("tanh", "x"), "Relu": RELU}
_LSTM_MEMORY = ("add", ("multiply", "forget", "c"), ("multiply", "input", "new"))
_GRU = ("add", ("multiply", "update", "h"), ("multiply", ("subtract", 1, "update"), "new"))
# The key of a bias that a GRU's reset gate multiplies.
_INNER = Node("", (), "", ())


def _terms(node: Node, sources: Sequence[Node]) -> Terms | None:
    width: Any = node.shape[-1]
    if (fixed := unbroadcast(node)).compute:
        row = fixed.compute()
        is_row = row.shape[:-1] in ((), (1,))
        return {None: np.broadcast_to(row, (1, width))} if is_row else None
    if node.op == "dot" and (node["batch"], node["contracted"]) == (0, 1):
        x, kernel = node.inputs
        parts = x.inputs if x.op == "concatenate" and x["axis"] == 1 else (x,)
        if (
            not kernel.compute
            or len(kernel.shape) != 2
            or len(set(parts) & {*sources}) < len(parts)
        ):
            return None
        widths: list[Any] = [part.shape[1] for part in parts]
        return dict(zip(parts, np.split(kernel.compute(), np.cumsum(widths)[:-1]), strict=True))
    if node.op == "slice" and node["step"] == (1, 1) and is_static(*node["start"], width):
        whole = (
            _terms(node.inputs[0], sources) if node.inputs[0].shape[0] == node.shape[0] else None
        )
        first = node["start"][1]
        return whole and {key: matrix[:, first : first + width] for key, matrix in whole.items()}
    if node.op == "add":
        a, b = (_terms(x, sources) for x in node.inputs)
        return a and b and {key: np.add(a.get(key, 0), b.get(key, 0)) for key in a | b}
    return None


def _activated(node: Node) -> tuple[str, Node]:
    """The activation's name and its operand. The name is empty if ONNX has none."""
    for name, pattern in _ACTIVATIONS.items():
        if (found := match(node, pattern)) and found["x"].shape == node.shape:
            return name, found["x"]
    return "", node


def _gate(node: Node, like: Node, sources: Sequence[Node]) -> tuple[str, Terms]:
    """Its activation and its terms, which are empty if it is no gate."""
    name, x = _activated(node)
    return name, (name and node.shape == like.shape and _terms(x, sources)) or {}


def _lstms(x: Node, states: Sequence[Node], results: Sequence[Node]) -> Iterator[Cell]:
    for h, c, next_h, next_c in ((*states, *results), (*states[::-1], *results[::-1])):
        for memory in matches(next_c, _LSTM_MEMORY, {"c": c}):
            for shown in matches(next_h, ("multiply", "output", "squashed"), {}):
                last, squashed = _activated(shown["squashed"])
                nodes = [memory["input"], shown["output"], memory["forget"], memory["new"]]
                names, gates = zip(*(_gate(node, h, [x, h]) for node in nodes), strict=True)
                if last and squashed is next_c and all(gates) and len(set(names[:3])) == 1:
                    yield "LSTM", {"activations": [*names[2:], last]}, list(gates), [h, c]


def _grus(x: Node, h: Node, result: Node) -> Iterator[Cell]:
    for found in matches(result, _GRU, {"h": h}):
        gating, update = _gate(found["update"], h, [x, h])
        last, total = _activated(found["new"])
        forms = [
            ("multiply", "reset", "inner"),
            ("inner:dot", ("kept:multiply", "reset", "h"), "_"),
        ]
        for resets_after, form in zip((1, 0), forms, strict=True):
            for parts in matches(total, ("add", "outer", form), found) if last and update else ():
                name, reset = _gate(parts["reset"], h, [x, h])
                source = h if resets_after else parts["kept"]
                if {parts["outer"].shape, parts["inner"].shape} != {h.shape}:
                    continue
                outer, inner = _terms(parts["outer"], [x]), _terms(parts["inner"], [source])
                if name == gating and reset and outer and inner and source in inner:
                    new = (
                        outer
                        | {h: inner[source]}
                        | ({_INNER: inner[None]} if None in inner else {})
                    )
                    options = {"activations": [name, last], "linear_before_reset": resets_after}
                    yield "GRU", options, [update, reset, new], [h]


def _cells(x: Node, states: Sequence[Node], results: Sequence[Node]) -> Iterator[Cell]:
    if len(states) == 2:
        yield from _lstms(x, states, results)
    elif len(states) == 1:
        yield from _grus(x, states[0], results[0])
        name, terms = _gate(results[0], states[0], [x, states[0]])
        if terms:
            yield "RNN", {"activations": [name]}, [terms], [states[0]]


def recurrent(g: Builder, node: Node) -> list[Value] | None:
    (body,), carries = node.bodies, node["carries"]
    if node["xs"] != 1 or len(body.results) != carries + node["ys"] or least(node["length"]) < 1:
        return None
    *states, x = body.parameters
    if not states or any(
        each.dtype != "float32" or len(each.shape) != 2 or not is_static(each.shape[1])
        for each in body.parameters
    ):
        return None
    cell = next(_cells(x, states, body.results[:carries]), None)
    if cell is None or x.shape[0] != states[0].shape[0] or states[0].shape != states[-1].shape:
        return None
    op, options, gates, order = cell
    h = order[0]
    if any(y is not body.results[states.index(h)] for y in body.results[carries:]):
        return None

    def stacked(key: Node | None, depth: Any) -> Array:
        zeros = np.zeros((depth, least(h.shape[1])), "float32")
        return np.concatenate([terms.get(key, zeros) for terms in gates], 1)

    weights = [g.array(stacked(each, each.shape[1]).T[None]) for each in (x, h)]
    biases = g.array(np.concatenate([stacked(None, 1), stacked(_INNER, 1)], 1))
    initial = [g.reshape(g[node.inputs[states.index(each)]], (1, *h.shape)) for each in order]
    options |= {"hidden_size": h.shape[1], "direction": "reverse" if node["reverse"] else "forward"}
    inputs = [g[node.inputs[-1]], *weights, biases, None, *initial]
    whole = g(op, *inputs, shape=(), outputs=1 + carries, **options)
    final = [g.output(whole, 1 + order.index(each), h.dtype, (1, *h.shape)) for each in states]
    stack = g.output(whole, 0, h.dtype, (node["length"], 1, *h.shape))
    ys = [g.reshape(stack, (node["length"], *h.shape))] * node["ys"]
    return [*(g.reshape(each, h.shape) for each in final), *ys]
