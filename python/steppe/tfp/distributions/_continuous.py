"""The distributions of a real number."""

import math
from typing import Any, ClassVar

import steppe.numpy as xp
from steppe import Tensor
from steppe.mcmc import draw, logcdf, logp
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import Shape, floats
from steppe.tfp._validation import BELOW_HIGH, POSITIVE
from steppe.tfp.bijectors import Chain, Exp, Reciprocal, Shift, Sigmoid, Softplus
from steppe.tfp.distributions._base import Builtin, Native, only_one

__all__ = [
    "Beta",
    "Cauchy",
    "Chi2",
    "Deterministic",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Normal",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
]


class _Located(Native):
    _limits: ClassVar = {"scale": POSITIVE}
    loc: Any
    scale: Any

    def __init__(self, loc: Any, scale: Any, *rest: Any, **options: Any) -> None:
        self._set_up(rest, options, loc=loc, scale=scale)

    def _arguments(self) -> dict[str, Any]:
        return {"loc": self.loc, "scale": self.scale}

    def _mean(self) -> Any:
        return self.loc


class _Positive(Native):
    def _default_event_space_bijector(self) -> Any:
        return Softplus()


class Normal(_Located):
    _family = "normal"

    def _variance(self) -> Any:
        return xp.square(self.scale)

    def _quantile(self, p: Any) -> Any:
        return self.loc + self.scale * xp.ndtri(p)


class Cauchy(_Located):
    _family = "cauchy"

    def _mean(self) -> Any:
        return self.loc * math.nan

    _variance = _mean

    def _quantile(self, p: Any) -> Any:
        return self.loc + self.scale * xp.tan(math.pi * (p - 0.5))


class Laplace(_Located):
    _family = "laplace"

    def _variance(self) -> Any:
        return 2 * xp.square(self.scale)


class StudentT(_Located):
    _family = "student_t"
    _limits: ClassVar = {"df": POSITIVE}
    df: Any

    def __init__(self, df: Any, loc: Any, scale: Any, *rest: Any, **options: Any) -> None:
        self._set_up(rest, options, df=df, loc=loc, scale=scale)

    def _arguments(self) -> dict[str, Any]:
        return {"df": self.df, **super()._arguments()}

    def _mean(self) -> Any:
        return xp.where(self.df > 1, self.loc, math.nan)

    def _variance(self) -> Any:
        finite = xp.square(self.scale) * self.df / (self.df - 2)
        return xp.where(self.df > 1, xp.where(self.df > 2, finite, math.inf), math.nan)


class LogNormal(_Located, _Positive):
    _family = "log_normal"

    def _mean(self) -> Any:
        return xp.exp(self.loc + 0.5 * xp.square(self.scale))

    def _variance(self) -> Any:
        return xp.expm1(xp.square(self.scale)) * xp.square(self._mean())

    def _quantile(self, p: Any) -> Any:
        return xp.exp(self.loc + self.scale * xp.ndtri(p))

    def _default_event_space_bijector(self) -> Any:
        return Exp()


class HalfNormal(_Positive):
    _family = "half_normal"
    _limits: ClassVar = {"scale": POSITIVE}
    scale: Any

    def __init__(self, scale: Any, *rest: Any, **options: Any) -> None:
        self._set_up(rest, options, scale=scale)

    def _arguments(self) -> dict[str, Any]:
        return {"scale": self.scale}

    def _mean(self) -> Any:
        return self.scale * math.sqrt(2 / math.pi)

    def _variance(self) -> Any:
        return xp.square(self.scale) * (1 - 2 / math.pi)


class HalfCauchy(_Located):
    _family = "half_cauchy"

    def _arguments(self) -> dict[str, Any]:
        return {"scale": self.scale}

    def _of(self, module: Any, first: Any, **more: Any) -> Any:
        if module is draw:
            return self.loc + draw.half_cauchy(first, self.scale + 0 * self.loc, **more)
        return super()._of(module, first - self.loc)

    def _mean(self) -> Any:
        return self.loc + math.inf

    def _default_event_space_bijector(self) -> Any:
        return Chain([Shift(self.loc), Exp()])


class HalfStudentT(Builtin):
    _limits: ClassVar = {"df": POSITIVE, "scale": POSITIVE}
    df: Any
    loc: Any
    scale: Any

    def __init__(self, df: Any, loc: Any, scale: Any, *rest: Any, **options: Any) -> None:
        self._set_up(rest, options, df=df, loc=loc, scale=scale)

    def _log_prob(self, x: Any) -> Any:
        whole = logp.student_t(x, self.df, self.loc, self.scale)
        return xp.where(x < self.loc, -math.inf, whole + math.log(2))

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        return self.loc + xp.abs(
            draw.student_t(key, self.df, 0 * self.loc, self.scale, shape=shape)
        )

    def _default_event_space_bijector(self) -> Any:
        return Chain([Shift(self.loc), Exp()])


class Gamma(_Positive):
    _family = "gamma"
    _limits: ClassVar = {"concentration": POSITIVE, "rate": POSITIVE}
    concentration: Any
    rate: Any
    log_rate: Any

    def __init__(
        self, concentration: Any, rate: Any = None, log_rate: Any = None, *rest: Any, **options: Any
    ) -> None:
        only_one(self, rate=rate, log_rate=log_rate)
        self._set_up(rest, options, concentration=concentration, rate=rate, log_rate=log_rate)

    def _rate(self) -> Any:
        return xp.exp(self.log_rate) if self.rate is None else self.rate

    def _arguments(self) -> dict[str, Any]:
        return {"concentration": self.concentration, "rate": self._rate()}

    def _mean(self) -> Any:
        return self.concentration / self._rate()

    def _variance(self) -> Any:
        return self._mean() / self._rate()

    def _quantile(self, p: Any) -> Any:
        return xp.gammaincinv(self.concentration, p) / self._rate()


