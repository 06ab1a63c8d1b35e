"""What all distributions share."""

import math
from typing import Any, ClassVar, NoReturn

import steppe.numpy as xp
from steppe import Tensor
from steppe.mcmc import draw, logcdf, logp, logsf
from steppe.tf import Module, TensorShape
from steppe.tf._conversion import is_tensor, tensor
from steppe.tf._tensor import adopt
from steppe.tf.dtypes import as_dtype
from steppe.tfp._arguments import (
    Copyable,
    Shape,
    broadcast_shape,
    float_dtype,
    floats,
    lengths,
    parameter,
    public,
)
from steppe.tfp._validation import Limit, validate
from steppe.tfp.bijectors import Identity
from steppe.tfp.random import key_of, seed_of

__all__ = ["FULLY_REPARAMETERIZED", "NOT_REPARAMETERIZED", "Distribution"]

FULLY_REPARAMETERIZED, NOT_REPARAMETERIZED = "FULLY_REPARAMETERIZED", "NOT_REPARAMETERIZED"


class Distribution(Copyable, Module):
    """A subclass defines `_log_prob`, `_sample_n`, `_batch_shape` and `_event_shape`."""

    # The conditions on the parameters. They are checked at each use, since a variable may change.
    _limits: ClassVar[dict[str, Limit]] = {}

    def __init__(
        self,
        dtype: Any = None,
        reparameterization_type: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        parameters: Any = None,
        name: str | None = None,
    ) -> None:
        self._dtype, self._name = dtype, name
        self.reparameterization_type = reparameterization_type
        self.validate_args, self.allow_nan_stats = validate_args, allow_nan_stats

    @property
    def name(self) -> str:
        return self._name or type(self).__name__

    @property
    def dtype(self) -> Any:
        return as_dtype(self._dtype)

    @property
    def batch_shape(self) -> Any:
        return TensorShape(self._batch_shape())

    @property
    def event_shape(self) -> Any:
        return TensorShape(self._event_shape())

    @public
    def batch_shape_tensor(self) -> Tensor:
        return tensor(self.batch_shape)

    @public
    def event_shape_tensor(self) -> Tensor:
        return tensor(self.event_shape)

    @public
    def sample(self, sample_shape: Any = (), seed: Any = None) -> Any:
        validate(self, self._limits)
        return self._draw(key_of(seed), lengths(sample_shape))

    @public
    def log_prob(self, value: Any) -> Any:
        validate(self, self._limits)
        return self._log_prob(self._value(value))

    @public
    def prob(self, *args: Any, **kwargs: Any) -> Tensor:
        return xp.exp(self.log_prob(*args, **kwargs))

    @public
    def unnormalized_log_prob(self, *args: Any, **kwargs: Any) -> Any:
        return self.log_prob(*args, **kwargs)

    @public
    def log_cdf(self, value: Any) -> Any:
        return self._log_cdf(self._value(value))

    @public
    def log_survival_function(self, value: Any) -> Any:
        return self._log_survival_function(self._value(value))

    @public
    def cdf(self, value: Any) -> Tensor:
        return xp.exp(self.log_cdf(value))

    @public
    def survival_function(self, value: Any) -> Tensor:
        return xp.exp(self.log_survival_function(value))

    @public
    def quantile(self, value: Any) -> Any:
        return self._quantile(self._value(value))

    @public
    def mean(self) -> Tensor:
        return self._for_each_element(self._mean())

    @public
    def variance(self) -> Tensor:
        return self._for_each_element(self._variance())

    @public
    def stddev(self) -> Tensor:
        return xp.sqrt(self.variance())

    def experimental_default_event_space_bijector(self) -> Any:
        """A bijector from the real numbers onto the support, or None if that is discrete."""
        return self._default_event_space_bijector()

    def __repr__(self) -> str:
        shapes = f"batch_shape={list(self.batch_shape)} event_shape={list(self.event_shape)}"
        return f"<{type(self).__name__} {self.name!r} {shapes} dtype={self.dtype.name}>"

    def _value(self, value: Any) -> Any:
        is_float = self.dtype.is_floating
        return adopt(floats(value, self.dtype) if is_float else tensor(value, self.dtype))

    def _for_each_element(self, statistic: Any) -> Tensor:
        return xp.broadcast_to(statistic, (*self.batch_shape, *self.event_shape))

    def _transformed_by(self, bijector: Any, name: str | None) -> Any:
        from steppe.tfp.distributions._composed import TransformedDistribution

        return TransformedDistribution(self, bijector, name=name)

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        rows = tensor(self._sample_n(math.prod(shape), seed=adopt(seed_of(key))))
        return xp.reshape(rows, shape + rows.shape[1:])

    def _lacks(self, method: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} has no {method}.")

    def _batch_shape(self) -> Any:
        return ()

    def _event_shape(self) -> Any:
        return ()

    def _default_event_space_bijector(self) -> Any:
        return Identity()

    def _sample_n(self, n: int, seed: Any = None) -> Any:
        self._lacks("sample")

    def _log_prob(self, x: Any) -> Any:
        self._lacks("log_prob")

    def _log_cdf(self, x: Any) -> Any:
        self._lacks("CDF")

    def _log_survival_function(self, x: Any) -> Any:
        return xp.log1mexp(self._log_cdf(x))

    def _quantile(self, p: Any) -> Any:
        self._lacks("quantile")

    def _mean(self) -> Any:
        self._lacks("mean")

    def _variance(self) -> Any:
        self._lacks("variance")


