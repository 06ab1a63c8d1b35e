"""Makes ONNX values, in the dtypes that runtimes have kernels for."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx

from steppe._onnx.alignment import Mismatch
from steppe._onnx.graph import Node, Refusal
from steppe._onnx.sizes import Dim, Formulas, Shape, Size, is_static, least
from steppe._onnx.values import ARRAY, FAULT, OUTPUT, Value, unexpanded

# Runtimes lack most kernels for these dtypes, so an operator computes in a wider *carrier* dtype,
# unless it is listed below as taking the narrow one.
_CARRIERS = {
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), "int32"),
    **dict.fromkeys(("uint32", "uint64"), "int64"),
    "bfloat16": "float32",
}
_TAKE_ANY_DTYPE = frozenset(
    """
    And BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Concat DequantizeLinear
    Gather GatherND If Loop MatMulInteger Not Or Reshape Shape Slice Squeeze Transpose Unsqueeze Xor
    """.split()
)
_TAKE_UINT64 = frozenset("Abs Div Equal Less LessOrEqual Max Min Mod Sign".split())
_NEED_ORDER = frozenset("ArgMax ArgMin Pow ReduceMax ReduceMin TopK".split())
_GIVE_BOOL = frozenset("Equal IsNaN Less LessOrEqual".split())
_ARITHMETIC = {
    operator.add: "Add",
    operator.sub: "Sub",
    operator.mul: "Mul",
    min: "Min",
    max: "Max",
}
# Views and casts of arrays up to this size are computed at export. For a larger array, that might
# store it twice. The limit is an estimate.
_MOST_FOLDED = 4096


@functools.cache
def _first_opset(op: str, attributes: tuple[str, ...], opset: int) -> int:
    """The first version from `opset` on that has the operator with these attributes."""
    for version in range(opset, newest := onnx.defs.onnx_opset_version() + 1):
        schema = onnx.defs.has(op, version) and onnx.defs.get_schema(op, version)
        if schema and set(attributes) <= schema.attributes.keys():
            return version
    return int(newest)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def _broadcast(shapes: Iterable[Shape]) -> Shape:
    result: list[Dim] = []
    for shape in shapes:
        result = [1] * (len(shape) - len(result)) + result
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            result[axis] = result[axis] if dim == 1 else dim
    return tuple(result)


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    return (*shape[:axis], *dims, *shape[axis + 1 :])


class Builder:
    def __init__(self, formulas: Formulas, sizes: Sequence[tuple[Value, int]], opset: int) -> None:
        """`sizes` has, for each size of a `Point`, an input and the axis that has that size."""
        self.formulas, self.opset, self._given = formulas, opset, sizes
        # The node that is being translated, and the values of the nodes translated so far.
        self.node = Node("", (), "", ())
        self.values: dict[Node, Value] = {}
        self.depth = 0
        self._sizes: dict[Any, Value] = {}

    def __getitem__(self, node: Node) -> Value:
        return self.values[node]

    def has(self, op: str, *attributes: str) -> bool:
        return _first_opset(op, attributes, self.opset) == self.opset

    def __call__(
        self, op: str, *inputs: Any, dtype: str = "", shape: Shape | None = None, **attributes: Any
    ) -> Value:
        """Makes an operator's value. Python numbers among the inputs take the others' dtype.

        The result's dtype and shape default to those of an element-wise operator.
        """
        typed = inputs[1:] if op == "Where" else inputs
        own = next((x.dtype for x in typed if isinstance(x, Value)), dtype)
        values = [x if x is None or isinstance(x, Value) else self.array(x, own) for x in inputs]
        dtype = dtype or ("bool" if op in _GIVE_BOOL else own)
        if shape is None:
            shape = _broadcast(x.shape for x in values if x)
        named = tuple(name for name in attributes if name != "outputs")
        if not self.has(op, *named):
            first = _first_opset(op, named, self.opset)
            return self.refusal(f"its {op} needs opset_version={first} or more.", dtype, shape)
        carrier = _CARRIERS.get(own)
        is_taken = op in _TAKE_ANY_DTYPE or (own == "uint64" and op in _TAKE_UINT64)
        if carrier is None or is_taken or (op == "Expand" and own != "bfloat16"):
            return Value(op, values, dtype, shape, attributes, self.node.label, self.depth)
        if own == "uint64" and (op in _NEED_ORDER or attributes.get("reduction") in ("max", "min")):
            return self.refusal(f"runtimes have no {op} of uint64.", dtype, shape)
        for i in range(op == "Where", len(values)):
            if (x := values[i]) and x.dtype == own:
                values[i] = self.cast(x, carrier)
        is_kept = dtype == own and op not in _GIVE_BOOL and "outputs" not in attributes
        wide = self(op, *values, dtype=carrier if is_kept else dtype, shape=shape, **attributes)
        return self.cast(wide, dtype)

    def output(self, several: Value, index: int, dtype: str, shape: Shape) -> Value:
        """One output of an operator that has several."""
        return Value(OUTPUT, [several], dtype, shape, {"index": index}, depth=several.depth)

    def fault(self, error: Callable[[], Exception], dtype: str, shape: Shape) -> Value:
        """A value that cannot be written. Its error is raised only if an output needs the value."""
        return Value(FAULT, [], dtype, shape, {"error": error})

    def refusal(self, reason: str, dtype: str, shape: Shape) -> Value:
        return self.fault(functools.partial(Refusal, self.node, reason), dtype, shape)

    def array(self, given: Any, dtype: str | None = None) -> Value:
        array = np.asarray(given, dtype)
        return Value(ARRAY, [], array.dtype.name, array.shape, {"array": array})

    def known(self, node: Node) -> Value:
        """A node's value, as an initialiser if it does not depend on the inputs."""
        return self.array(node.compute()) if node.compute else self[node]

    def dims(self, dims: Iterable[Dim]) -> Value:
        """The lengths as an int64 vector, computed from the inputs' shapes where they vary."""
        dims = tuple(dims)
        if is_static(*dims):
            return self.array(dims, "int64")
        if dims not in self._sizes:
            if len(dims) > 1:
                parts = [self.dims([dim]) for dim in dims]
                vector = Value("Concat", parts, "int64", (len(dims),), {"axis": 0})
            else:
                vector = self._size(dims[0])
            if any(x.op == FAULT for x in (vector, *vector.needs())):
                return vector
            self._sizes[dims] = vector
        return self._sizes[dims]

    def scalar(self, dim: Dim) -> Value:
        if isinstance(dim, int):
            return self.array(dim, "int64")
        return Value("Squeeze", [self.dims([dim])], "int64", ())

    def _size(self, size: Any) -> Value:
        def vector(op: str, *inputs: Value) -> Value:
            return Value(op, inputs, "int64", (1,))

        if not self.formulas.explain(size):
            node, reason = self.node, "has a length that follows no simple formula"
            return self.fault(
                lambda: Mismatch(node, reason, self.formulas.outliers(size)), "int64", (1,)
            )
        found = self.formulas.known[size]
        if not isinstance(found, Size):
            x, axis = self._given[found]
            return vector("Gather", Value("Shape", [x], "int64", (x.rank,)), self.dims([axis]))
        assert found.formula is not None
        a, b = (self.dims([operand]) for operand in found.formula[1:])
        if found.formula[0] is operator.floordiv:
            return vector("Div", vector("Sub", a, vector("Mod", a, b)), b)
        return vector(_ARITHMETIC[found.formula[0]], a, b)

    def range(self, count: Dim) -> Value:
        if isinstance(count, int) and count <= _MOST_FOLDED:
            return self.array(np.arange(count), "int64")
        return Value("Range", [self.scalar(dim) for dim in (0, count, 1)], "int64", (count,))

    def cast(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        if _is_small_array(x):
            with np.errstate(all="ignore"):
                return self.array(x.attributes["array"].astype(dtype))
        return self("Cast", x, dtype=dtype, to=element_type(dtype))

    def expand(self, x: Value, shape: Shape) -> Value:
        x = unexpanded(x)
        if x.shape == shape:
            return x
        own = (1,) * (len(shape) - x.rank) + x.shape
        added = [1 if a == b else b for a, b in zip(own, shape, strict=True)]
        return self("Expand", x, self.dims(added), shape=shape)

    def reshape(self, x: Value, shape: Shape) -> Value:
        while x.shape != shape and x.op in ("Reshape", "Squeeze", "Unsqueeze"):
            x = x.first
        if x.shape == shape:
            return x
        if _is_small_array(x) and is_static(*shape):
            return self.array(x.attributes["array"].reshape(shape))
        if axes := _inserted_ones(x.shape, shape):
            return self("Unsqueeze", x, self.dims(axes), shape=shape)
        if axes := _inserted_ones(shape, x.shape):
            return self("Squeeze", x, self.dims(axes), shape=shape)
        if 0 in map(least, shape):
            return self("Reshape", x, self.dims(shape), shape=shape, allowzero=1)
        # Runtimes fuse more around a constant shape. In it, 0 copies a length and -1 infers one.
        dims = [
            0 if isinstance(dim, Size) and x.shape[axis : axis + 1] == (dim,) else dim
            for axis, dim in enumerate(shape)
        ]
        if sum(isinstance(dim, Size) for dim in dims) == 1:
            dims = [-1 if isinstance(dim, Size) else dim for dim in dims]
        return self("Reshape", x, self.dims(dims), shape=shape)

    def transpose(self, x: Value, order: Iterable[int]) -> Value:
        order = list(order)
        if x.op == "Transpose":
            x, order = x.first, [x.attributes["perm"][axis] for axis in order]
        shape = tuple(x.shape[axis] for axis in order)
        if (moving := [axis for axis in order if x.shape[axis] != 1]) == sorted(moving):
            return self.reshape(x, shape)
        if _is_small_array(x):
            return self.array(x.attributes["array"].transpose(order))
        return self("Transpose", x, shape=shape, perm=order)

    def move_axis(self, x: Value, source: int, target: int) -> Value:
        order = [axis for axis in range(x.rank) if axis != source]
        return self.transpose(x, [*order[:target], source, *order[target:]])

    def slice(self, x: Value, starts: Shape, steps: Sequence[Dim], shape: Shape) -> Value:
        cuts = []
        for axis, (start, step, count) in enumerate(zip(starts, steps, shape, strict=True)):
            length = x.shape[axis]
            if (start, step, count) == (0, 1, length):
                continue
            # With a negative step, an end before the first element can only be counted from the
            # back.
            end = start + count * step - (length if least(step) < 0 else 0)
            cuts.append((start, end, axis, step))
        if not cuts:
            return x
        return self("Slice", x, *map(self.dims, zip(*cuts, strict=True)), shape=shape)

    def slice_axis(self, x: Value, axis: int, start: Dim, count: Dim, step: int = 1) -> Value:
        steps = [step if each == axis else 1 for each in range(x.rank)]
        starts = replaced((0,) * x.rank, axis, start)
        return self.slice(x, starts, steps, replaced(x.shape, axis, count))

    def flip(self, x: Value, axis: int) -> Value:
        return self.slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)

    def pad(self, x: Value, starts: Shape, shape: Shape, fill: Any = 0) -> Value:
        ends = [
            total - start - own for total, start, own in zip(shape, starts, x.shape, strict=True)
        ]
        if all(width == 0 for width in (*starts, *ends)):
            return x
        return self("Pad", x, self.dims([*starts, *ends]), fill, shape=shape)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        shape = replaced(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return parts[0] if len(parts) == 1 else self("Concat", *parts, shape=shape, axis=axis)

    def gather(self, x: Value, indices: Value, axis: int = 0) -> Value:
        return self("Gather", x, indices, shape=replaced(x.shape, axis, *indices.shape), axis=axis)


def element_type(dtype: Any) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _is_small_array(x: Value) -> bool:
    return x.op == ARRAY and x.attributes["array"].size <= _MOST_FOLDED


def _inserted_ones(shorter: Shape, longer: Shape) -> list[int]:
    """The axes of length 1 that turn `shorter` into `longer`. Empty if there are no such axes."""
    axes: list[int] = []
    for axis, dim in enumerate(longer):
        if shorter[axis - len(axes) : axis - len(axes) + 1] != (dim,):
            axes.append(axis)
    is_right = len(longer) - len(axes) == len(shorter) and all(longer[a] == 1 for a in axes)
    return axes if is_right else []
