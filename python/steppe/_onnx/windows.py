"""The primitives over sliding windows, where they are not part of a convolution or pooling."""

from collections.abc import Callable, Iterator

from steppe._onnx.arranging import put
from steppe._onnx.builder import Builder, replaced
from steppe._onnx.graph import Node
from steppe._onnx.reducing import argmax, reduce
from steppe._onnx.sizes import Dim, Shape, combined, is_static, product
from steppe._onnx.values import Value


def spans(node: Node) -> list[Dim]:
    """The extent of a window along each axis, with its dilation."""
    return [
        (n - 1) * apart + 1 for n, apart in zip(node["lengths"], node["dilations"], strict=True)
    ]


def same_padding(node: Node, shape: Shape) -> tuple[Shape, Shape]:
    """The starts and the padded shape that padding="same" gives to an operand of this shape."""
    starts: list[Dim] = [0] * len(shape)
    padded = list(shape)
    for axis, (span, stride) in enumerate(
        zip(spans(node), node["strides"], strict=True), node["axis"]
    ):
        extra = combined(max, (shape[axis] - 1) // stride * stride + span - shape[axis], 0)
        starts[axis], padded[axis] = extra // 2, shape[axis] + extra
    return tuple(starts), tuple(padded)


def explain_padding(g: Builder, node: Node) -> None:
    """Translates a "same" padding again with exact formulas, since its widths are hard to fit."""
    pad = node.inputs[0]
    if pad.op == "pad" and set(pad["step"]) == {1} and is_static(*node["strides"]):
        starts, shape = same_padding(node, pad.inputs[0].shape)
        is_same = (starts, shape) == (pad["start"], pad.shape)
        if is_same and all(map(g.formulas.explain, (*starts, *shape))) and pad.depth == g.depth:
            g.values[pad] = g.pad(g[pad.inputs[0]], starts, shape, pad["fill"])


def window_counts(g: Builder, node: Node, source: Shape) -> list[Dim]:
    """The number of windows along each sliding axis. `g.formulas` learns these exact formulas."""
    axes = zip(source[node["axis"] :], spans(node), node["strides"], strict=False)
    counts = [(length - span) // stride + 1 for length, span, stride in axes]
    for count in counts:
        g.formulas.explain(count)
    return counts


def _positions(g: Builder, node: Node, source: Shape) -> Iterator[Value]:
    """For each sliding axis, where each element of each window lies."""
    counts = window_counts(g, node, source)
    for count, length, stride, apart in zip(
        counts, node["lengths"], node["strides"], node["dilations"], strict=True
    ):
        starts = g("Mul", g.reshape(g.range(count), (count, 1)), g.scalar(stride))
        yield g("Add", starts, g("Mul", g.range(length), apart))


def _windows(g: Builder, node: Node, x: Value) -> Value:
    first, rank = node["axis"], len(node["lengths"])
    for i, positions in enumerate(_positions(g, node, x.shape)):
        x = g.gather(x, positions, first + 2 * i)
    end = first + 2 * rank
    apart = [*range(first, end, 2), *range(first + 1, end, 2)]
    return g.transpose(x, [*range(first), *apart, *range(end, x.rank)])


def _add_windows(g: Builder, node: Node, x: Value) -> Value:
    first, rank = node["axis"], len(node["lengths"])
    paired = [first + i + offset for i in range(rank) for offset in (0, rank)]
    x = g.transpose(x, [*range(first), *paired, *range(first + 2 * rank, x.rank)])
    for axis, positions in enumerate(_positions(g, node, node.shape), first):
        count = product(positions.shape)
        x = g.reshape(x, (*x.shape[:axis], count, *x.shape[axis + 2 :]))
        zeros = g.expand(g.array(0, x.dtype), replaced(x.shape, axis, node.shape[axis]))
        indices = g.reshape(positions, replaced((1,) * x.rank, axis, count))
        x = put(g, "add", zeros, indices, x, axis)
    return x


def _at_maxima(g: Builder, node: Node, keys: Value, values: Value) -> Value:
    """Marks the first maximum of each window, and picks or adds the values there."""
    windows = _windows(g, node, keys)
    axis, rank = node["axis"] + len(node["lengths"]), len(node["lengths"])
    count = product(node["lengths"])
    flat = (*windows.shape[:axis], count, *windows.shape[axis + rank :])
    places = g.reshape(g.range(count), replaced((1,) * len(flat), axis, count))
    marks = g("Equal", argmax(g, g.reshape(windows, flat), axis), places)
    if node.op == "pick_at_max":
        marked = g("Where", marks, g.reshape(_windows(g, node, values), flat), 0)
        return g.reshape(reduce(g, "Sum", marked, [axis]), node.shape)
    marked = g("Where", marks, g.reshape(values, replaced(flat, axis, 1)), 0)
    return _add_windows(g, node, g.reshape(marked, windows.shape))


RULES: dict[str, Callable[..., Value]] = {
    "windows": _windows,
    "add_windows": _add_windows,
    "pick_at_max": _at_maxima,
    "add_at_max": _at_maxima,
}
