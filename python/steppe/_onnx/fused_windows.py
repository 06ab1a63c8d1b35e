"""Finds the convolutions and poolings of src/ops/. ONNX has them with the channels first."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from steppe._onnx.builder import Builder
from steppe._onnx.graph import Node, number_in, unbroadcast
from steppe._onnx.patterns import match, matches
from steppe._onnx.sizes import Dim, Shape, is_static, product
from steppe._onnx.values import ARRAY, Value
from steppe._onnx.windows import same_padding, spans, window_counts


def _is_spatial(node: Node, source: Shape, channel_axes: int = 1) -> bool:
    """Whether its windows slide over all axes between the batch axes and the channels."""
    return (
        node.dtype in ("float16", "float32")
        and len(source) - node["axis"] - channel_axes == len(node["lengths"]) <= 3
        and is_static(*node["lengths"], *node["strides"], *source[-channel_axes:])
    )


def _options(node: Node) -> dict[str, Any]:
    options = {"kernel_shape": node["lengths"], "strides": node["strides"]}
    return options | ({"dilations": node["dilations"]} if max(node["dilations"]) > 1 else {})


def _unpadded(node: Node, source: Node, fill: float) -> tuple[Node, dict[str, Any]]:
    """The operand before its padding, with ONNX's attributes for that padding.

    If they cannot express it, gives the padded source and no attributes.
    """
    if source.op != "pad" or source["fill"] != fill or set(source["step"]) != {1}:
        return source, {}
    x, first = source.inputs[0], node["axis"]
    if (x.shape[:first], x.shape[-1]) != (source.shape[:first], source.shape[-1]):
        return source, {}
    before = source["start"][first:-1]
    axes = zip(source.shape[first:], x.shape[first:], before, strict=False)
    widths = [*before, *(total - length - start for total, length, start in axes)]
    reach: list[Any] = spans(node)
    if is_static(*widths):
        # ONNX wants every window of a pooling to hold an element that is not padding.
        fits = all(width < span for width, span in zip(widths, reach * 2, strict=True))
        return (x, {"pads": widths}) if fits else (source, {})
    # With dilations or gaps between windows, ONNX Runtime would crop or refuse `auto_pad`.
    is_plain = max(node["dilations"]) == 1 and all(map(operator.ge, reach, node["strides"]))
    is_same = is_plain and same_padding(node, x.shape) == (source["start"], source.shape)
    return (x, {"auto_pad": "SAME_UPPER"}) if is_same else (source, {})


def _channels_first(
    g: Builder, op: str, x: Value, lengths: Sequence[Dim], *weights: Value, **attributes: Any
) -> Value:
    """Takes and gives the channels last, after any batch axes. `lengths` are the result's."""
    rank = len(lengths)
    batch, filters = x.shape[: -rank - 1], x.shape[-1]
    if weights:
        filters = weights[0].shape[op == "ConvTranspose"]
    x = g.move_axis(g.reshape(x, (product(batch), *x.shape[-rank - 1 :])), rank + 1, 1)
    y = g(op, x, *weights, shape=(x.shape[0], filters, *lengths), **attributes)
    return g.reshape(g.move_axis(y, 1, rank + 1), (*batch, *lengths, filters))


def _slide(g: Builder, op: str, node: Node, x: Value, *weights: Value, **more: Any) -> Value:
    counts = window_counts(g, node, node.inputs[0].shape)
    return _channels_first(g, op, x, counts, *weights, **_options(node), **more)


def _filters_first(g: Builder, kernel: Node, shape: Shape) -> Value:
    """(K..., channels, filters) as (filters, channels, K...)."""
    order = [len(shape) - 1, len(shape) - 2, *range(len(shape) - 2)]
    if kernel.compute:
        return g.array(kernel.compute().reshape(shape).transpose(order))  # type: ignore[arg-type]
    return g.transpose(g.reshape(g[kernel], shape), order)


