"""The kinds of argument that steppe's functions take."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias

import numpy.typing as npt

if TYPE_CHECKING:
    from steppe._engine import Tensor, Variable


class SupportsTensor(Protocol):
    """An object that is accepted wherever a tensor is."""

    def __steppe_tensor__(self) -> "Tensor": ...


class SupportsVariable(Protocol):
    """An object that tapes accept as a variable."""

    def __steppe_variable__(self) -> "Variable": ...


Array: TypeAlias = npt.NDArray[Any]
DTypeLike: TypeAlias = npt.DTypeLike
# A shape, or axes.
Integers: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
TensorLike: TypeAlias = SupportsTensor | npt.ArrayLike | Sequence[Any]
