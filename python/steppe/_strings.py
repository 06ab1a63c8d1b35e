"""Tensors of strings. They stay on the host, and no trace can hold their values."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

import steppe.numpy as xp
from steppe import _engine, _tensorflow
from steppe._engine import Tensor, TraceError
from steppe.typing import Array

# The subscripts that may take all of an axis, in its order.
_WHOLE_AXIS = (slice(None), None, Ellipsis, 0)


def holds_strings(value: Any) -> bool:
    """Whether `value` is a string, or any library's array or tensor of strings."""
    if isinstance(value, StringTensor | str | bytes):
        return True
    if isinstance(value, np.ndarray):
        if value.dtype.kind != "O":
            return value.dtype.kind in "SUT"
        return any(isinstance(item, str | bytes) for item in value.flat[:16])
    return _tensorflow.owns(value) and getattr(value, "dtype", None) == "string"


def _encoded(item: Any) -> bytes:
    if isinstance(item, StringTensor):
        item = item.numpy()
    if isinstance(item, str):
        return item.encode(errors="surrogateescape")
    if not isinstance(item, bytes):
        raise TypeError(f"A tensor of strings cannot hold {item!r}: fill in or convert it first.")
    return bytes(item) if isinstance(item, np.bytes_) else item


def as_bytes(value: Any) -> Array:
    """A new array of `bytes` objects. Text is encoded as UTF-8."""
    if isinstance(value, list | tuple) and any(isinstance(x, StringTensor) for x in value):
        return np.stack([as_bytes(x) for x in value])
    is_theirs = _tensorflow.owns(value) and hasattr(value, "numpy")
    items = np.asarray(value.numpy() if is_theirs else value, object)
    result = np.empty(items.size, object)
    result[:] = [_encoded(item) for item in items.flat]
    return result.reshape(items.shape)


class StringTensor:
    """A tensor of strings. As in TensorFlow, its elements are `bytes`."""

    # Makes NumPy leave `array == tensor` to this class.
    __array_ufunc__ = None
    # The tensor of which this one is a reshape, if any.
    reshaped_from: "StringTensor | None" = None

    def __init__(self, value: Any) -> None:
        self._array: Array = value._array if isinstance(value, StringTensor) else as_bytes(value)
        self.reshaped_from = getattr(value, "reshaped_from", None)

    @classmethod
    def holding(cls, array: Array) -> Self:
        """Wraps an array of `bytes` without copying it. Nothing may write to it afterwards."""
        tensor = cls.__new__(cls)
        tensor._array = array
        return tensor

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> Self:
        return cls.holding(np.broadcast_to(np.array(b"", object), shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> str:
        return "string"

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    def reshaped(self, fn: Callable[..., Any], *args: Any) -> Self:
        """Applies `fn`, a NumPy function that changes only the shape."""
        tensor = self.holding(np.asarray(fn(self._array, *args), object))
        tensor.reshaped_from = self
        return tensor

    def numpy(self) -> Any:
        return self._values().copy()[()]

    def _values(self) -> Array:
        if _engine.is_tracing():
            raise TraceError("Strings stay on the host, and a trace cannot compute with them.")
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._values(), dtype)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Any:
        _tensorflow.note_use()
        return _tensorflow.loaded().constant(self._values(), dtype or "string")

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        parts = key if isinstance(key, tuple) else (key,)
        key = tuple(np.asarray(part) if isinstance(part, Tensor) else part for part in parts)
        picked = self.reshaped(np.ndarray.__getitem__, key)
        is_plain = all(not isinstance(x, np.ndarray) and x in _WHOLE_AXIS for x in key)
        if not is_plain or picked.size != self.size:
            picked.reshaped_from = None
        return picked

    def __eq__(self, other: object) -> Any:
        try:
            others = as_bytes(other)
        except TypeError:
            return NotImplemented
        return self._verdicts(self._values() == others)

    def __ne__(self, other: object) -> Any:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else self._verdicts(~np.asarray(equal))

    def _verdicts(self, booleans: Any) -> Tensor:
        return xp.asarray(booleans)

    def __add__(self, other: Any) -> Self:
        return self.holding(np.asarray(self._values() + as_bytes(other), object))

    def __radd__(self, other: Any) -> Self:
        return self.holding(np.asarray(as_bytes(other) + self._values(), object))

    def __bool__(self) -> bool:
        return bool(self._values())

    def __repr__(self) -> str:
        values = "" if _engine.is_tracing() else f"{self._array[()]!r}, "
        return f"StringTensor({values}shape={self._array.shape})"
