"""Joins a function's graphs at several sizes into one, with Sizes where their lengths differ."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from steppe._onnx.graph import Body, Node
from steppe._onnx.sizes import Dim, dim_of, is_static, least

Nodes = tuple[Node, ...]

# The engine omits these ops where they would change nothing, which may be so at only some sizes.
_VIEWS = ("broadcast", "reshape", "slice", "pad")
# The fields of a node that may differ between the traces.
_SIZED_FIELDS = ("start", "step", "length", "count", "index", "lengths", "strides")
# An array of more arithmetic progressions than this is taken for arbitrary data.
_MOST_RUNS = 16


class Mismatch(Exception):
    """No single graph serves all the traces. `odd` has the indices of the outliers, if any."""

    def __init__(self, node: Node, difference: str, odd: Iterable[int] = ()) -> None:
        super().__init__(f"{node.title} {difference}")
        self.odd = set(odd)


def align(graphs: Sequence[Body[Node]]) -> Body[Node]:
    return _Aligner().run(graphs)


class _Aligner:
    """Walks the graphs in step. Each tuple of corresponding nodes becomes one joined node."""

    def __init__(self) -> None:
        self._joined: dict[Nodes, Node] = {}

    def run(self, graphs: Sequence[Body[Node]]) -> Body[Node]:
        blamed = Node("the function", (), "", ())
        _require_equal(blamed, [len(graph.results) for graph in graphs], "has other outputs")
        stack: list[tuple[Nodes, Nodes | None]] = [(key, None) for key in _ends_of(graphs)]
        while stack:
            key, alike = stack.pop()
            if key in self._joined:
                continue
            if alike is not None:
                self._joined[key] = self._join(alike)
                continue
            stack.append((key, alike := _made_alike(key)))
            needs = list(zip(*(node.inputs for node in alike), strict=True))
            for bodies in zip(*(node.bodies for node in alike), strict=True):
                needs += _ends_of(bodies)
            stack += [(needed, None) for needed in needs]
        return self._body(graphs)

    def _all(self, lists: Iterable[Sequence[Node]]) -> Nodes:
        return tuple(self._joined[key] for key in zip(*lists, strict=True))

    def _body(self, bodies: Sequence[Body[Node]]) -> Body[Node]:
        return Body(self._all(b.parameters for b in bodies), self._all(b.results for b in bodies))

    def _join(self, nodes: Nodes) -> Node:
        first = nodes[0]
        inputs = self._all(node.inputs for node in nodes)
        shape = _dims([node.shape for node in nodes])
        depth = max(node.depth for node in (*nodes, *inputs))
        bodies = tuple(map(self._body, zip(*(node.bodies for node in nodes), strict=True)))
        joined = Node(first.op, inputs, first.dtype, shape, {}, first.label, depth, bodies)
        if first.op == "constant":
            _join_numbers(joined, [node["value"] for node in nodes])
        elif first.op == "array":
            _join_arrays(joined, nodes)
        else:
            joined.fields = {name: _join_field(name, nodes) for name in first.fields}
        is_fixed = joined.op == first.op and shape == first.shape and all(x.compute for x in inputs)
        if is_fixed and (not inputs or joined.fields == first.fields):
            joined.compute = first.compute
        return joined


def _ends_of(bodies: Sequence[Body[Node]]) -> list[Nodes]:
    return list(zip(*((*body.parameters, *body.results) for body in bodies), strict=True))


def _dims(shapes: Sequence[Any]) -> tuple[Dim, ...]:
    return tuple(map(dim_of, zip(*shapes, strict=True)))


def _require_equal(node: Node, found: Sequence[Hashable], difference: str) -> None:
    if found.count(found[0]) < len(found):
        usual = Counter(found).most_common(1)[0][0]
        raise Mismatch(node, difference, (i for i, each in enumerate(found) if each != usual))


def _kind_of(node: Node) -> Hashable:
    kind = node.op, node.dtype, len(node.shape), len(node.inputs)
    if node.op in _VIEWS:
        return kind, node.label, len(node.inputs[0].shape)
    return kind, tuple((len(body.parameters), len(body.results)) for body in node.bodies)


def _views_in_a_row(node: Node) -> int:
    count = 0
    while node.op in _VIEWS:
        node, count = node.inputs[0], count + 1
    return count


def _made_alike(nodes: Nodes) -> Nodes:
    """Where only some traces have a view op, inserts one that changes nothing into the others."""
    kinds = list(map(_kind_of, nodes))
    if kinds.count(kinds[0]) == len(kinds):
        return nodes
    model = max(nodes, key=_views_in_a_row)
    if model.op in _VIEWS and len(model.shape) == len(model.inputs[0].shape):
        kind = _kind_of(model)
        nodes = tuple(x if _kind_of(x) == kind else _idle_view(model, x) for x in nodes)
    blamed = next((node for node in nodes if node.label), nodes[0])
    _require_equal(blamed, list(map(_kind_of, nodes)), "is not recorded alike")
    return nodes


def _idle_view(model: Node, x: Node) -> Node:
    fields = dict(model.fields)
    if "start" in fields:
        fields |= {"start": (0,) * len(x.shape), "step": (1,) * len(x.shape)}
    return Node(model.op, (x,), x.dtype, x.shape, fields, model.label, x.depth, (), x.compute)


def _join_field(name: str, nodes: Nodes) -> Any:
    found = [node[name] for node in nodes]
    first = nodes[0]
    if first.op in ("slice", "pad") and name in ("start", "step"):
        # A step is arbitrary along an axis of one element, and a start along an empty axis.
        counts: list[Any] = [(x if x.op == "slice" else x.inputs[0]).shape for x in nodes]
        dims = []
        for axis, values in enumerate(zip(*found, strict=True)):
            fewest = 2 if name == "step" else 1
            meant = {x for x, count in zip(values, counts, strict=True) if count[axis] >= fewest}
            dims.append(meant.pop() if len(meant) == 1 else dim_of(values))
        if name == "start" or all(
            is_static(n) or (first.op == "slice" and least(n) > 0) for n in dims
        ):
            return tuple(dims)
    elif name in _SIZED_FIELDS and first.op != "result":
        return _dims(found) if isinstance(found[0], tuple) else dim_of(found)
    _require_equal(first, list(map(repr, found)), f"has another {name}")
    return found[0]


def _join_numbers(joined: Node, numbers: Sequence[Any]) -> None:
    if len({number.tobytes() for number in numbers}) == 1:
        joined.op, joined.fields = "constant", {"value": np.asarray(numbers[0])}
    else:
        joined.op, joined.fields = "sized_number", {"values": [x.item() for x in numbers]}


def _join_arrays(joined: Node, nodes: Nodes) -> None:
    """Joins a NumPy array that may differ between the traces.

    If it does, it must be filled with one number, or consist of a few arithmetic progressions
    (*runs*).
    """
    if len({node["identity"] for node in nodes}) == 1:
        return
    arrays = [node.compute() for node in nodes if node.compute]
    first = arrays[0]
    if all(np.array_equal(_bits_in(x), _bits_in(first)) for x in arrays):
        return
    if all(x.size > 0 and (x == x.flat[0]).all() for x in arrays):
        number = Node("", (), joined.dtype, ())
        _join_numbers(number, [x.flat[0] for x in arrays])
        joined.op, joined.inputs = "broadcast", (number,)
        return
    runs = [_runs_in(x.ravel()) for x in arrays]
    longest = runs[max(range(len(arrays)), key=lambda i: arrays[i].size)]
    if longest is None:
        joined.op = "a NumPy array"
        raise Mismatch(joined, f"of shape {first.shape} is another one at each size")
    steps = [step for _, step, _ in longest]
    odd = [
        i
        for i, own in enumerate(runs)
        if own is None
        or len(own) != len(steps)
        or any(count > 1 and a != b for (_, a, count), b in zip(own, steps, strict=True))
    ]
    if odd:
        raise Mismatch(joined, "holds other numbers", odd)
    sized = [_dims(each) for each in zip(*filter(None, runs), strict=True)]
    joined.op = "runs"
    joined.fields = {"runs": [(a, step, n) for (a, _, n), step in zip(sized, steps, strict=True)]}


def _bits_in(array: Any) -> Any:
    return array.view(f"u{array.itemsize}")


def _runs_in(numbers: Any) -> list[tuple[int, int, int]] | None:
    """Splits integers into a few runs (first, step, count), or gives None if that fails."""
    if numbers.size == 0 or not (np.abs(numbers.astype("float64")) < 2**53).all():
        return None
    rest = numbers.astype("int64")
    if (rest != numbers).any():
        return None
    runs: list[tuple[int, int, int]] = []
    while len(rest) > 0 and len(runs) < _MOST_RUNS:
        steps = np.diff(rest)
        step = int(steps[0]) if len(steps) else 0
        count = 1 + int(np.argmax(np.append(steps != step, True)))
        runs.append((int(rest[0]), step, count))
        rest = rest[count:]
    return None if len(rest) else runs
