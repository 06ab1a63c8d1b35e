"""The bijectors of single numbers. A parameter takes the dtype of the value that it meets."""

import math
from typing import Any, ClassVar

import steppe.numpy as xp
from steppe import nn
from steppe.tfp._arguments import floats
from steppe.tfp._validation import BELOW_HIGH, NON_ZERO
from steppe.tfp.bijectors._base import Bijector, Invert
from steppe.tfp.math import softplus_inverse

__all__ = [
    "Exp",
    "Identity",
    "Log",
    "NormalCDF",
    "Reciprocal",
    "Scale",
    "Shift",
    "Sigmoid",
    "Softplus",
    "Square",
    "Tanh",
]


class Identity(Bijector):
    def _forward(self, x: Any) -> Any:
        return x

    def _inverse(self, y: Any) -> Any:
        return y

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return 0.0


class Exp(Bijector):
    def _forward(self, x: Any) -> Any:
        return xp.exp(x)

    def _inverse(self, y: Any) -> Any:
        return xp.log(y)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return x


class Log(Invert):
    def __init__(self, *rest: Any, **options: Any) -> None:
        super().__init__(Exp(), *rest, **options)


class Shift(Bijector):
    def __init__(self, shift: Any, *rest: Any, **options: Any) -> None:
        super().__init__(*rest, **options)
        self.shift, self._typed = shift, (shift,)

    def _forward(self, x: Any) -> Any:
        return x + floats(self.shift, x.dtype)

    def _inverse(self, y: Any) -> Any:
        return y - floats(self.shift, y.dtype)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return 0.0


class Scale(Bijector):
    _limits: ClassVar = {"scale": NON_ZERO}

    def __init__(
        self, scale: Any = None, log_scale: Any = None, *rest: Any, **options: Any
    ) -> None:
        super().__init__(*rest, **options)
        if (scale is None) == (log_scale is None):
            raise ValueError("Scale: give exactly one of scale and log_scale")
        self.scale, self.log_scale = self._typed = scale, log_scale

    def _factor(self, x: Any) -> Any:
        if self.scale is None:
            return xp.exp(floats(self.log_scale, x.dtype))
        return floats(self.scale, x.dtype)

    def _forward(self, x: Any) -> Any:
        return x * self._factor(x)

    def _inverse(self, y: Any) -> Any:
        return y / self._factor(y)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return self.log_scale if self.scale is None else xp.log(xp.abs(self._factor(x)))


class Softplus(Bijector):
    """low + hinge_softness * softplus(x / hinge_softness)."""

    _limits: ClassVar = {"hinge_softness": NON_ZERO}

    def __init__(
        self, hinge_softness: Any = None, low: Any = None, *rest: Any, **options: Any
    ) -> None:
        super().__init__(*rest, **options)
        self.hinge_softness, self.low = self._typed = hinge_softness, low

    def _hinge(self, x: Any) -> Any:
        return 1 if self.hinge_softness is None else floats(self.hinge_softness, x.dtype)

    def _forward(self, x: Any) -> Any:
        y = self._hinge(x) * nn.softplus(x / self._hinge(x))
        return y if self.low is None else y + floats(self.low, x.dtype)

    def _inverse(self, y: Any) -> Any:
        y = y if self.low is None else y - floats(self.low, y.dtype)
        return self._hinge(y) * softplus_inverse(y / self._hinge(y))

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return -nn.softplus(-x / self._hinge(x))


class Sigmoid(Bijector):
    _limits: ClassVar = {"low": BELOW_HIGH}

    def __init__(self, low: Any = None, high: Any = None, *rest: Any, **options: Any) -> None:
        super().__init__(*rest, **options)
        if (low is None) != (high is None):
            raise ValueError("Sigmoid: give both low and high, or neither")
        self.low, self.high = self._typed = low, high

    def _ends(self, x: Any) -> tuple[Any, Any]:
        low, high = (0.0, 1.0) if self.low is None else (self.low, self.high)
        return floats(low, x.dtype), floats(high, x.dtype)

    def _forward(self, x: Any) -> Any:
        if self.low is None:
            return nn.sigmoid(x)
        low, high = self._ends(x)
        # Measuring from the nearer end keeps rounding from crossing that end.
        margin = (high - low) * nn.sigmoid(xp.where(x < 0, x, -x))
        return xp.where(x < 0, low + margin, high - margin)

    def _inverse(self, y: Any) -> Any:
        low, high = self._ends(y)
        return xp.log(y - low) - xp.log(high - y)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        low, high = self._ends(x)
        return xp.log(high - low) - nn.softplus(x) - nn.softplus(-x)


class Tanh(Bijector):
    def _forward(self, x: Any) -> Any:
        return xp.tanh(x)

    def _inverse(self, y: Any) -> Any:
        return xp.arctanh(y)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return 2 * (math.log(2) - x - nn.softplus(-2 * x))


class NormalCDF(Bijector):
    def _forward(self, x: Any) -> Any:
        return xp.ndtr(x)

    def _inverse(self, y: Any) -> Any:
        return xp.ndtri(y)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return -0.5 * (xp.square(x) + math.log(math.tau))


class Reciprocal(Bijector):
    def _forward(self, x: Any) -> Any:
        return 1 / x

    def _inverse(self, y: Any) -> Any:
        return 1 / y

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return -2 * xp.log(xp.abs(x))


class Square(Bijector):
    """x**2, for positive x."""

    def _forward(self, x: Any) -> Any:
        return xp.square(x)

    def _inverse(self, y: Any) -> Any:
        return xp.sqrt(y)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return xp.log(2 * x)