def _conv(g: Builder, node: Node) -> Value | None:
    windows, kernel = node.inputs
    rank = len(kernel.shape) - 2
    if windows.op != "windows" or (node["batch"], node["contracted"]) != (0, rank + 1):
        return None
    if not _is_spatial(windows, windows.inputs[0].shape) or len(windows["lengths"]) != rank:
        return None
    x, padding = _unpadded(windows, windows.inputs[0], 0)
    return _slide(g, "Conv", windows, g[x], _filters_first(g, kernel, kernel.shape), **padding)


def _pointwise_conv(g: Builder, node: Node) -> Value | None:
    """A 1x1 convolution is recorded as a product. As a Conv, it needs no transposes around it."""
    x, kernel = node.inputs
    if (node["batch"], node["contracted"]) != (0, 1) or node.dtype not in ("float16", "float32"):
        return None
    if kernel.op != "reshape" or kernel.inputs[0].op not in ("array", "cast"):
        return None
    rank = len(shape := kernel.inputs[0].shape) - 2
    if shape != (*[1] * rank, *kernel.shape) or not 1 <= rank <= min(3, len(x.shape) - 2):
        return None
    return _channels_first(
        g, "Conv", g[x], x.shape[-rank - 1 : -1], _filters_first(g, kernel, shape)
    )


def _grouped_conv(g: Builder, node: Node) -> Value | None:
    images = ("images:transpose", ("windows:windows", ("cut:reshape", "x")))
    found = match(node, ("dot", images, ("filters:transpose", "kernel")))
    if not found or not _is_spatial(windows := found["windows"], found["cut"].shape, 2):
        return None
    source, kernel, (groups, each) = found["x"], found["kernel"], found["cut"].shape[-2:]
    rank = len(windows["lengths"])

    def leads_with_groups(moved: Node) -> bool:
        last = len(moved.shape) - 1
        return bool(moved["axes"] == (last - 1, *range(last - 1), last))

    if (
        node.inputs != (found["images"], found["filters"])
        or (node["batch"], node["contracted"]) != (1, rank + 1)
        or not all(map(leads_with_groups, node.inputs))
        or source.shape != (*found["cut"].shape[:-2], groups * each)
        or found["filters"].inputs != (kernel,)
        or len(kernel.shape) != rank + 3
    ):
        return None
    x, padding = _unpadded(windows, source, 0)
    weights = _filters_first(g, kernel, (*kernel.shape[:-2], product(kernel.shape[-2:])))
    y = _slide(g, "Conv", windows, g[x], weights, group=groups, **padding)
    return g.move_axis(g.reshape(y, (*y.shape[:-1], *kernel.shape[-2:])), y.rank - 1, 0)


def _transposed_conv(g: Builder, node: Node) -> Value | None:
    (dot,), rank = node.inputs, len(node["lengths"])
    if dot.op != "dot" or (dot["batch"], dot["contracted"]) != (0, 1):
        return None
    x, kernel = dot.inputs
    axes = zip(x.shape[node["axis"] :], spans(node), node["strides"], strict=False)
    full = tuple((count - 1) * stride + span for count, span, stride in axes)
    is_plain = len(x.shape) == len(node.shape) and full == node.shape[node["axis"] : -1]
    if not is_plain or not _is_spatial(node, node.shape):
        return None
    order = [0, rank + 1, *range(1, rank + 1)]
    known = kernel.compute
    weights = g.array(known().transpose(order)) if known else g.transpose(g[kernel], order)
    return _channels_first(g, "ConvTranspose", g[x], full, weights, **_options(node))


