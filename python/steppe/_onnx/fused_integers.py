"""Finds the products of quantised layers, which become MatMulInteger or MatMulNBits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steppe._onnx.builder import Builder
from steppe._onnx.graph import Node, unbroadcast
from steppe._onnx.patterns import match, matches
from steppe._onnx.reducing import as_matrices
from steppe._onnx.sizes import is_static, product
from steppe._onnx.values import Value
from steppe.typing import Array

_BYTES = ("int8", "uint8")
_DEQUANTISED = [
    (op, codes, "scale")
    for op in ("multiply", "divide")
    for codes in (("subtract", ("cast", "codes"), "zero"), ("cast", "codes"))
]
_BLOCK_SIZES = (256, 128, 64, 32, 16)

# MatMulNBits is ONNX Runtime's own operator. That runtime would also fuse the standard
# DequantizeLinear and MatMul into it, but then rounds the input to 8 bits. For other runtimes, the
# model holds this definition as a function.
FOUR_BIT_DOMAIN = "com.microsoft"
FOUR_BIT_DEFINITION = """
MatMulNBits <K, N, bits, block_size, accuracy_level> (x, codes, scales, zeros) => (y) {
    sixteen = Constant <value = int32 {16}> ()
    places = Constant <value = int32[2] {1, 16}> ()
    zero = Constant <value = int64[1] {0}> ()
    one = Constant <value = int64[1] {1}> ()
    last = Constant <value = int64[1] {-1}> ()
    by_block = Constant <value = int64[3] {0, 0, -1}> ()
    by_column = Constant <value = int64[2] {0, -1}> ()
    depth = Constant <value_int: int = @K> ()

    wide_codes = Cast <to = 6> (codes)
    code_pairs = Unsqueeze(wide_codes, last)
    shifted_codes = Div(code_pairs, places)
    single_codes = Mod(shifted_codes, sixteen)
    blocks = Reshape(single_codes, by_block)

    wide_zeros = Cast <to = 6> (zeros)
    zero_pairs = Unsqueeze(wide_zeros, last)
    shifted_zeros = Div(zero_pairs, places)
    single_zeros = Mod(shifted_zeros, sixteen)
    zero_rows = Reshape(single_zeros, by_column)
    shape = Shape(scales)
    count = Gather(shape, one)
    used_zeros = Slice(zero_rows, zero, count, one)

    block_zeros = Unsqueeze(used_zeros, last)
    block_scales = Unsqueeze(scales, last)
    centred = Sub(blocks, block_zeros)
    real = Cast <to = 1> (centred)
    scaled = Mul(real, block_scales)
    columns = Reshape(scaled, by_column)
    end = Unsqueeze(depth, last)
    used_columns = Slice(columns, zero, end, one)
    weights = Transpose(used_columns)
    y = MatMul(x, weights)
}
"""


def _widened_bytes(node: Node) -> list[Node] | None:
    """The chain of exact casts and views from `node` back to 8-bit integers, or None."""
    steps = []
    while node.dtype not in _BYTES:
        is_exact = node.op == "cast" and node.dtype in ("int32", "int64", "float32", "float64")
        if not is_exact and node.op not in ("reshape", "transpose", "broadcast"):
            return None
        steps.append(node)
        node = node.inputs[0]
    return [*steps, node]


def _unrounded(codes: Node) -> Node | None:
    """The floats that Keras's activation quantiser has rounded to these codes, or None.

    QuantizeLinear may give another code for a NaN, but that row's scale is NaN too.
    """
    clipped = ("minimum", ("maximum", ("round", "x"), -127), 127)
    found = match(codes, ("cast", clipped)) if codes.dtype == "int8" else None
    is_plain = found and (found["x"].dtype, found["x"].shape) == ("float32", codes.shape)
    return found["x"] if found and is_plain else None


def _unsigned(g: Builder, steps: list[Node]) -> tuple[Value, Value]:
    """An operand as uint8 and a zero point. Only uint8 products are fast and exact on all x86."""
    source = steps[-1]
    zero = 128 if source.dtype == "int8" else 0
    if source.compute:
        x = g.array(source.compute().view("uint8") ^ np.uint8(zero))
    elif (real := _unrounded(source)) is not None:
        x = g(
            "QuantizeLinear",
            g("Clip", g[real], -127, 127),
            1,
            g.array(zero, "uint8"),
            dtype="uint8",
        )
    else:
        x = g("Add", g.cast(g[source], "uint8"), zero) if zero else g[source]
    for step in reversed(steps[:-1]):
        if step.op == "transpose":
            x = g.transpose(x, step["axes"])
        elif step.op != "cast":
            x = (g.reshape if step.op == "reshape" else g.expand)(x, step.shape)
    return x, g.array(zero, "uint8")


def _integer_product(g: Builder, node: Node) -> Value | None:
    left, right = map(_widened_bytes, node.inputs)
    if not left or not right or len(left) == 1:
        return None
    depth = product(node.inputs[1].shape[node["batch"] :][: node["contracted"]])
    # The sum must fit in int32, also before the zero points are taken out.
    if not isinstance(depth, int) or depth * 255 * 255 >= 2**31:
        return None
    (a, a_zero), (b, b_zero) = _unsigned(g, left), _unsigned(g, right)
    a, b = as_matrices(g, node, a, b)
    shape = (*a.shape[:-1], b.shape[-1])
    y = g("MatMulInteger", a, b, a_zero, b_zero, dtype="int32", shape=shape)
    return g.cast(g.reshape(y, node.shape), node.dtype)


def _quantised_parts(weights: Node, depth: int) -> list[Array] | None:
    """The codes, zero points and factors of each weight, each as (columns, depth)."""
    views = []
    while weights.op in ("reshape", "transpose"):
        views.append(weights)
        weights = weights.inputs[0]
    candidates = (found for form in _DEQUANTISED for found in matches(weights, form, {}))
    found = next((each for each in candidates if each["codes"].dtype in _BYTES), None)
    if found is None or unbroadcast(weights) is not weights:
        return None
    makers = [found[name].compute if name in found else int for name in ("codes", "zero", "scale")]
    if not all(makers):
        return None
    codes, zeros, scales = (np.asarray(make()) for make in makers if make)
    parts = []
    for part in (codes, zeros, scales if weights.op == "multiply" else 1 / scales):
        shape: Any = weights.shape
        part = np.broadcast_to(part, shape)
        for view in reversed(views):
            shape = view.shape
            part = part.transpose(view["axes"]) if view.op == "transpose" else part.reshape(shape)
        parts.append(part.reshape(depth, -1).T)
    return parts


def _packed(nibbles: Array, multiple: int) -> Array:
    """Pads each row to a multiple, and packs two nibbles to a byte, the first in the low bits."""
    filled = np.pad(nibbles.astype("uint8"), [(0, 0), (0, -nibbles.shape[1] % multiple)])
    return np.asarray(filled[:, ::2] | filled[:, 1::2] << 4)


def _four_bit_product(g: Builder, node: Node) -> Value | None:
    a, b = node.inputs
    depth: Any = product(b.shape[: node["contracted"]])
    if not is_static(*b.shape) or node["batch"] > 0 or node.dtype != "float32" or 0 in b.shape:
        return None
    if not (parts := _quantised_parts(b, depth)):
        return None
    codes, zeros, scales = parts
    for size in _BLOCK_SIZES:
        is_blocked = ((np.repeat(x[:, ::size], size, 1)[:, :depth] == x).all() for x in parts[1:])
        if size < 2 * max(depth, _BLOCK_SIZES[-1]) and all(is_blocked):
            break
    else:
        return None
    zeros, scales = zeros[:, ::size], scales[:, ::size].astype("float32")
    lowest = min(int(codes.min()), zeros.min())
    if max(int(codes.max()), zeros.max()) - lowest > 15 or (zeros % 1 != 0).any():
        return None
    blocks = _packed(codes.astype("int16") - int(lowest), size).reshape(len(codes), -1, size // 2)
    x = as_matrices(g, node, g[a], g[b])[0]
    inputs = [x, *map(g.array, (blocks, scales, _packed(zeros - lowest, 2)))]
    options = {"K": depth, "N": len(codes), "bits": 4, "block_size": size, "accuracy_level": 1}
    shape, attributes = (*x.shape[:-1], len(codes)), options | {"domain": FOUR_BIT_DOMAIN}
    y = Value("MatMulNBits", inputs, node.dtype, shape, attributes, node.label, g.depth)
    return g.reshape(y, node.shape)


FUSIONS: dict[str, list[Callable[[Builder, Node], Value | None]]] = {
    "dot": [_integer_product, _four_bit_product]
}