class Builtin(Distribution):
    """The base of this package's own distributions.

    Their constructors' `rest` and `options` are `validate_args`, `allow_nan_stats` and `name`.
    """

    # For each parameter that is not a scalar, the number of its axes that are not batch axes.
    _parameter_ranks: ClassVar[dict[str, int]] = {}

    def _set_up(
        self, rest: tuple[Any, ...], options: dict[str, Any], dtype: Any = None, **given: Any
    ) -> None:
        """The `given` parameters become attributes, of one float dtype."""
        self._floats = float_dtype(*given.values())
        values = {name: parameter(value, self._floats) for name, value in given.items()}
        vars(self).update(values)
        self._shapes = [
            tuple(value.shape)[: len(value.shape) - self._parameter_ranks.get(name, 0)]
            for name, value in values.items()
            if is_tensor(value)
        ]
        self._take_options(dtype or self._floats, *rest, **options)
        validate(self, self._limits)

    def _take_options(
        self,
        dtype: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str | None = None,
        *,
        force_probs_to_zero_outside_support: bool = False,
    ) -> None:
        Distribution.__init__(self, dtype, None, validate_args, allow_nan_stats, None, name)
        self._is_strict = force_probs_to_zero_outside_support

    def _batch_shape(self) -> Shape:
        return broadcast_shape(self._shapes)


class Native(Builtin):
    """A distribution that `steppe.mcmc` has, under the name `_family`."""

    _family: ClassVar[str]

    def _arguments(self) -> dict[str, Any]:
        """The keyword arguments for the functions of `steppe.mcmc`."""
        raise NotImplementedError

    def _of(self, module: Any, first: Any, **more: Any) -> Any:
        if not hasattr(module, self._family):
            self._lacks("CDF")
        return getattr(module, self._family)(first, **self._arguments(), **more)

    def _value(self, value: Any) -> Any:
        is_whole = is_tensor(value) and not as_dtype(value.dtype).is_floating
        return tensor(value) if is_whole else floats(value, self._floats)

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        return xp.astype(self._of(draw, key, shape=shape), self.dtype)

    def _log_prob(self, x: Any) -> Any:
        return self._of(logp, x)

    def _log_cdf(self, x: Any) -> Any:
        return self._of(logcdf, x)

    def _log_survival_function(self, x: Any) -> Any:
        return self._of(logsf, x)


def only_one(kind: object, **forms: Any) -> dict[str, Any]:
    """The one form of a parameter that was given."""
    given = {name: value for name, value in forms.items() if value is not None}
    if len(given) != 1:
        raise ValueError(f"{type(kind).__name__}: give exactly one of {' and '.join(forms)}")
    return given