def _weighted_windows(g: Builder, node: Node) -> Value | None:
    """A depthwise convolution, or an average pooling."""
    for found in matches(node, ("reduce", ("terms:multiply", ("windows:windows", "x"), "w")), {}):
        windows, weights = found["windows"], found["w"]
        source, lengths = windows.inputs[0], windows["lengths"]
        if not _sums_each(node, windows) or node.inputs[0].shape != windows.shape:
            continue
        if not _is_spatial(windows, source.shape):
            continue
        x, padding = _unpadded(windows, source, 0)
        filters = source.shape[-1]
        if weights.shape == (*lengths, filters):
            x, padding = _unpadded(windows, _unrepeated(source), 0)
            kernel = _filters_first(g, weights, (*lengths, 1, filters))
            y = _slide(g, "Conv", windows, g[x], kernel, group=x.shape[-1], **padding)
        elif (includes := _counts_padding(windows, weights, x)) is not None:
            y = _slide(g, "AveragePool", windows, g[x], count_include_pad=includes, **padding)
        else:
            continue
        return g.reshape(y, node.shape)
    return None


def _sums_each(node: Node, windows: Node) -> bool:
    first = windows["axis"] + len(windows["lengths"])
    within = tuple(range(first, first + len(windows["lengths"])))
    return node.op == "reduce" and node.fields == {"axes": within, "fold": "add"}


def _unrepeated(source: Node) -> Node:
    """Undoes the copying of channels for a depthwise convolution with several filters for each."""
    if source.op != "reshape" or (copies := source.inputs[0]).op != "broadcast":
        return source
    if (single := copies.inputs[0]).op != "reshape":
        return source
    x = single.inputs[0]
    is_repeat = single.shape == (*copies.shape[:-1], 1) == (*x.shape, 1)
    return x if is_repeat and x.shape[:-1] == source.shape[:-1] else source


def _counts_padding(windows: Node, weights: Node, x: Node) -> int | None:
    """AveragePool's `count_include_pad`, or None if the weights are not those of an average."""
    if max(windows["dilations"]) > 1 or not (found := match(weights, ("divide", 1, "counts"))):
        return None
    counts, source = found["counts"], windows.inputs[0]
    if number_in(counts) == math.prod(windows["lengths"]):
        return 1
    if counts.op != "reduce" or (own := counts.inputs[0]).op != "windows":
        return None
    ones = own.inputs[0]
    is_alike = (
        _sums_each(counts, own)
        and own.fields == windows.fields
        and ones.shape[1:-1] == source.shape[1:-1]
    )
    if is_alike and x is not source and ones.op == "pad" and ones.fields == source.fields:
        ones = ones.inputs[0]
    return 0 if is_alike and number_in(ones) == 1 and ones.shape[1:-1] == x.shape[1:-1] else None


def _max_pool(g: Builder, node: Node) -> Value | None:
    keys, values = node.inputs
    if keys is not values or not _is_spatial(node, keys.shape):
        return None
    x, padding = _unpadded(node, keys, -math.inf)
    return _slide(g, "MaxPool", node, g[x], **padding)


def _biased_conv(g: Builder, node: Node) -> Value | None:
    for x, bias in (node.inputs, node.inputs[::-1]):
        moved, bias = g[x], unbroadcast(bias)
        conv = moved.first if moved.op == "Transpose" else moved
        if conv.op not in ("Conv", "ConvTranspose") or len(conv.inputs) > 2 or conv is moved:
            continue
        is_last = moved.attributes["perm"] == [0, *range(2, conv.rank), 1]
        is_vector = bias.shape[-1:] == (product(bias.shape),) == conv.shape[1:2]
        if is_last and is_vector and g[bias].op == ARRAY and conv.depth == g.depth:
            vector = g.reshape(g[bias], bias.shape[-1:])
            y = g(conv.op, *conv.inputs, vector, shape=conv.shape, **conv.attributes)
            return g.move_axis(y, 1, y.rank - 1)
    return None


FUSIONS: dict[str, list[Callable[[Builder, Node], Value | None]]] = {
    "dot": [_conv, _pointwise_conv, _grouped_conv],
    "add_windows": [_transposed_conv],
    "reduce": [_weighted_windows],
    "pick_at_max": [_max_pool],
    "add": [_biased_conv],
}
