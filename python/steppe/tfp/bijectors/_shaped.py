"""The bijectors of vectors and matrices."""

import math
from typing import Any, ClassVar

import numpy as np

import steppe.numpy as xp
from steppe import nn
from steppe.tfp._arguments import diagonal_of, floats
from steppe.tfp._validation import INVERTIBLE
from steppe.tfp.bijectors._base import Bijector, Chain
from steppe.tfp.bijectors._elementwise import Shift, Softplus
from steppe.tfp.math import fill_triangular, fill_triangular_inverse

__all__ = [
    "Ascending",
    "CholeskyOuterProduct",
    "CorrelationCholesky",
    "FillScaleTriL",
    "FillTriangular",
    "IteratedSigmoidCentered",
    "ScaleMatvecTriL",
    "SoftmaxCentered",
    "TransformDiagonal",
]


class _Shaped(Bijector):
    # The number of event axes before and after `forward`.
    _ranks = 1, 1

    def __init__(self, *rest: Any, **options: Any) -> None:
        super().__init__(*rest, **options)
        self.forward_min_event_ndims, self.inverse_min_event_ndims = self._ranks


def _padded(x: Any, *widths: tuple[int, int]) -> Any:
    """Pads the last axes with zeros."""
    return xp.pad(x, [(0, 0)] * (x.ndim - len(widths)) + list(widths))


class Ascending(_Shaped):
    def _forward(self, x: Any) -> Any:
        return xp.cumsum(xp.concatenate([x[..., :1], xp.exp(x[..., 1:])], -1), -1)

    def _inverse(self, y: Any) -> Any:
        return xp.concatenate([y[..., :1], xp.log(y[..., 1:] - y[..., :-1])], -1)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return xp.sum(x[..., 1:], -1)


class SoftmaxCentered(_Shaped):
    """The softmax of x with a 0 appended. The Jacobian is for the simplex's surface measure."""

    def _forward(self, x: Any) -> Any:
        return nn.softmax(_padded(x, (0, 1)))

    def _inverse(self, y: Any) -> Any:
        return xp.log(y[..., :-1]) - xp.log(y[..., -1:])

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return xp.sum(nn.log_softmax(_padded(x, (0, 1))), -1) + 0.5 * math.log(x.shape[-1] + 1)


class IteratedSigmoidCentered(_Shaped):
    """Stick-breaking onto the simplex: each element takes a share of what is left."""

    @staticmethod
    def _log_shares(x: Any) -> tuple[Any, Any]:
        """The logarithms of the result, and of the share that each element leaves."""
        logits = x - xp.log(xp.arange(x.shape[-1], 0, -1, dtype=x.dtype))
        left = -nn.softplus(logits)
        return _padded(logits + left, (0, 1)) + _padded(xp.cumsum(left, -1), (1, 0)), left

    def _forward(self, x: Any) -> Any:
        return xp.exp(self._log_shares(x)[0])

    def _inverse(self, y: Any) -> Any:
        later = xp.flip(xp.cumsum(xp.flip(y[..., 1:], -1), -1), -1)
        return xp.log(y[..., :-1] / later * xp.arange(y.shape[-1] - 1, 0, -1, dtype=y.dtype))

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        logs, left = self._log_shares(x)
        return xp.sum(logs[..., :-1] + left, -1)


class ScaleMatvecTriL(_Shaped):
    _limits: ClassVar = {"scale_tril": INVERTIBLE}

    def __init__(self, scale_tril: Any, *rest: Any, **options: Any) -> None:
        super().__init__(*rest, **options)
        self.scale_tril, self._typed = scale_tril, (scale_tril,)

    def _forward(self, x: Any) -> Any:
        return (xp.tril(floats(self.scale_tril, x.dtype)) @ x[..., None])[..., 0]

    def _inverse(self, y: Any) -> Any:
        factor = floats(self.scale_tril, y.dtype)
        return xp.linalg.solve_triangular(factor, y[..., None], lower=True)[..., 0]

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return xp.sum(xp.log(xp.abs(diagonal_of(floats(self.scale_tril, x.dtype)))), -1)


class FillTriangular(_Shaped):
    _ranks = 1, 2

    def __init__(self, upper: bool = False, *rest: Any, **options: Any) -> None:
        super().__init__(*rest, **options)
        self.upper = upper

    def _forward(self, x: Any) -> Any:
        return fill_triangular(x, self.upper)

    def _inverse(self, y: Any) -> Any:
        return fill_triangular_inverse(y, self.upper)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return 0.0


class TransformDiagonal(_Shaped):
    _ranks = 2, 2

    def __init__(self, diag_bijector: Bijector, *rest: Any, **options: Any) -> None:
        super().__init__(*rest, **options)
        self.diag_bijector = diag_bijector

    @staticmethod
    def _changed(x: Any, fn: Any) -> Any:
        return xp.where(np.eye(x.shape[-1], dtype=bool), fn(diagonal_of(x))[..., None], x)

    def _forward(self, x: Any) -> Any:
        return self._changed(x, self.diag_bijector.forward)

    def _inverse(self, y: Any) -> Any:
        return self._changed(y, self.diag_bijector.inverse)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return self.diag_bijector.forward_log_det_jacobian(diagonal_of(x), 1)


class FillScaleTriL(Chain):
    def __init__(
        self, diag_bijector: Any = None, diag_shift: Any = 1e-5, *rest: Any, **options: Any
    ) -> None:
        diagonal = diag_bijector or Softplus()
        if diag_shift is not None:
            diagonal = Chain([Shift(diag_shift), diagonal])
        super().__init__([TransformDiagonal(diagonal), FillTriangular()], *rest, **options)


class CorrelationCholesky(_Shaped):
    """Puts the values below a diagonal of ones, and scales each row to length 1."""

    _ranks = 1, 2

    @staticmethod
    def _rows(x: Any) -> tuple[Any, Any]:
        below = _padded(fill_triangular(x), (1, 0), (0, 1))
        return below + xp.eye(below.shape[-1], dtype=x.dtype), xp.sum(xp.square(below), -1)

    def _forward(self, x: Any) -> Any:
        rows, squares = self._rows(x)
        return rows / xp.sqrt(1 + squares)[..., None]

    def _inverse(self, y: Any) -> Any:
        return fill_triangular_inverse((y / diagonal_of(y)[..., None])[..., 1:, :-1])

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        squares = self._rows(x)[1]
        powers = xp.arange(2, squares.shape[-1] + 2, dtype=x.dtype)
        return -0.5 * xp.sum(powers * xp.log1p(squares), -1)


class CholeskyOuterProduct(_Shaped):
    _ranks = 2, 2

    def _forward(self, x: Any) -> Any:
        return xp.tril(x) @ xp.swapaxes(xp.tril(x), -1, -2)

    def _inverse(self, y: Any) -> Any:
        return xp.linalg.cholesky(y)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        size = x.shape[-1]
        powers = xp.arange(size, 0, -1, dtype=x.dtype)
        return xp.sum(powers * xp.log(diagonal_of(x)), -1) + size * math.log(2)
