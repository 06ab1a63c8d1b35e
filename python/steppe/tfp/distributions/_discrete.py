"""The distributions of counts and classes."""

from typing import Any, ClassVar

import steppe
import steppe.numpy as xp
from steppe import Tensor, nn, random
from steppe.mcmc import draw
from steppe.tf._conversion import is_tensor, tensor
from steppe.tf.dtypes import float32, int32
from steppe.tfp._arguments import Shape, float_dtype, floats, public
from steppe.tfp._validation import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY, SIMPLEX
from steppe.tfp.distributions._base import Builtin, Native, only_one

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Multinomial",
    "NegativeBinomial",
    "OneHotCategorical",
    "Poisson",
]


def _narrowed(weights: Any) -> Any:
    """TensorFlow Probability's Bernoulli and OneHotCategorical take even float64 as float32."""
    return weights if weights is None or is_tensor(weights) else tensor(weights, float32)


class _Counts(Native):
    """As in TensorFlow Probability, the density's formula also applies between whole numbers."""

    def _log_prob(self, x: Any) -> Any:
        if self._is_strict or x.dtype.kind != "f":
            return super()._log_prob(x)
        whole = xp.floor(x)
        more = (x - whole) * self._natural_parameter() + (self._log_base(x) - self._log_base(whole))
        return super()._log_prob(whole) + xp.where(x > whole, more, 0)

    def _natural_parameter(self) -> Any:
        raise NotImplementedError

    def _log_base(self, x: Any) -> Any:
        """The terms of the log density that depend on `x` but not on that parameter."""
        return 0

    def _default_event_space_bijector(self) -> Any:
        return None


class _Chances(Builtin):
    """A distribution that takes exactly one of `logits` and `probs`."""

    logits: Any
    probs: Any

    def _set_up(self, rest: Any, options: Any, dtype: Any = None, **given: Any) -> None:
        only_one(self, logits=given["logits"], probs=given["probs"])
        super()._set_up(rest, options, dtype, **given)

    def _arguments(self) -> dict[str, Any]:
        return only_one(self, logits=self.logits, probs=self.probs)


class _Trials(_Chances, _Counts):
    @public
    def logits_parameter(self) -> Any:
        return (
            xp.log(self.probs) - xp.log1p(-self.probs)
            if self.logits is None
            else xp.asarray(self.logits)
        )

    @public
    def probs_parameter(self) -> Any:
        return nn.sigmoid(self.logits) if self.probs is None else xp.asarray(self.probs)

    def _natural_parameter(self) -> Any:
        return self.logits_parameter()


class Bernoulli(_Trials):
    _family = "bernoulli"
    _limits: ClassVar = {"probs": PROBABILITY}

    def __init__(
        self, logits: Any = None, probs: Any = None, dtype: Any = int32, *rest: Any, **options: Any
    ) -> None:
        self._set_up(rest, options, dtype, logits=_narrowed(logits), probs=_narrowed(probs))

    def _mean(self) -> Any:
        return self.probs_parameter()

    def _variance(self) -> Any:
        return self._mean() * (1 - self._mean())


class Binomial(_Trials):
    _family = "binomial"
    _limits: ClassVar = {"total_count": COUNT, "probs": PROBABILITY}
    total_count: Any

    def __init__(
        self, total_count: Any, logits: Any = None, probs: Any = None, *rest: Any, **options: Any
    ) -> None:
        self._set_up(rest, options, logits=logits, probs=probs, total_count=total_count)

    def _arguments(self) -> dict[str, Any]:
        return {"trials": self.total_count, **super()._arguments()}

    def _log_base(self, x: Any) -> Any:
        return -xp.lgamma(x + 1) - xp.lgamma(self.total_count - x + 1)

    def _mean(self) -> Any:
        return self.total_count * self.probs_parameter()

    def _variance(self) -> Any:
        return self._mean() * (1 - self.probs_parameter())


class NegativeBinomial(_Trials):
    """The successes before `total_count` failures."""

    _family = "negative_binomial"
    _limits: ClassVar = {"total_count": POSITIVE, "probs": PROBABILITY}
    total_count: Any

    def __init__(
        self,
        total_count: Any,
        logits: Any = None,
        probs: Any = None,
        *rest: Any,
        require_integer_total_count: bool = True,
        **options: Any,
    ) -> None:
        self._set_up(rest, options, logits=logits, probs=probs, total_count=total_count)

    @classmethod
    def experimental_from_mean_dispersion(cls, mean: Any, dispersion: Any, **options: Any) -> Any:
        dtype = float_dtype(mean, dispersion)
        mean, dispersion = floats(mean, dtype), floats(dispersion, dtype)
        return cls(1 / dispersion, logits=xp.log(mean * dispersion), **options)

    def _arguments(self) -> dict[str, Any]:
        log_mean = self.logits_parameter() + xp.log(self.total_count)
        return {"concentration": self.total_count, "log_mean": log_mean}

    def _log_base(self, x: Any) -> Any:
        return xp.lgamma(x + self.total_count) - xp.lgamma(x + 1)

    def _natural_parameter(self) -> Any:
        return -nn.softplus(-self.logits_parameter())

    def _log_prob(self, x: Any) -> Any:
        """Fractions need two more special functions, which a branch spares whole numbers."""
        if x.dtype.kind != "f":
            return Native._log_prob(self, x)
        has_fractions = xp.any(x > xp.floor(x))
        return steppe.cond(
            has_fractions, lambda: _Counts._log_prob(self, x), lambda: Native._log_prob(self, x)
        )

    def _mean(self) -> Any:
        return self.total_count * xp.exp(self.logits_parameter())

    def _variance(self) -> Any:
        return self._mean() * (1 + xp.exp(self.logits_parameter()))


