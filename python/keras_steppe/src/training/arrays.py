"""Prepares the in-memory arguments of `fit`, `evaluate` and `predict`, without copying them."""

import math
import numbers
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend.config import floatx
from keras.src.trainers.data_adapters import array_slicing
from keras.src.trainers.data_adapters.data_adapter_utils import is_scipy_sparse, is_torch_tensor

import steppe
import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.training.precision import Precision
from steppe import Tensor, _engine, _tensorflow
from steppe._strings import holds_strings

Array = np.ndarray[Any, Any]
# Inputs, targets and sample weights. Each may be nested, or None.
Data = tuple[Any, Any, Any]

_NUMBER_DTYPES = frozenset(map(np.dtype, "?efd" + np.typecodes["AllInteger"]))
# From this size on, several threads copy a batch. An estimate: a smaller copy takes about as long
# as waking them.
_LARGE_BYTES = 256 << 10


def as_arrays(x: Any, y: Any = None, sample_weight: Any = None) -> Data:
    """Converts the dense arrays of any library to NumPy's. Anything else stays as it is."""
    weights = None if sample_weight is None else _as_weights(sample_weight)
    return _as_nest(x), _as_nest(y), weights


def as_dense(leaf: Any) -> Any:
    """Converts one part of a batch to a dense NumPy array, if it is an array of any library."""
    return _as_array(leaf.toarray() if is_scipy_sparse(leaf) else leaf, series_as_column=False)


def as_tensor(leaf: Any, precision: Precision) -> Tensor:
    """Copies one part of a batch."""
    if _is_ready(leaf):
        return xp.asarray(leaf, precision.of_batch(leaf))
    if not isinstance(leaf, Tensor):
        leaf = as_dense(leaf)
    if isinstance(leaf, np.ndarray):
        return convert_to_tensor(leaf, precision.of_batch(leaf))
    return convert_to_tensor(leaf)


def all_arrays(data: Data) -> bool:
    return all(leaf is None or isinstance(leaf, np.ndarray) for leaf in tree.flatten(data))


def is_large_table(leaves: list[Any]) -> bool:
    """Whether all are NumPy arrays with equal row counts, large enough to copy in parallel."""
    if sum([x.nbytes for x in leaves if type(x) is np.ndarray]) < _LARGE_BYTES:
        return False
    rows = {x.shape[:1] if _is_ready(x) else () for x in leaves}
    return len(rows) == 1 and () not in rows


def row_major(array: Array, dtype: str) -> Array:
    """Copies a column-major array to row-major order for shuffling, if memory allows."""
    by_columns = any(
        length > 1 and abs(stride) > abs(array.strides[0]) > 0
        for length, stride in zip(array.shape[1:], array.strides[1:], strict=True)
    )
    if not by_columns or array.nbytes > steppe.config.memory_limit // 4:
        return array
    narrower = min(array.dtype, np.dtype(dtype), key=lambda dtype: dtype.itemsize)
    return np.asarray(xp.asarray(array, narrower))


def with_class_weights(data: Data, class_weight: Mapping[int, float]) -> Data:
    """Weighs each row by its class. A class that is not listed weighs 1."""
    x, y, sample_weight = data
    if sample_weight is not None:
        raise ValueError("Pass either `sample_weight` or `class_weight`, not both.")
    if y is None or tree.is_nested(y):
        raise ValueError("`class_weight` needs exactly one array of targets.")
    labels = _engine.as_numpy(y)
    if labels.ndim > 1:
        labels = labels[..., 0] if labels.shape[-1] == 1 else labels.argmax(axis=-1)
    classes, positions = np.unique(labels, return_inverse=True)
    weights = np.array([class_weight.get(round(float(c)), 1.0) for c in classes], floatx())
    return x, y, weights[positions].reshape(labels.shape)


def split_off_validation(data: Data, share: float) -> tuple[Data, Data]:
    """Holds out the last rows."""
    if not all_arrays(data):
        training, validation = array_slicing.train_validation_split(data, share)
        return training, validation
    rows = len(next(leaf for leaf in tree.flatten(data) if leaf is not None))
    kept = math.floor(rows * (1.0 - share))
    if not 0 < kept < rows:
        raise ValueError(
            f"`validation_split={share}` leaves no rows for training, or none for validation, "
            f"out of {rows}."
        )

    def part(span: slice) -> Any:
        return tree.map_structure(lambda a: None if a is None else a[span], data)

    return part(slice(kept)), part(slice(kept, None))


def _is_ready(x: Any) -> bool:
    """Whether `x` is a plain NumPy array of numbers, which needs no conversion."""
    return type(x) is np.ndarray and x.dtype in _NUMBER_DTYPES


def _as_nest(x: Any) -> Any:
    if x is None or _is_ready(x):
        return x
    if _is_table(x):
        return _as_array(_engine.as_numpy(x))
    if isinstance(x, Mapping):
        return {name: _as_nest(value) for name, value in x.items()}
    if not isinstance(x, list | tuple):
        return _as_array(x)
    parts = [_as_nest(part) for part in x]
    if hasattr(x, "_fields"):
        return type(x)(*parts)
    return parts if isinstance(x, list) else tuple(parts)


def _is_table(x: Any) -> bool:
    """Whether it is a sequence of numbers or strings, or a list of such rows."""
    if not isinstance(x, list | tuple) or not x:
        return False
    if isinstance(x[0], numbers.Number | np.bool_):
        return True
    if isinstance(x[0], str | bytes):
        return isinstance(x, list)
    return isinstance(x, list) and _is_table(x[0]) and _is_table(x[-1])


def _as_array(x: Any, series_as_column: bool = True) -> Any:
    if not hasattr(x, "__array__"):
        return x
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, pandas.Series | pandas.DataFrame):
        array = x.to_numpy()
        if array.dtype == object and not holds_strings(array):  # Mixed or nullable columns.
            array = _from_objects(x.to_numpy(object, na_value=np.nan))
        x = array[:, None] if array.ndim == 1 and series_as_column else array
    if not isinstance(x, np.ndarray) and is_torch_tensor(x):
        x = x.detach().cpu()
        x = x.float() if x.is_floating_point() and x.itemsize < 4 else x
    array = _tensorflow.viewed(x) if _tensorflow.is_eager_tensor(x) else _engine.as_numpy(x)
    if holds_strings(array):
        return array.astype(object, copy=False)
    if array.dtype.kind in "mMc":
        raise TypeError(
            f"The steppe backend takes arrays of real numbers or strings, not of {array.dtype}."
        )
    if array.dtype.char in "Og":  # Python objects, and long doubles.
        return _from_objects(array)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _from_objects(array: Array) -> Array:
    """Converts to int64 if all items are integers, and else to float64."""
    are_integers = array.size and all(isinstance(item, numbers.Integral) for item in array.flat)
    return array.astype(np.int64 if are_integers else np.float64)


def _as_weights(weights: Any) -> Any:
    if isinstance(weights, Mapping):
        return {name: _as_weights(value) for name, value in weights.items()}
    if not isinstance(weights, list | tuple):
        return _as_array(weights, series_as_column=False)
    if weights and isinstance(weights[0], numbers.Number | np.bool_):
        return np.asarray(weights, floatx())
    parts = [_as_weights(part) for part in weights]
    return parts if isinstance(weights, list) else tuple(parts)
