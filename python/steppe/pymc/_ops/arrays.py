"""Shapes, joins, reductions, sorting and convolution."""

import math
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from steppe._engine import Tensor, nn, stop_gradient, xp
from steppe.pymc._evaluation import (
    Ragged,
    Rule,
    TranslationError,
    Value,
    apply,
    integers,
    known,
    look_up,
    rule,
    tensor,
)

_REDUCTIONS: dict[str, Rule] = {
    "Add": xp.sum,
    "Mul": xp.prod,
    "Maximum": xp.max,
    "Minimum": xp.min,
    "AND": xp.all,
    "OR": xp.any,
    "MulWithoutZeros": lambda x, axis: xp.prod(xp.where(x == 0, 1, x), axis),
}


@rule(
    "TypeCastingOp DeepCopyOp ScalarFromTensor TensorFromScalar CpuContiguous Print "
    "SpecifyAssumptions"
)
def _identity(node: Apply, x: Value) -> Value:
    return x


@rule("ZeroGrad DisconnectedGrad")
def _without_gradient(node: Apply, x: Value) -> Value:
    return stop_gradient(x)


@rule("Shape", unconditional=True)
def _shape(node: Apply, x: Value) -> Value:
    if isinstance(x, Ragged):
        return xp.stack([x.length, *x.padded.shape[1:]])
    return np.array(x.shape, "int64")


@rule("Shape_i", unconditional=True)
def _length(node: Apply, x: Value) -> Value:
    if isinstance(x, Ragged):
        return np.array(x.padded.shape[node.op.i]) if node.op.i else x.length
    return np.array(x.shape[node.op.i], "int64")


@rule("SpecifyShape")
def _specify_shape(node: Apply, x: Value, *lengths: Value) -> Value:
    if any(want is not None and want != has for want, has in zip(lengths, x.shape, strict=True)):
        raise ValueError(f"specify_shape: got the shape {x.shape} in place of {lengths}")
    return x


@rule("DimShuffle")
def _shuffle(node: Apply, x: Value) -> Value:
    order = node.op.new_order
    moved = xp.transpose(x, [*node.op.shuffle, *node.op.drop])
    return xp.reshape(moved, [1 if axis == "x" else x.shape[axis] for axis in order])


@rule("Reshape")
def _reshape(node: Apply, x: Value, shape: Value) -> Value:
    return xp.reshape(x, integers(shape, "the shape of a reshape"))


@rule("JoinDims")
def _join_dims(node: Apply, x: Value) -> Value:
    first, end = node.op.start_axis, node.op.start_axis + node.op.n_axes
    return xp.reshape(x, (*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]))


@rule("SplitDims")
def _split_dims(node: Apply, x: Value, shape: Value) -> Value:
    axis, parts = node.op.axis, integers(shape, "the shape of split_dims")
    return xp.reshape(x, (*x.shape[:axis], *parts, *x.shape[axis + 1 :]))


@rule("Alloc")
def _broadcast(node: Apply, x: Value, *shape: Value) -> Value:
    return xp.broadcast_to(x, integers(shape, "the shape of an array"))


@rule("AllocEmpty", unconditional=True)
def _empty(node: Apply, *shape: Value) -> Value:
    return np.zeros(integers(shape, "the shape of an array"), node.op.dtype)


@rule("ARange Eye Nonzero Unique")
def _shaped_by_values(node: Apply, *inputs: Value) -> None:
    for each in inputs:
        known(each, f"the length of {type(node.op).__name__}")


@rule("MakeVector")
def _make_vector(node: Apply, *elements: Value) -> Value:
    return xp.stack([tensor(each, node.op.dtype) for each in elements])


@rule("Join")
def _join(node: Apply, *inputs: Value) -> Value:
    # PyTensor 3 holds an axis in the op, and PyTensor 2 passes it as an input.
    axis, *parts = (node.op.axis, *inputs) if hasattr(node.op, "axis") else inputs
    dtype = node.outputs[0].dtype
    return xp.concatenate([tensor(part, dtype) for part in parts], int(axis))


@rule("Split")
def _split(node: Apply, x: Value, *rest: Value) -> Value:
    axis = int(node.op.axis if hasattr(node.op, "axis") else rest[0])
    ends = np.cumsum(integers(rest[-1], "the size of a split"))
    return xp.split(x, ends[:-1].tolist(), axis)


@rule("Repeat")
def _repeat(node: Apply, x: Value, repeats: Value) -> Value:
    axis = node.op.axis
    places = np.repeat(np.arange(x.shape[axis]), known(repeats, "the count of a repeat"))
    return xp.take(x, places, axis)