class Chi2(Gamma):
    _limits: ClassVar = {"df": POSITIVE}

    def __init__(self, df: Any, *rest: Any, **options: Any) -> None:
        self.df = adopt(floats(df))
        super().__init__(0.5 * self.df, 0.5, None, *rest, **options)


class Exponential(_Positive):
    _family = "exponential"
    _limits: ClassVar = {"rate": POSITIVE}
    rate: Any

    def __init__(self, rate: Any, *rest: Any, **options: Any) -> None:
        self._set_up(rest, options, rate=rate)

    def _arguments(self) -> dict[str, Any]:
        return {"rate": self.rate}

    def _mean(self) -> Any:
        return 1 / self.rate

    def _variance(self) -> Any:
        return 1 / xp.square(self.rate)

    def _quantile(self, p: Any) -> Any:
        return -xp.log1p(-p) / self.rate


class InverseGamma(_Positive):
    _family = "inverse_gamma"
    _limits: ClassVar = {"concentration": POSITIVE, "scale": POSITIVE}
    concentration: Any
    scale: Any

    def __init__(self, concentration: Any, scale: Any, *rest: Any, **options: Any) -> None:
        self._set_up(rest, options, concentration=concentration, scale=scale)

    def _arguments(self) -> dict[str, Any]:
        return {"concentration": self.concentration, "scale": self.scale}

    def _mean(self) -> Any:
        return xp.where(self.concentration > 1, self.scale / (self.concentration - 1), math.nan)

    def _variance(self) -> Any:
        finite = xp.square(self._mean()) / (self.concentration - 2)
        return xp.where(self.concentration > 2, finite, math.nan)

    def _default_event_space_bijector(self) -> Any:
        return Chain([Reciprocal(), Softplus()])


class Uniform(Native):
    _family = "uniform"
    _limits: ClassVar = {"low": BELOW_HIGH}
    low: Any
    high: Any

    def __init__(self, low: Any = 0.0, high: Any = 1.0, *rest: Any, **options: Any) -> None:
        self._set_up(rest, options, low=low, high=high)

    def _arguments(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high}

    def _log_prob(self, x: Any) -> Any:
        """NaN stays NaN. This also connects the flat density to `x`, so that it has a gradient."""
        return xp.where(xp.isnan(x), x, super()._log_prob(x))

    def _mean(self) -> Any:
        return (self.low + self.high) / 2

    def _variance(self) -> Any:
        return xp.square(self.high - self.low) / 12

    def _quantile(self, p: Any) -> Any:
        return self.low + p * (self.high - self.low)

    def _default_event_space_bijector(self) -> Any:
        return Sigmoid(self.low, self.high)


class Beta(Native):
    _family = "beta"
    _limits: ClassVar = {"concentration1": POSITIVE, "concentration0": POSITIVE}
    concentration1: Any
    concentration0: Any

    def __init__(
        self, concentration1: Any, concentration0: Any, *rest: Any, **options: Any
    ) -> None:
        self._set_up(rest, options, concentration1=concentration1, concentration0=concentration0)

    def _arguments(self) -> dict[str, Any]:
        return {"a": self.concentration1, "b": self.concentration0}

    def _mean(self) -> Any:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    def _variance(self) -> Any:
        return self._mean() * (1 - self._mean()) / (self.concentration1 + self.concentration0 + 1)

    def _quantile(self, p: Any) -> Any:
        return xp.betaincinv(self.concentration1, self.concentration0, p)

    def _default_event_space_bijector(self) -> Any:
        return Sigmoid()


class TruncatedNormal(Builtin):
    _limits: ClassVar = {"scale": POSITIVE, "low": BELOW_HIGH}
    loc: Any
    scale: Any
    low: Any
    high: Any

    def __init__(
        self, loc: Any, scale: Any, low: Any, high: Any, *rest: Any, **options: Any
    ) -> None:
        self._set_up(rest, options, loc=loc, scale=scale, low=low, high=high)

    def _lower_tail(self) -> tuple[Any, Any, Any]:
        """Mirrors the interval, if need be, so that it lies mostly in the accurate lower tail.

        Returns the sign of the mirroring, and the log CDFs of the interval's ends.
        """
        low, high = self.low - self.loc, self.high - self.loc
        is_above = low > -high
        ends = xp.where(is_above, -high, low), xp.where(is_above, -low, high)
        first, last = (logcdf.normal(end, 0, self.scale) for end in ends)
        return xp.where(is_above, -xp.ones_like(low), 1), first, last

    def _log_prob(self, x: Any) -> Any:
        _, first, last = self._lower_tail()
        inside = logp.normal(x, self.loc, self.scale) - (last + xp.log1mexp(first - last))
        return xp.where((x < self.low) | (x > self.high), -math.inf, inside)

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        sign, first, last = self._lower_tail()
        share = draw.uniform(key, shape=(*shape, *self.batch_shape))
        z = xp.ndtri_exp(last + xp.log1p(share * xp.expm1(first - last)))
        return xp.clip(self.loc + sign * self.scale * xp.astype(z, self.dtype), self.low, self.high)

    def _default_event_space_bijector(self) -> Any:
        return Sigmoid(self.low, self.high)


class Deterministic(Builtin):
    loc: Any

    def __init__(self, loc: Any, **options: Any) -> None:
        self._set_up((), options, loc=loc)

    def _log_prob(self, x: Any) -> Any:
        return xp.log(xp.astype(xp.equal(x, self.loc), self.dtype))

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        return xp.broadcast_to(self.loc, (*shape, *self.batch_shape))

    def _mean(self) -> Any:
        return self.loc

    def _default_event_space_bijector(self) -> Any:
        return None
