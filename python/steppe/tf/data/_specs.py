"""The specs of elements: found from examples, or declared for a generator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steppe import _tensorflow, _tree
from steppe._strings import as_bytes
from steppe.tf import _fallback
from steppe.tf._shape import TensorSpec, map_specs
from steppe.tf.dtypes import as_dtype


def of_examples(first: Any, second: Any) -> Any:
    """The spec of a leaf from its two examples. A length is None if they differ in it."""
    if _fallback.is_dataset(first):
        return _DatasetSpec(first.element_spec)
    if _tensorflow.owns(first):
        return _fallback.tensorflow().type_spec_from_value(first)
    shape = [a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)]
    return TensorSpec(shape, as_dtype("string" if first.dtype == object else first.dtype))


@dataclass(frozen=True)
class _DatasetSpec:
    element_spec: Any


def of_types(types: Any, shapes: Any) -> Any:
    if shapes is None:
        return _tree.map_leaves(lambda dtype: TensorSpec(None, dtype), types)
    return map_specs(lambda dtype, shape: TensorSpec(shape, dtype), types, shapes, "from_generator")


def generated_array(spec: TensorSpec, value: Any) -> Any:
    """A copy, as a generator may go on to reuse its buffer."""
    array = as_bytes(value) if spec.dtype == "string" else np.array(value, spec.dtype)
    if spec.dtype.is_integer and not np.array_equal(array, value):
        raise TypeError(f"from_generator: got values that {spec.dtype} cannot hold")
    if spec.shape is not None and not spec.shape.is_compatible_with(array.shape):
        raise TypeError(f"from_generator: got the shape {array.shape}, where {spec.shape} is due")
    return array