class Poisson(_Counts):
    _family = "poisson"
    _limits: ClassVar = {"rate": NON_NEGATIVE}
    rate: Any
    log_rate: Any

    def __init__(self, rate: Any = None, log_rate: Any = None, **options: Any) -> None:
        only_one(self, rate=rate, log_rate=log_rate)
        self._set_up((), options, rate=rate, log_rate=log_rate)

    @public
    def rate_parameter(self) -> Any:
        return xp.exp(self.log_rate) if self.rate is None else xp.asarray(self.rate)

    @public
    def log_rate_parameter(self) -> Any:
        return xp.log(self.rate) if self.log_rate is None else xp.asarray(self.log_rate)

    def _arguments(self) -> dict[str, Any]:
        return only_one(self, rate=self.rate, log_rate=self.log_rate)

    def _natural_parameter(self) -> Any:
        return self.log_rate_parameter()

    def _log_base(self, x: Any) -> Any:
        return -xp.lgamma(x + 1)

    def _mean(self) -> Any:
        return self.rate_parameter()

    _variance = _mean


class _Classes(_Chances):
    """The classes lie along the last axis of the weights."""

    _limits: ClassVar = {"probs": SIMPLEX}
    _parameter_ranks: ClassVar[dict[str, int]] = {"logits": 1, "probs": 1}

    def __init__(
        self, logits: Any = None, probs: Any = None, dtype: Any = int32, *rest: Any, **options: Any
    ) -> None:
        self._set_up(rest, options, dtype, logits=logits, probs=probs)

    @public
    def logits_parameter(self) -> Any:
        return xp.log(self.probs) if self.logits is None else xp.asarray(self.logits)

    @public
    def probs_parameter(self) -> Any:
        return nn.softmax(self.logits) if self.probs is None else xp.asarray(self.probs)

    def _classes(self) -> int:
        return int((self.probs if self.logits is None else self.logits).shape[-1])

    def _default_event_space_bijector(self) -> Any:
        return None


class Categorical(_Classes, Native):
    _family = "categorical"


class OneHotCategorical(_Classes):
    def __init__(self, logits: Any = None, probs: Any = None, *rest: Any, **options: Any) -> None:
        super().__init__(_narrowed(logits), _narrowed(probs), *rest, **options)

    def _event_shape(self) -> Shape:
        return (self._classes(),)

    def _value(self, value: Any) -> Any:
        return floats(value, self._floats)

    def _log_prob(self, x: Any) -> Any:
        logs = nn.log_softmax(self.logits_parameter())
        return xp.sum(xp.where(x == 0, 0, x * logs), -1)

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        labels = draw.categorical(key, **self._arguments(), shape=shape)
        return xp.astype(labels[..., None] == xp.arange(self._classes()), self.dtype)

    def _mean(self) -> Any:
        return self.probs_parameter()


class Multinomial(OneHotCategorical):
    _limits: ClassVar = {"total_count": COUNT, "probs": SIMPLEX}
    total_count: Any

    def __init__(
        self, total_count: Any, logits: Any = None, probs: Any = None, *rest: Any, **options: Any
    ) -> None:
        self._set_up(rest, options, logits=logits, probs=probs, total_count=total_count)

    def _log_prob(self, x: Any) -> Any:
        ways = xp.lgamma(xp.astype(self.total_count, "float64") + 1) - xp.sum(
            xp.lgamma(xp.astype(x, "float64") + 1), -1
        )
        return super()._log_prob(x) + xp.astype(ways, x.dtype)

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        """Each class takes a binomial share of what those before it have left."""
        weights = xp.moveaxis(xp.astype(self.probs_parameter(), "float64"), -1, 0)
        later = xp.flip(xp.cumsum(xp.flip(weights, 0), 0), 0)
        shares = xp.where(weights > 0, xp.minimum(weights / later, 1), 0)

        def take(left: Any, step: Any) -> tuple[Any, Any]:
            count = draw.binomial(step[0], left, step[1])
            return left - count, count

        total = xp.broadcast_to(xp.astype(self.total_count, "float64"), (*shape, *self.batch_shape))
        counts = steppe.scan(take, total, (random.split(key, len(shares)), shares))[1]
        return xp.astype(xp.moveaxis(counts, 0, -1), self.dtype)

    def _mean(self) -> Any:
        return self.total_count[..., None] * self.probs_parameter()
