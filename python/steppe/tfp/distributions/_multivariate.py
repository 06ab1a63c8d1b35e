"""The distributions of vectors and matrices."""

from typing import Any, ClassVar

import steppe.numpy as xp
from steppe import Tensor
from steppe.mcmc import draw, logp
from steppe.tfp._arguments import Shape, broadcast_shape, diagonal_of, float_dtype, floats, public
from steppe.tfp._validation import AT_LEAST_ONE, INVERTIBLE, NON_ZERO, POSITIVE
from steppe.tfp.bijectors import CorrelationCholesky, SoftmaxCentered
from steppe.tfp.distributions._base import Builtin, Native

__all__ = [
    "LKJ",
    "CholeskyLKJ",
    "Dirichlet",
    "MultivariateNormalDiag",
    "MultivariateNormalFullCovariance",
    "MultivariateNormalTriL",
]


class _Gaussian(Builtin):
    _parameter_ranks: ClassVar[dict[str, int]] = {"loc": 1, "scale_diag": 1, "scale_tril": 2}
    loc: Any

    def _set_vectors(self, rest: Any, options: Any, loc: Any, **scale: Any) -> None:
        self._set_up(rest, options, loc=loc, **scale)
        given = [x for x in (self.loc, *(getattr(self, name) for name in scale)) if x is not None]
        self._event = broadcast_shape(x.shape[-1:] for x in given)
        if not self._event:
            raise ValueError(f"{type(self).__name__}: it needs a vector for loc, or a scale")

    def _event_shape(self) -> Shape:
        return self._event

    def _mean(self) -> Any:
        return xp.zeros(self._event, self.dtype) + (0 if self.loc is None else self.loc)


class MultivariateNormalDiag(_Gaussian):
    _limits: ClassVar = {"scale_diag": NON_ZERO}
    scale_diag: Any

    def __init__(self, loc: Any = None, scale_diag: Any = None, *rest: Any, **options: Any) -> None:
        self._set_vectors(rest, options, loc, scale_diag=scale_diag)

    def _scale(self) -> Any:
        return xp.ones((), self.dtype) if self.scale_diag is None else xp.abs(self.scale_diag)

    def _log_prob(self, x: Any) -> Any:
        return xp.sum(logp.normal(x, self._mean(), self._scale()), -1)

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        return draw.normal(key, self._mean(), self._scale(), shape=shape)

    def _variance(self) -> Any:
        return xp.square(self._scale())

    @public
    def covariance(self) -> Any:
        return self.variance()[..., None] * xp.eye(self._event[0], dtype=self.dtype)


class MultivariateNormalTriL(_Gaussian):
    _limits: ClassVar = {"scale_tril": INVERTIBLE}
    scale_tril: Any

    def __init__(self, loc: Any = None, scale_tril: Any = None, *rest: Any, **options: Any) -> None:
        self._set_vectors(rest, options, loc, scale_tril=scale_tril)

    def _factor(self) -> Any:
        """With a positive diagonal, which leaves the covariance as it is."""
        if self.scale_tril is None:
            return xp.eye(self._event[0], dtype=self.dtype)
        is_negative = diagonal_of(self.scale_tril)[..., None, :] < 0
        return xp.where(is_negative, -self.scale_tril, self.scale_tril)

    def _log_prob(self, x: Any) -> Any:
        return logp.multivariate_normal(x - self._mean(), scale_tril=self._factor())

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        return draw.multivariate_normal(key, self._mean(), scale_tril=self._factor(), shape=shape)

    def _variance(self) -> Any:
        return xp.sum(xp.square(xp.tril(self._factor())), -1)

    @public
    def covariance(self) -> Any:
        factor = xp.tril(self._factor())
        return xp.broadcast_to(
            factor @ xp.swapaxes(factor, -1, -2), (*self.batch_shape, *2 * self._event)
        )


class MultivariateNormalFullCovariance(MultivariateNormalTriL):
    def __init__(
        self, loc: Any = None, covariance_matrix: Any = None, *rest: Any, **options: Any
    ) -> None:
        factor = covariance_matrix
        if factor is not None:
            factor = xp.linalg.cholesky(floats(factor, float_dtype(loc, factor)))
        super().__init__(loc, factor, *rest, **options)


class Dirichlet(Native):
    _family = "dirichlet"
    _limits: ClassVar = {"concentration": POSITIVE}
    _parameter_ranks: ClassVar[dict[str, int]] = {"concentration": 1}
    concentration: Any

    def __init__(self, concentration: Any, *rest: Any, **options: Any) -> None:
        self._set_up(rest, options, concentration=concentration)

    def _arguments(self) -> dict[str, Any]:
        return {"concentration": self.concentration}

    def _event_shape(self) -> Any:
        return self.concentration.shape[-1:]

    def _mean(self) -> Any:
        return self.concentration / xp.sum(self.concentration, -1, keepdims=True)

    def _variance(self) -> Any:
        return (
            self._mean() * (1 - self._mean()) / (xp.sum(self.concentration, -1, keepdims=True) + 1)
        )

    def _default_event_space_bijector(self) -> Any:
        return SoftmaxCentered()


class CholeskyLKJ(Native):
    _family = "lkj_cholesky"
    _limits: ClassVar = {"concentration": AT_LEAST_ONE}
    concentration: Any

    def __init__(self, dimension: int, concentration: Any, *rest: Any, **options: Any) -> None:
        self.dimension = int(dimension)
        self._set_up(rest, options, concentration=concentration)

    def _arguments(self) -> dict[str, Any]:
        return {"concentration": self.concentration}

    def _event_shape(self) -> Shape:
        return self.dimension, self.dimension

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        return self._of(draw, key, size=self.dimension, shape=shape)

    def _default_event_space_bijector(self) -> Any:
        return CorrelationCholesky()


class _Correlation(CorrelationCholesky):
    """Goes on from the factor to the matrix, whose diagonal is not free."""

    def _forward(self, x: Any) -> Any:
        factor = super()._forward(x)
        return factor @ xp.swapaxes(factor, -1, -2)

    def _inverse(self, y: Any) -> Any:
        return super()._inverse(xp.linalg.cholesky(y))

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        squares = self._rows(x)[1]
        return -0.5 * (squares.shape[-1] + 1) * xp.sum(xp.log1p(squares), -1)


class LKJ(CholeskyLKJ):
    """With `input_output_cholesky` its values are factors, but its density stays the matrices'."""

    _family = "lkj"

    def __init__(
        self,
        dimension: int,
        concentration: Any,
        input_output_cholesky: bool = False,
        *rest: Any,
        **options: Any,
    ) -> None:
        super().__init__(dimension, concentration, *rest, **options)
        self.input_output_cholesky = input_output_cholesky

    def _log_prob(self, x: Any) -> Any:
        if not self.input_output_cholesky:
            return super()._log_prob(x)
        powers = xp.arange(self.dimension - 1, -1, -1, dtype=x.dtype)
        jacobian = xp.sum(powers * xp.log(diagonal_of(x)), -1)
        return logp.lkj_cholesky(x, self.concentration) - jacobian

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        family = draw.lkj_cholesky if self.input_output_cholesky else draw.lkj
        return family(key, self.dimension, self.concentration, shape=shape)

    def _default_event_space_bijector(self) -> Any:
        return CorrelationCholesky() if self.input_output_cholesky else _Correlation()
