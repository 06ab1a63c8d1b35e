"""Finds the scans that are ONNX's LSTM, GRU or RNN, however their gates are spelt.

Any other cell stays a Loop.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steppe._onnx.builder import Builder
from steppe._onnx.fused_layers import RELU
from steppe._onnx.graph import Node, unbroadcast
from steppe._onnx.patterns import Found, match, matches
from steppe._onnx.reducing import ranked
from steppe._onnx.sizes import is_static, least
from steppe._onnx.values import Value
from steppe.typing import Array

# An affine function: a matrix for each node that it multiplies, and under None a row to add.
Terms = dict[Node | None, Array]
# The ONNX operator, its attributes, its gates' terms in ONNX's order, and its state nodes.
Cell = tuple[str, dict[str, Any], list[Terms], list[Node]]
# The outputs of all steps, and the last states.
Run = tuple[Value, list[Value]]

_ACTIVATIONS = {"Sigmoid": ("sigmoid", "x"), "Tanh": ("tanh", "x"), "Relu": RELU}
_LSTM_MEMORY = ("add", ("multiply", "forget", "c"), ("multiply", "input", "new"))
_GRU = ("add", ("multiply", "update", "h"), ("multiply", ("subtract", 1, "update"), "new"))
# In `Terms`, the key of the recurrent bias that a GRU's reset gate multiplies.
_INNER = Node("", (), "", ())


def _terms(node: Node, sources: Sequence[Node]) -> Terms | None:
    """The node as an affine function of the sources, or None if it is not one."""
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
    """A gate's activation and affine terms. The terms are empty if the node is not a gate."""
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


def _unmasked(result: Node, mask: Node, otherwise: Any, known: Found) -> Node:
    """For `where(mask, new, otherwise)` gives `new`, and for any other node the node itself."""
    pattern = ("where", ("column:reshape", "mask"), "new", otherwise)
    for found in matches(result, pattern, known | {"mask": mask}):
        if found["column"].shape == (*mask.shape, 1) and found["new"].shape == result.shape:
            return found["new"]
    return result


def _run(
    g: Builder, cell: Cell, x: Node, sequence: Value, initial: list[Value], **more: Any
) -> Run:
    op, options, gates, (h, *_) = cell

    def stacked(key: Node | None, depth: Any) -> Array:
        zeros = np.zeros((depth, least(h.shape[1])), "float32")
        return np.concatenate([terms.get(key, zeros) for terms in gates], 1)

    weights = [g.array(stacked(each, each.shape[1]).T[None]) for each in (x, h)]
    biases = g.array(np.concatenate([stacked(None, 1), stacked(_INNER, 1)], 1))
    states = [g.reshape(each, (1, *h.shape)) for each in initial]
    inputs = [sequence, *weights, biases, more.pop("lengths", None), *states]
    count, steps = 1 + len(states), sequence.shape[0]
    whole = g(op, *inputs, shape=(), outputs=count, hidden_size=h.shape[1], **options, **more)
    stack = g.reshape(g.output(whole, 0, h.dtype, (steps, 1, *h.shape)), (steps, *h.shape))
    final = [g.output(whole, i, h.dtype, (1, *h.shape)) for i in range(1, count)]
    return stack, [g.reshape(each, h.shape) for each in final]


def _run_masked(g: Builder, cell: Cell, scan: Node, initial: list[Value]) -> Run:
    """ONNX masks only the ends of rows, so unmasked steps move to each row's front and back."""
    x, mask = (g.flip(g[each], 0) if scan["reverse"] else g[each] for each in scan.inputs[-2:])
    steps, rows = mask.shape

    def at_times(table: Value, times: Value) -> Value:
        flat = g.reshape(table, (table.shape[0] * rows, table.shape[2]))
        return g.gather(flat, g("Add", g("Mul", times, g.scalar(rows)), g.range(rows)))

    packed = at_times(x, ranked(g, mask, 0, steps, is_largest=True))
    counts = g("CumSum", g.cast(mask, "int64"), g.scalar(0), shape=mask.shape)
    lengths = g.cast(g.gather(counts, g.scalar(-1)), "int32")
    stack, final = _run(g, cell, scan.bodies[0].parameters[-2], packed, initial, lengths=lengths)
    stack = at_times(g.concat([g.reshape(initial[0], (1, *stack.shape[1:])), stack], 0), counts)
    is_empty = g.reshape(g("Equal", lengths, 0), (rows, 1))
    final = [g("Where", is_empty, *pair) for pair in zip(initial, final, strict=True)]
    return g.flip(stack, 0) if scan["reverse"] else stack, final


def recurrent(g: Builder, node: Node) -> list[Value] | None:
    """A scan's results as one recurrent operator, or None if its body is no known cell."""
    (body,), carries = node.bodies, node["carries"]
    if not carries or node["xs"] not in (1, 2) or len(body.results) != carries + node["ys"]:
        return None
    states, (x, *masks) = body.parameters[:carries], body.parameters[carries:]
    is_plain = all(
        each.dtype == "float32" and len(each.shape) == 2 and is_static(each.shape[1])
        for each in (*states, x)
    )
    if not is_plain or least(node["length"]) < 1 or states[0].shape != states[-1].shape:
        return None
    news = kept = body.results[:carries]
    for mask in masks:
        news = [_unmasked(a, mask, "old", {"old": b}) for a, b in zip(kept, states, strict=True)]
        if mask.shape != x.shape[:1] or set(news) & set(kept):
            return None
    cell = next(_cells(x, states, news), None)
    if cell is None or x.shape[0] != states[0].shape[0]:
        return None
    order = [states.index(each) for each in cell[-1]]
    initial = [g[node.inputs[i]] for i in order]
    if masks:
        stack, final = _run_masked(g, cell, node, initial)
    else:
        direction = "reverse" if node["reverse"] else "forward"
        stack, final = _run(g, cell, x, g[node.inputs[-1]], initial, direction=direction)
    results = [final[order.index(i)] for i in range(carries)]
    for y in body.results[carries:]:
        if y is kept[order[0]]:
            results.append(stack)
            continue
        # With `zero_output_for_mask`, the output is the new state, or zero at a masked step.
        shown = _unmasked(y, masks[0], 0, {}) if masks else y
        if shown is y or shown is not news[order[0]]:
            return None
        is_unmasked = g.reshape(g[node.inputs[-1]], (*stack.shape[:2], 1))
        results.append(g("Where", is_unmasked, stack, 0))
    return results
