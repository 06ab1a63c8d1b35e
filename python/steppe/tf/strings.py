"""The ops that take file names and lines apart. All others are TensorFlow's."""

from typing import Any

import numpy as np

from steppe import Tensor
from steppe._strings import as_bytes
from steppe.tf._conversion import tensor
from steppe.tf._missing import module_getattr
from steppe.tf._op import ForTensorFlow, op
from steppe.tf._tensor import TfStrings
from steppe.tf.dtypes import as_dtype, float32

__getattr__ = module_getattr(__name__)


def _one(value: Any) -> bytes:
    """A scalar string. Arrays are left to TensorFlow, which is quicker and has ragged results."""
    if (strings := TfStrings(value)).ndim:
        raise ForTensorFlow
    result: bytes = strings.numpy()
    return result


@op
def split(input: Any, sep: Any = None, maxsplit: int = -1) -> TfStrings:
    separator = None if sep is None else _one(sep)
    return TfStrings(_one(input).split(separator or None, maxsplit))


@op
def join(inputs: Any, separator: Any = "") -> TfStrings:
    return TfStrings(_one(separator).join(map(_one, inputs)))


@op
def strip(input: Any) -> TfStrings:
    return TfStrings(_one(input).strip())


@op
def to_number(input: Any, out_type: Any = float32) -> Tensor:
    dtype, strings = as_dtype(out_type), as_bytes(TfStrings(input))
    parse = float if dtype.is_floating else int
    for item in strings.flat:
        if b"_" in item:  # Python would take it for a separator of digits.
            raise ValueError(f"to_number: {item!r} is no number")
    numbers: Any = np.array([parse(item) for item in strings.flat], dtype.as_numpy_dtype)
    return tensor(numbers.reshape(strings.shape))