@rule("ExtractDiag")
def _diagonal(node: Apply, x: Value) -> Value:
    return xp.diagonal(x, node.op.offset, node.op.axis1, node.op.axis2)


@rule("BatchedDiag")
def _batched_diagonal(node: Apply, x: Value) -> Value:
    if x.ndim == 3:
        return xp.diagonal(x, 0, 1, 2)
    return xp.where(np.eye(x.shape[1], dtype=bool), x[:, None], 0)


@rule("FillDiagonal")
def _fill_diagonal(node: Apply, x: Value, value: Value) -> Value:
    mask = np.zeros(x.shape, bool)
    np.fill_diagonal(mask, True)
    return xp.where(mask, value, x)


@rule("FillDiagonalOffset")
def _fill_offset_diagonal(node: Apply, x: Value, value: Value, offset: Value) -> Value:
    rows, columns = np.indices(x.shape)
    return xp.where(xp.equal(columns - rows, offset), value, x)


@rule("CAReduce")
def _reduce(node: Apply, x: Value) -> Value:
    reduce = look_up(_REDUCTIONS, node.op.scalar_op)
    if reduce is None or (reduce in (xp.all, xp.any) and node.outputs[0].dtype != "bool"):
        raise TranslationError(f"steppe has no translation of the op {node.op}")
    if x.size == 0:
        return apply(node, [np.zeros(x.shape, x.dtype)])
    return reduce(tensor(x, node.outputs[0].dtype), node.op.axis)


@rule("Argmax")
def _argmax(node: Apply, x: Value) -> Value:
    axes = list(range(x.ndim) if node.op.axis is None else node.op.axis)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    flat = xp.reshape(xp.transpose(x, kept + axes), [*(x.shape[axis] for axis in kept), -1])
    return xp.argmax(flat, -1)


@rule("CumOp")
def _accumulate(node: Apply, x: Value) -> Value:
    return (xp.cumsum if node.op.mode == "add" else xp.cumprod)(x, node.op.axis)


@rule("Softmax")
def _softmax(node: Apply, x: Value) -> Value:
    return nn.softmax(x, node.op.axis)


@rule("LogSoftmax")
def _log_softmax(node: Apply, x: Value) -> Value:
    return nn.log_softmax(x, node.op.axis)


@rule("SoftmaxGrad")
def _softmax_gradient(node: Apply, cotangent: Value, softmax: Value) -> Value:
    product = xp.multiply(cotangent, softmax)
    return product - xp.sum(product, node.op.axis, keepdims=True) * softmax


@rule("LogSumExp")
def _log_sum_exp(node: Apply, x: Value) -> Value:
    return xp.logsumexp(x, node.op.axis)


@rule("SortOp ArgSortOp")
def _sort(node: Apply, x: Value, axis: Any = None) -> Value:
    sort = xp.sort if type(node.op).__name__ == "SortOp" else xp.argsort
    return sort(x, int(node.op.axis if axis is None else axis))


@rule("SearchsortedOp")
def _search(node: Apply, x: Value, values: Value, order: Value = None) -> Value:
    return xp.searchsorted(x if order is None else xp.take(x, order), values, node.op.side)


@rule("Convolve1d")
def _convolve(node: Apply, a: Value, b: Value, full: Value) -> Value:
    return xp.correlate(a, xp.flip(b), "full" if known(full, "a convolution's mode") else "valid")


@rule("Convolve2d")
def _convolve_2d(node: Apply, a: Value, b: Value, full: Value) -> Value:
    if known(full, "a convolution's mode"):
        a = xp.pad(a, [(length - 1, length - 1) for length in b.shape])
    elif a.shape[0] < b.shape[0] or a.shape[1] < b.shape[1]:
        a, b = b, a
    rows, columns = (
        np.arange(long - short + 1)[:, None] + np.arange(short)[::-1]
        for long, short in zip(a.shape, b.shape, strict=True)
    )
    return xp.einsum("iajb,ab->ij", xp.take(xp.take(a, columns, 1), rows, 0), b)


@rule("SplineWrapper")
def _spline(node: Apply, x: Value) -> Tensor:
    """The spline of `pm.Interpolated`, which is 0 beyond its points."""
    spline = node.op.spline
    knots, degree = spline.get_knots(), len(spline.derivatives(spline.get_knots()[0])) - 1
    middles = (knots[1:] + knots[:-1]) / 2
    piece = xp.clip(xp.searchsorted(knots, x, "right") - 1, 0, len(middles) - 1)
    offset, value = x - xp.take(middles, piece), xp.zeros_like(x)
    for order in reversed(range(degree + 1)):
        value = value * offset + xp.take(spline(middles, order) / math.factorial(order), piece)
    return xp.where((x >= knots[0]) & (x <= knots[-1]), value, 0)
