"""TensorFlow's dtypes. They compare equal to NumPy's, which plain tensors have."""

import builtins
from typing import Any

import ml_dtypes
import numpy as np

from steppe import _tensorflow
from steppe.tf._missing import module_getattr

__all__ = (
    "DType as_dtype bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 bfloat16 float16 "
    "float32 float64 half double string"
).split()
__getattr__ = module_getattr(__name__)


class DType(str):
    """A dtype. It is a string, so Keras, NumPy and the engine all accept it."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, np.dtype | type):
            return self.name != "string" and builtins.bool(np.dtype(self.name) == other)
        return self.name == other.name if isinstance(other, DType) else self.name == other

    def __ne__(self, other: object) -> builtins.bool:
        return not self == other

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    @property
    def name(self) -> str:
        return str(self)

    @property
    def base_dtype(self) -> "DType":
        return self

    @property
    def as_numpy_dtype(self) -> builtins.type:
        return np.object_ if self.name == "string" else np.dtype(self).type

    @property
    def size(self) -> int:
        return np.dtype(self).itemsize

    @property
    def itemsize(self) -> int:
        return self.size

    @property
    def kind(self) -> str:
        return np.dtype(self).kind

    type = as_numpy_dtype

    @property
    def epsilon(self) -> float:
        return float(self._limits().eps)

    @property
    def is_unsigned(self) -> builtins.bool:
        return self.startswith("uint")

    @property
    def is_floating(self) -> builtins.bool:
        return "float" in self

    @property
    def is_integer(self) -> builtins.bool:
        return "int" in self

    @property
    def is_bool(self) -> builtins.bool:
        return self.name == "bool"

    @property
    def is_numeric(self) -> builtins.bool:
        return self.is_floating or self.is_integer

    is_complex = is_quantized = False
    real_dtype = base_dtype

    def is_compatible_with(self, other: Any) -> builtins.bool:
        return self == as_dtype(other)

    @property
    def limits(self) -> tuple[Any, Any]:
        """The range of an image's values."""
        return (0, 1) if self.is_floating else (0, self.max)

    @property
    def min(self) -> Any:
        return self._limits().min

    @property
    def max(self) -> Any:
        return self._limits().max

    def _limits(self) -> Any:
        return (ml_dtypes.finfo if self.is_floating else ml_dtypes.iinfo)(self.as_numpy_dtype)


bool = DType("bool")
int8, int16, int32, int64 = (DType(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (DType(f"uint{bits}") for bits in (8, 16, 32, 64))
bfloat16, float16, float32, float64 = map(DType, ("bfloat16", "float16", "float32", "float64"))
half, double = float16, float64

_KNOWN = {np.dtype(value): value for value in globals().values() if isinstance(value, DType)}
string = DType("string")


def as_dtype(type_value: Any) -> DType:
    """Python's `float` and the name "float" are float32."""
    if isinstance(type_value, np.dtype) and (known := _KNOWN.get(type_value)):
        return known
    if _tensorflow.owns(type_value):
        type_value = type_value.name
    if isinstance(type_value, str) and type_value == "string":
        return string
    if type_value is float or (type(type_value) is str and type_value == "float"):
        return float32
    if type_value is None or (dtype := _KNOWN.get(np.dtype(type_value).newbyteorder("="))) is None:
        raise TypeError(f"as_dtype: a tensor holds booleans, integers or floats, not {type_value}")
    return dtype
