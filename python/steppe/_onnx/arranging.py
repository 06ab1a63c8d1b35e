"""The primitives that make, move and index elements."""

from collections.abc import Callable, Sequence

from steppe._onnx.builder import Builder, replaced
from steppe._onnx.graph import Node
from steppe._onnx.numbers import sized_number
from steppe._onnx.sizes import Dim, Shape, product
from steppe._onnx.values import Value, unexpanded

_REDUCTIONS = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}
_BEYOND_ANY_LENGTH = 2**31 - 1


def _runs(g: Builder, node: Node) -> Value:
    """An array of arithmetic progressions, which `alignment` has found."""
    runs = [
        g("Add", g("Mul", g.range(count), step), g.scalar(first))
        for first, step, count in node["runs"]
    ]
    return g.reshape(g.cast(g.concat(runs, 0), node.dtype), node.shape)


def _reshape(g: Builder, node: Node, x: Value) -> Value:
    for first in range(x.rank):
        for end in range(first + 2, x.rank + 1):
            if (merged := product(x.shape[first:end])) in node.shape:
                g.formulas.explain(merged)
    return g.reshape(x, node.shape)


def _pad(g: Builder, node: Node, x: Value) -> Value:
    starts = list(node["start"])
    for axis, step in enumerate(node["step"]):
        count = x.shape[axis]
        if step < 0:
            x, starts[axis] = g.flip(x, axis), starts[axis] + (count - 1) * step
        if (apart := abs(step)) > 1:
            x = g.reshape(x, replaced(x.shape, axis, count, 1))
            x = g.pad(x, (0,) * x.rank, replaced(x.shape, axis + 1, apart), node["fill"])
            x = g.reshape(x, (*x.shape[:axis], count * apart, *x.shape[axis + 2 :]))
            x = g.slice_axis(x, axis, 0, (count - 1) * apart + 1 if count != 0 else 0)
    return g.pad(x, tuple(starts), node.shape, node["fill"])


def _indices(g: Builder, indices: Value, wraps: bool) -> Value:
    """ONNX wraps all negative indices. Unless the op does too, they are sent out of range."""
    indices = unexpanded(indices)
    if wraps:
        return indices
    return g("Where", g("Less", indices, 0), _BEYOND_ANY_LENGTH, indices)


def take(g: Builder, table: Value, indices: Value, batch: int, shape: Shape) -> Value:
    """Gathers from a table (B..., n, R...) at indices that broadcast to `shape`, (B..., I...)."""
    own = (1,) * (len(shape) - indices.rank) + indices.shape
    if all(dim == 1 for dim in own[:batch]):
        return g.gather(table, g.expand(g.reshape(indices, own[batch:]), shape[batch:]), batch)
    indices = g.cast(g.reshape(g.expand(indices, shape), (*shape, 1)), "int64")
    result = (*shape, *table.shape[batch + 1 :])
    return g("GatherND", table, indices, shape=result, batch_dims=batch)


def _gather(g: Builder, node: Node, table: Value, indices: Value) -> Value:
    return take(g, table, _indices(g, indices, node["wraps"]), node["batch"], indices.shape)


def put(g: Builder, fold: str, base: Value, indices: Value, updates: Value, axis: int) -> Value:
    """Scatters with operands of equal rank. ONNX Runtime applies repeated indices in order."""
    indices, dtype = g.expand(indices, updates.shape), base.dtype
    if dtype == "float16":
        base, updates = g.cast(base, "float32"), g.cast(updates, "float32")
    reduction = {"reduction": _REDUCTIONS[fold]} if fold in _REDUCTIONS else {}
    if fold in ("maximum", "minimum") and g.opset < 18:
        return g.refusal("it needs opset_version=18 or more.", dtype, base.shape)
    result = g("ScatterElements", base, indices, updates, shape=base.shape, axis=axis, **reduction)
    return g.cast(result, dtype)


def _scatter(g: Builder, node: Node, base: Value, indices: Value, updates: Value) -> Value:
    axis = node["batch"]
    count = product(indices.shape[axis:])
    flat = (*base.shape[:axis], count, *[1] * (base.rank - axis - 1))
    indices = g.reshape(g.expand(_indices(g, indices, node["wraps"]), indices.shape), flat)
    updates = g.reshape(updates, replaced(base.shape, axis, count))
    return put(g, node["fold"], base, g.cast(indices, "int64"), updates, axis)


def _check_index(g: Builder, node: Node, indices: Value) -> Value:
    """ONNX has no assertion, so this gathers from the valid positions, which fails for others."""
    (extent,) = node["step"]
    positions = g.range(node["count"] - extent + 1)
    wanted = _indices(g, indices, node["wraps"] and extent == 1)
    return g.expand(g.gather(positions, wanted), indices.shape)


def _corner(g: Builder, node: Node, offsets: Sequence[Value]) -> list[Value]:
    """The start of a dynamic slice along each axis, as vectors of one element."""
    starts = [g.dims([start]) for start in node["start"]]
    for axis, offset in zip(node["axes"], offsets, strict=True):
        starts[axis] = g.reshape(offset, (1,))
    return starts


def _between(g: Builder, x: Value, axis: int, start: Value, end: Value, count: Dim) -> Value:
    return g("Slice", x, start, end, g.dims([axis]), shape=replaced(x.shape, axis, count))


def _slice_at(g: Builder, node: Node, x: Value, *offsets: Value) -> Value:
    for axis, start in enumerate(_corner(g, node, offsets)):
        if (count := node.shape[axis]) != x.shape[axis] or axis in node["axes"]:
            x = _between(g, x, axis, start, g("Add", start, g.dims([count])), count)
    return x


def _update_slice(g: Builder, node: Node, base: Value, block: Value, *offsets: Value) -> Value:
    """Along each axis in turn, concatenates the block with what lies before and after it."""
    starts = _corner(g, node, offsets)

    def updated(x: Value, axis: int) -> Value:
        if axis == x.rank:
            return g("Add", x, block) if node["fold"] == "add" else block
        count, length = block.shape[axis], x.shape[axis]
        if count == length and axis not in node["axes"]:
            return updated(x, axis + 1)
        start, end = starts[axis], g("Add", starts[axis], g.dims([count]))
        # The two outer lengths are dynamic. The declared ones are placeholders with the right sum.
        before = _between(g, x, axis, g.dims([0]), start, 0)
        after = _between(g, x, axis, end, g.dims([length]), length - count)
        inside = updated(_between(g, x, axis, start, end, count), axis + 1)
        return g.concat([before, inside, after], axis)

    return updated(base, 0)


RULES: dict[str, Callable[..., Value]] = {
    "constant": lambda g, node: g.array(node["value"]),
    "array": lambda g, node: g.known(node),
    "sized_number": sized_number,
    "runs": _runs,
    "iota": lambda g, node: g.cast(g.range(node.shape[0]), node.dtype),
    "broadcast": lambda g, node, x: g.expand(x, node.shape),
    "reshape": _reshape,
    "transpose": lambda g, node, x: g.transpose(x, node["axes"]),
    "slice": lambda g, node, x: g.slice(x, node["start"], node["step"], node.shape),
    "pad": _pad,
    "concatenate": lambda g, node, *parts: g.concat(parts, node["axis"]),
    "gather": _gather,
    "scatter": _scatter,
    "check_index": _check_index,
    "slice_at": _slice_at,
    "update_slice": _update_slice,
}
