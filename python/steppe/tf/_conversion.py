"""Turns arguments into tensors by TensorFlow's rules.

Python's floats are float32 and its integers int32. Arrays keep their dtype, unless they meet a
tensor, whose dtype they take.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from keras import KerasTensor

import steppe.numpy as xp
from steppe import Tensor, _tree
from steppe._engine import as_numpy
from steppe._strings import StringTensor
from steppe.tf._shape import TensorShape
from steppe.tf.dtypes import DType, as_dtype, float32, float64, int32, int64


def is_tensor(x: Any) -> bool:
    """True for variables too."""
    return hasattr(x, "__steppe_tensor__") and not _is_traced_number(x)


def tensor(value: Any, hint: Any = None) -> Tensor:
    """Converts `value`. A tensor keeps its dtype; anything else gets `hint` if that can hold it."""
    if is_tensor(value):
        return value if isinstance(value, Tensor) else xp.asarray(value)
    if isinstance(value, StringTensor):
        raise TypeError("This takes numbers, and not strings.")
    if getattr(type(value), "is_complex", False) is True:
        raise TypeError("This takes real numbers, and not complex ones.")
    if isinstance(value, KerasTensor):
        raise ValueError(
            "A symbolic Keras input cannot go to an op of steppe.tf: call the op in a "
            "`keras.layers.Lambda` or a layer of your own, or use `keras.ops`."
        )
    if isinstance(value, TensorShape) and len(value) == 0:
        value = np.zeros(0, int32)
    if isinstance(value, list | tuple):
        leaves = _tree.flatten(value)[0]
        if any(hasattr(leaf, "__steppe_tensor__") for leaf in leaves):
            return xp.stack(operands(*value, hint=hint))
        # NumPy's integers count as Python's in a list, but a first float of NumPy's decides.
        from_python = True
        first = getattr(leaves[0], "dtype", None) if leaves else None
        if hint is None and first is not None and as_dtype(first).is_floating:
            hint = first
    else:
        from_python = not hasattr(value, "dtype") and not hasattr(value, "__array__")
    if value is None:
        raise ValueError("None cannot be converted to a tensor.")
    data = value if _is_traced_number(value) else as_numpy(value)
    own = as_dtype(data.dtype)
    if hint is not None and _can_hold(wanted := as_dtype(hint), own, data):
        return xp.asarray(data, wanted)
    if from_python or _is_traced_number(value):
        own = float32 if own.is_floating else int32 if _can_hold(int32, own, data) else own
    return xp.asarray(data, own)


def convert_to_tensor(value: Any, dtype: Any = None, dtype_hint: Any = None) -> Tensor:
    if dtype is None:
        return tensor(value, dtype_hint)
    dtype = as_dtype(dtype)
    if isinstance(value, np.ndarray | np.generic):
        own = as_dtype(value.dtype)
        if not (own.is_integer and dtype.is_integer):
            return xp.asarray(value, dtype)
    result = tensor(value, dtype)
    if dtype != result.dtype and not is_tensor(value):
        if dtype.is_floating:
            return xp.astype(result, dtype)
        if dtype.is_integer and as_dtype(result.dtype).is_integer:
            raise TypeError(f"A value is outside the range of {dtype}: `tf.cast` would wrap it.")
    if dtype != result.dtype:
        error = ValueError if is_tensor(value) else TypeError
        raise error(f"Expected {dtype}, but got {result.dtype}: use `tf.cast` to convert it.")
    return result


def operands(*values: Any, hint: Any = None) -> list[Tensor]:
    """Converts the values to tensors of one dtype.

    TensorFlow refuses tensors of different dtypes. They are promoted here instead, because Keras's
    backends differ in the integer dtypes that they return.
    """
    typed = [x for x in values if is_tensor(x)] or [x for x in values if hasattr(x, "__array__")]
    if typed:
        hint = tensor(typed[0], hint).dtype if not is_tensor(typed[0]) else typed[0].dtype
    tensors = [tensor(x, hint) for x in values]
    dtypes = {x.dtype for x in tensors}
    if len(dtypes) <= 1:
        return tensors
    if typed and not as_dtype(hint).is_floating and not _any_is_float(filter(is_tensor, values)):
        tensors = [_beside_integers(*pair, hint) for pair in zip(values, tensors, strict=True)]
        dtypes = {x.dtype for x in tensors}
    floats = [dtype for dtype in dtypes if as_dtype(dtype).is_floating]
    common = xp.result_type(*(floats or dtypes))
    return [x if x.dtype == common else xp.astype(x, common) for x in tensors]


def _any_is_float(tensors: Iterable[Any]) -> bool:
    return any(as_dtype(x.dtype).is_floating for x in tensors)


def _beside_integers(value: Any, converted: Tensor, dtype: Any) -> Tensor:
    """Converts a number or an array that the other operand's integer `dtype` could not hold."""
    if is_tensor(value) or converted.dtype == dtype:
        return converted
    is_array, is_bool = isinstance(value, np.ndarray | np.generic), as_dtype(dtype).is_bool
    if not is_bool and not _any_is_float([converted]):
        return converted
    if not is_array and not is_bool:
        # TensorFlow refuses this. float32 would round large integers, such as timestamps.
        return tensor(value, float64) if as_dtype(dtype).size == 8 else converted
    if is_array and np.all(np.abs(value) < 2**53) and np.array_equal(value.astype(dtype), value):
        return xp.asarray(value.astype(dtype))
    raise TypeError(
        f"A tensor of {dtype} meets values of {converted.dtype}, which TensorFlow would cut down "
        f"to {dtype}: convert the tensor with `tf.cast` first."
    )


def for_division(values: Sequence[Tensor]) -> list[Tensor]:
    """Integers of up to 16 bits divide in float32, and wider ones in float64."""
    dtype = as_dtype(values[0].dtype)
    if not dtype.is_floating:
        dtype = float32 if dtype.size <= 2 else float64
    return [xp.astype(x, dtype) for x in values]


def tensors_in(nest: Any) -> Any:
    """The nest with its variables read, and its numbers and arrays converted."""
    convertible = (bool, int, float, np.ndarray, np.generic)
    return _tree.map_leaves(
        lambda x: tensor(x) if isinstance(x, convertible) or is_tensor(x) else x, nest
    )


def _is_traced_number(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_weak


def _can_hold(wanted: DType, own: DType, data: Any) -> bool:
    if wanted.is_floating or wanted == own or data.size == 0:
        return True
    if own.is_bool or not (wanted.is_integer and own.is_integer):
        return False
    if wanted is int64 or isinstance(data, Tensor):
        return True
    return bool(wanted.min <= data.min() and data.max() <= wanted.max)
