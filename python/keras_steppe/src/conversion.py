"""Turns Keras's arguments into tensors, and applies its dtype rules.

The engine promotes as NumPy does. Keras promotes as JAX does, and narrows float64 host data
to its default float. Operands are brought to Keras's result dtype here, so the engine has nothing
to promote. Unlike on JAX, no integer is narrowed unasked, and no tensor loses its 64 bits.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend.common import KerasVariable, result_type, standardize_dtype
from keras.src.backend.config import floatx

import steppe.numpy as xp
from steppe import Tensor, _engine
from steppe._strings import StringTensor, holds_strings
from steppe._traces.lengths import Length

# A dtype, or the type of a Python number, which takes the precision of the other operands.
Kind = np.dtype[Any] | type

_NUMBERS = (bool, int, float, Length)


@functools.cache
def name_of(dtype: np.dtype[Any]) -> str:
    """`dtype.name`, which NumPy works out anew on every access."""
    return dtype.name


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in name_of(dtype)


def host_dtype(dtype: np.dtype[Any]) -> str:
    """The dtype that host data gets if none is asked for."""
    name = name_of(dtype)
    return "float32" if name == "float64" and floatx() != name else name


def convert_to_tensor(
    x: Any, dtype: Any = None, sparse: bool | None = None, ragged: bool | None = None
) -> Tensor:
    """Returns `x` itself, with its mask and logits, if it needs no conversion.

    An integer that `dtype` cannot hold raises: at once in host data, and in a tensor when read.
    """
    if sparse or ragged:
        raise ValueError("The steppe backend has no sparse or ragged tensors.")
    if dtype is not None:
        dtype = name_of(dtype) if isinstance(dtype, np.dtype) else standardize_dtype(dtype)
    if type(x) in _NUMBERS:
        return xp.asarray(x, dtype or _dtype_of_numbers([x]))
    if isinstance(x, KerasVariable):
        x = x.value
    elif type(x) is not Tensor and hasattr(x, "__steppe_tensor__"):
        if isinstance(x, np.ndarray):
            dtype = dtype or host_dtype(x.dtype)
        x = x.__steppe_tensor__()
    if isinstance(x, Tensor):
        if not x.is_weak and (dtype is None or dtype == name_of(x.dtype)):
            return x
        return _engine.exact_cast(x, dtype or common_dtype([x]))
    if dtype == "string" or holds_strings(x):
        return _strings(x, dtype)  # type: ignore[no-any-return]
    if isinstance(x, list | tuple):
        leaves = tree.flatten(x)
        if any(isinstance(leaf, Tensor | KerasVariable) for leaf in leaves):
            dtype = dtype or common_dtype(map(_operand, leaves))
            return xp.stack([convert_to_tensor(item, dtype) for item in x])
        if Length in map(type, x) and all(type(leaf) in _NUMBERS for leaf in leaves):
            return xp.asarray(x, dtype or _dtype_of_numbers(leaves))
        if dtype is None and all(type(leaf) in _NUMBERS for leaf in leaves):
            # NumPy refuses an integer that the dtype cannot hold.
            return xp.asarray(np.asarray(x, _dtype_of_numbers(leaves)))
    array = _engine.as_numpy(x)
    if array.dtype.kind in "SU":
        return _strings(array, dtype)  # type: ignore[no-any-return]
    return xp.asarray(array, dtype or host_dtype(array.dtype))


def _strings(x: Any, dtype: str | None) -> Any:
    """Wraps strings, which only a layer that runs on the host can take."""
    if dtype not in (None, "string"):
        raise TypeError(
            f"Strings cannot become {dtype}. Give them to a layer such as TextVectorization or "
            'StringLookup first, after an `Input(dtype="string")`.'
        )
    return x if isinstance(x, StringTensor) else StringTensor(x)


def convert_wrapping(x: Any, dtype: Any) -> Tensor:
    """As `convert_to_tensor`, but an array's integers wrap around if `dtype` cannot hold them."""
    if isinstance(x, StringTensor):
        return convert_to_tensor(x, dtype)
    if dtype is None or not hasattr(x, "dtype") or "int" not in (name := standardize_dtype(dtype)):
        return convert_to_tensor(x, dtype)
    tensor = xp.asarray(x)
    return tensor if name_of(tensor.dtype) == name else xp.astype(tensor, name)


def convert_to_numpy(x: Any) -> np.ndarray[Any, Any]:
    """A writable copy."""
    return np.array(x)


def to_float(x: Any) -> Tensor:
    """Integers and booleans become Keras's default float."""
    tensor = convert_to_tensor(x)
    return tensor if is_float(tensor.dtype) else xp.astype(tensor, floatx())


def to_labels(x: Any) -> Tensor:
    """Converts to class indices. Integers keep their dtype, so that large ones don't wrap."""
    tensor = convert_to_tensor(x)
    return tensor if tensor.dtype.kind in "iu" else xp.astype(tensor, "int32")


def to_int32(positions: Tensor) -> Tensor:
    """Keras's dtype for positions and counts."""
    return xp.astype(positions, "int32")


def common_dtype(operands: Iterable[Any], *also: type) -> str:
    """Keras's result dtype for tensors and Python numbers, and numbers of the types in `also`."""
    return _result_dtype(frozenset([*map(_kind, operands), *also]), floatx())


def promote(*operands: Any, at_least: type = bool) -> list[Tensor]:
    """The operands in their common dtype, which can hold a number of the type `at_least`."""
    converted = [_operand(x) for x in operands]
    dtype = common_dtype(converted, at_least)
    # For float64 the originals are converted, since `converted` has narrowed host data to float32.
    return [convert_to_tensor(x, dtype) for x in (operands if dtype == "float64" else converted)]


def _dtype_of_numbers(numbers: list[Any]) -> str:
    dtype = common_dtype(numbers)
    is_large = dtype == "int32" and not all(-(2**31) <= x < 2**31 for x in numbers)
    return "int64" if is_large else dtype


def _operand(x: Any) -> Any:
    return x if type(x) in _NUMBERS or isinstance(x, Tensor) else convert_to_tensor(x)


def _kind(x: Any) -> Kind:
    if not isinstance(x, Tensor):
        return int if type(x) is Length else type(x)
    if x.is_weak:
        return {"b": bool, "f": float}.get(x.dtype.kind, int)
    return x.dtype


@functools.cache
def _result_dtype(kinds: frozenset[Kind], default_float: str) -> str:
    dtypes = {kind.name for kind in kinds if isinstance(kind, np.dtype)}
    numbers = [kind for kind in kinds if isinstance(kind, type)]
    result = str(result_type(*dtypes, *numbers))
    # Keras's `result_type` narrows to 32 bits, so 64-bit operands are put back here.
    if any("float" in name for name in dtypes):
        return "float64" if "float64" in dtypes else result
    if float in numbers:
        return "float64" if default_float == "float64" else result
    return np.result_type(*dtypes).name if dtypes & {"int64", "uint64"} else result
