"""Shapes and specifications, in which None stands for any length."""

import math
import operator
import sys
from dataclasses import dataclass
from typing import Any

from steppe._traces.lengths import Length
from steppe.tf._callers import is_library
from steppe.tf.dtypes import DType, as_dtype, float32


class Dimension(int):
    @property
    def value(self) -> int:
        return int(self)


def _as_length(value: Any) -> int | Length | None:
    return value if value is None or type(value) is Length else operator.index(value)


class TensorShape(tuple[Any, ...]):
    """A tuple with TensorFlow's methods. `TensorShape(None)`, a shape of any rank, is None."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __new__(cls, dims: Any) -> Any:
        if dims is None:
            return None
        lengths = dims if hasattr(dims, "__iter__") else [dims]
        return super().__new__(cls, map(_as_length, lengths))

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return tuple.__ne__(self, tuple(other) if isinstance(other, list) else other)

    def __bool__(self) -> bool:
        """True, as TensorFlow's is when the rank is known. Libraries get a tuple's answer."""
        return len(self) > 0 or not is_library(sys._getframe(1))

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return shape_of(item) if type(key) is slice else item

    def __add__(self, other: Any) -> "TensorShape":
        return shape_of((*self, *other))

    def __radd__(self, other: Any) -> Any:
        # `some_list += shape` comes here too, and must leave a list.
        return [*other, *self] if isinstance(other, list) else shape_of((*other, *self))

    concatenate = __add__

    @property
    def rank(self) -> int:
        return len(self)

    ndims = rank

    @property
    def dims(self) -> list[Any]:
        return [None if n is None else Dimension(n) for n in self]

    def as_list(self) -> list[int | None]:
        return list(self)

    def is_fully_defined(self) -> bool:
        return None not in self

    def num_elements(self) -> int | None:
        return math.prod(self) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        if other is None:
            return True
        pairs = zip(self, other, strict=False)
        return len(self) == len(other) and all(a is None or b is None or a == b for a, b in pairs)

    def assert_is_compatible_with(self, other: Any) -> None:
        if not self.is_compatible_with(other):
            raise ValueError(f"The shapes {self} and {tuple(other)} are not compatible.")

    def assert_is_fully_defined(self) -> None:
        if not self.is_fully_defined():
            raise ValueError(f"The shape {self} is not fully defined.")

    def merge_with(self, other: Any) -> "TensorShape":
        self.assert_is_compatible_with(other)
        pairs = zip(self, self if other is None else other, strict=True)
        return shape_of(tuple(b if a is None else a for a, b in pairs))

    def with_rank(self, rank: int) -> "TensorShape":
        return self.with_rank_at_least(rank).with_rank_at_most(rank)

    def assert_has_rank(self, rank: int) -> None:
        self.with_rank(rank)

    def with_rank_at_least(self, rank: int) -> "TensorShape":
        if len(self) < rank:
            raise ValueError(f"The shape {self} has fewer than {rank} axes.")
        return self

    def with_rank_at_most(self, rank: int) -> "TensorShape":
        if len(self) > rank:
            raise ValueError(f"The shape {self} has more than {rank} axes.")
        return self


def shape_of(lengths: tuple[Any, ...]) -> TensorShape:
    """A `TensorShape` without the checks, for speed: every read of a tensor's shape calls this."""
    return tuple.__new__(TensorShape, lengths)


@dataclass(frozen=True)
class TensorSpec:
    """The shapes and the dtype that an argument may have."""

    shape: Any
    dtype: DType = float32
    name: str | None = None

    def __post_init__(self) -> None:
        vars(self).update(shape=TensorShape(self.shape), dtype=as_dtype(self.dtype))

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> "TensorSpec":
        return cls(tensor.shape, tensor.dtype, name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        other = spec_or_tensor
        fits = self.shape is None or self.shape.is_compatible_with(other.shape)
        return bool(fits and self.dtype == other.dtype)


def map_specs(fn: Any, specs: Any, values: Any, what: str) -> Any:
    """Maps `fn(spec, value)` over the leaves of `specs`. `values` may nest further below them."""
    if isinstance(specs, dict):
        if isinstance(values, dict) and values.keys() == specs.keys():
            return {key: map_specs(fn, spec, values[key], what) for key, spec in specs.items()}
    elif isinstance(specs, tuple | list):
        if isinstance(values, tuple | list) and len(values) == len(specs):
            items = [map_specs(fn, *pair, what) for pair in zip(specs, values, strict=True)]
            return type(specs)(*items) if hasattr(specs, "_fields") else type(specs)(items)
    else:
        return fn(specs, values)
    raise TypeError(f"{what}: a {type(values).__name__} is not nested like {specs}")
