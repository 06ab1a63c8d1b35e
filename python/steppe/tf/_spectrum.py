"""The complex result of a Fourier transform, which the engine holds as two real tensors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf import _fallback
from steppe.tf._shape import shape_of
from steppe.tf._tensor import adopt, subscript


class Spectrum:
    """steppe computes its parts, magnitude and slices. Anything else falls back on TensorFlow."""

    is_complex = True

    def __init__(self, real: Tensor, imag: Tensor) -> None:
        self.parts = real, imag

    @property
    def shape(self) -> Any:
        return shape_of(self.parts[0].shape)

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, key: Any) -> "Spectrum":
        return Spectrum(subscript(self.parts[0], key), subscript(self.parts[1], key))

    def magnitude(self) -> Tensor:
        """As in TensorFlow, its gradient at 0 is 0."""
        real, imag = self.parts
        power = real * real + imag * imag
        result: Tensor = adopt(xp.where(power == 0, 0, xp.sqrt(xp.where(power == 0, 1, power))))
        return result

    __abs__ = magnitude

    def __neg__(self) -> "Spectrum":
        return Spectrum(-self.parts[0], -self.parts[1])

    def numpy(self) -> Any:
        return np.asarray(self.parts[0]) + 1j * np.asarray(self.parts[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.numpy(), dtype)

    def in_tensorflow(self) -> Any:
        return _fallback.with_conversions(lambda x: x, "a complex tensor")(self)

    def __getattr__(self, name: str) -> Any:
        if name not in ("dtype", "get_shape", "ndim"):
            raise AttributeError(f"A complex tensor has no attribute {name!r}")
        return getattr(self.in_tensorflow(), name)


def _in_tensorflow(fn: Callable[..., Any], is_reflected: bool) -> Callable[..., Any]:
    apply = _fallback.with_conversions(fn, "complex arithmetic")
    return lambda *operands: apply(*operands[:: -1 if is_reflected else 1])


for _name in ("add", "sub", "mul", "truediv", "pow", "matmul"):
    setattr(Spectrum, f"__{_name}__", _in_tensorflow(getattr(operator, _name), False))
    setattr(Spectrum, f"__r{_name}__", _in_tensorflow(getattr(operator, _name), True))
_fallback.state.spectrum_class = Spectrum
