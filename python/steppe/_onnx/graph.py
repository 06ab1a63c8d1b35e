"""The engine's graph, as the writer sees it."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from steppe import _engine
from steppe._onnx.sizes import Shape
from steppe.typing import Array


class _Linked(Protocol):
    """A node or a value. `depth` counts the loops and branches around it."""

    depth: int

    def needs(self) -> Sequence[Self]: ...


T = TypeVar("T", bound=_Linked)


@dataclass(frozen=True)
class Body(Generic[T]):
    """A graph or subgraph. It refers to outer values directly, as an ONNX subgraph does."""

    parameters: Sequence[T]
    results: Sequence[T]


@dataclass(eq=False, repr=False, slots=True)
class Node:
    op: str
    inputs: tuple["Node", ...]
    dtype: str
    shape: Shape
    fields: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    depth: int = 0
    bodies: tuple["Body[Node]", ...] = ()
    # Computes the node's value. None if the value depends on the function's inputs.
    compute: Callable[[], Array] | None = None

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def needs(self) -> Sequence["Node"]:
        return (*self.inputs, *(result for body in self.bodies for result in body.results))

    @property
    def title(self) -> str:
        return f"{self.op} (in {self.label})" if self.label else self.op


class Refusal(ValueError):
    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(f"export: cannot write {node.title} as ONNX: {reason}")


def in_order(results: Iterable[T], depth: int = 0) -> list[T]:
    """All that the results need at this depth or deeper, in topological order."""
    ordered: list[T] = []
    seen: set[T] = set()
    stack = [(result, False) for result in reversed(list(results))]
    while stack:
        item, is_ready = stack.pop()
        if is_ready:
            ordered.append(item)
        elif item not in seen and item.depth >= depth:
            seen.add(item)
            stack.append((item, True))
            stack += [(needed, False) for needed in reversed(item.needs())]
    return ordered


def unbroadcast(node: Node) -> Node:
    while node.op == "broadcast":
        node = node.inputs[0]
    return node


def number_in(node: Node) -> Any:
    """The constant that fills the node, or None."""
    node = unbroadcast(node)
    return node["value"].item() if node.op == "constant" else None


def read(traced: _engine.TracedGraph) -> Body[Node]:
    """Converts the engine's description of a trace. Refuses a function that has state."""
    nodes, results = traced.describe()
    operands, assigned = traced.operands, traced.assigned()
    count = sum(op == "parameter" for op, *_ in nodes) - len(operands)
    given = [_parameter(nodes[i], i, 0) for i in range(count)]
    for i, (tensor, identity) in enumerate(zip(operands, traced.identities(), strict=True)):
        _, _, _, dtype, shape, _, _ = nodes[count + i]
        compute = functools.partial(np.asarray, tensor)
        if i in assigned:
            given.append(Node("state", (), dtype, shape))
        elif shape == ():
            given.append(Node("constant", (), dtype, (), {"value": compute()}, compute=compute))
        else:
            given.append(Node("array", (), dtype, shape, {"identity": identity}, compute=compute))
    graph = Body(given[:count], _read_nodes(nodes, results, given, 0, traced))
    for node in in_order(graph.results) if assigned else ():
        if node.op == "state" or any(x.op == "state" for x in node.needs()):
            user = next((x for x in in_order(graph.results) if node in x.needs()), node)
            raise Refusal(
                user,
                "it reads a variable that the function assigns, as a stateful layer or a random "
                "draw does, and an ONNX model keeps nothing between calls. Make the state or the "
                "random key an input, as with `initial_state` and `return_state`, or use "
                'format="steppe".',
            )
    return graph


def _parameter(described: Any, index: int, depth: int) -> Node:
    _, _, _, dtype, shape, _, _ = described
    return Node("parameter", (), dtype, shape, {"position": (depth, index)}, depth=depth)


def _read_nodes(
    described: Any, results: Any, given: list[Node], depth: int, traced: _engine.TracedGraph
) -> list[Node]:
    nodes = list(given)
    for op, label, positions, dtype, shape, fields, bodies in described[len(given) :]:
        node = Node(op, tuple(nodes[i] for i in positions), dtype, shape, fields, label, depth)
        if op == "constant":
            bits = np.array(fields.pop("bits"), "uint64").astype(f"u{np.dtype(dtype).itemsize}")
            fields["value"] = bits.view(dtype)
            node.compute = fields["value"].copy
        elif bodies:
            _read_bodies(node, bodies, traced)
        elif depth == 0 and all(x.compute for x in node.inputs):
            node.compute = functools.partial(_value_at, traced, len(nodes))
        elif op in _MOVES and all(x.compute for x in node.inputs):
            node.compute = functools.partial(_moved, node)
        nodes.append(_simplified(node))
    return [nodes[i] for i in results]


def _value_at(traced: _engine.TracedGraph, position: int) -> Array:
    return np.asarray(traced.value_at(position))


def _gathered(node: Node, table: Array, indices: Array) -> Array:
    batch = node["batch"]
    rows = table.reshape(-1, table.shape[batch], math.prod(table.shape[batch + 1 :]))
    picked = np.take_along_axis(rows, indices.reshape(len(rows), -1, 1), 1)
    return picked.reshape(indices.shape + table.shape[batch + 1 :])


# The ops that are folded inside a body. The engine leaves a gather, such as that of int4 scales, in
# a loop, because it may fail and the loop may take no step.
_MOVES: dict[str, Callable[..., Array]] = {
    "gather": _gathered,
    "cast": lambda node, x: x.astype(node.dtype),
    "reshape": lambda node, x: x.reshape(node.shape),
    "transpose": lambda node, x: x.transpose(node["axes"]),
    "broadcast": lambda node, x: np.broadcast_to(x, node.shape),
}


def _moved(node: Node) -> Array:
    return _MOVES[node.op](node, *(x.compute() for x in node.inputs if x.compute))


def _read_bodies(node: Node, bodies: Any, traced: _engine.TracedGraph) -> None:
    """Reads a loop's or branch's bodies. Operands that they only read become the outer nodes."""
    own = 0 if node.op == "cond" else node["carries"] + node["xs"]
    kept = 1 if node.op == "cond" else own
    depth = node.depth + 1
    for nodes, results in bodies:
        parameters = [_parameter(nodes[i], i, depth) for i in range(own)]
        given = [*parameters, *node.inputs[kept:]]
        node.bodies += (Body(parameters, _read_nodes(nodes, results, given, depth, traced)),)
    node.inputs = node.inputs[:kept]


def _simplified(node: Node) -> Node:
    """Drops the nodes that matter only to gradients, and merges a padding with its fill value."""
    first = node.inputs[0] if node.inputs else node
    if node.op == "identity" or (node.op == "reshape" and node.shape == first.shape):
        return first
    if node.op == "result" and first.op == "custom_gradient":
        return first.inputs[int(first["index"] + node["index"])]
    if node.op == "pad":
        node.fields["fill"] = 0
    if node.op == "where" and first.op == "pad" and number_in(first.inputs[0]) is True:
        _, padded, fill = node.inputs
        is_alike = padded.op == "pad" and padded.inputs[0].shape == first.inputs[0].shape
        if is_alike and padded.fields == first.fields and (number := number_in(fill)) is not None:
            node.op, node.inputs = "pad", padded.inputs
            node.fields = padded.fields | {"fill": number}
    return node
