"""Distributions that are made of others."""

from collections.abc import Sequence
from typing import Any

import steppe.numpy as xp
from steppe import Tensor, random
from steppe.mcmc import logp
from steppe.tfp._arguments import Shape, broadcast_shape, lengths, sum_last
from steppe.tfp.bijectors import Bijector, Chain
from steppe.tfp.distributions._base import Builtin

__all__ = ["Independent", "Mixture", "MixtureSameFamily", "Sample", "TransformedDistribution"]


class _Wrapper(Builtin):
    def _wrap(
        self,
        distribution: Any,
        *rest: Any,
        experimental_use_kahan_sum: bool = False,
        **options: Any,
    ) -> None:
        self.distribution = distribution
        self._take_options(distribution.dtype, *rest, **options)

    def _value(self, value: Any) -> Any:
        return self.distribution._value(value)

    def _default_event_space_bijector(self) -> Any:
        return self.distribution.experimental_default_event_space_bijector()


class Independent(_Wrapper):
    """Takes the last axes of the batch into the event. By default, all but the first."""

    def __init__(
        self,
        distribution: Any,
        reinterpreted_batch_ndims: Any = None,
        validate_args: bool = False,
        **options: Any,
    ) -> None:
        self._wrap(distribution, validate_args, **options)
        batch = tuple(distribution.batch_shape)
        given = reinterpreted_batch_ndims
        self.reinterpreted_batch_ndims = count = (
            max(len(batch) - 1, 0) if given is None else int(given)
        )
        if not 0 <= count <= len(batch):
            raise ValueError(
                f"Independent: a batch of shape {batch} has no {count} axes to reinterpret"
            )
        self._batch, self._moved = batch[: len(batch) - count], batch[len(batch) - count :]

    def _batch_shape(self) -> Shape:
        return self._batch

    def _event_shape(self) -> Shape:
        return (*self._moved, *self.distribution.event_shape)

    def _log_prob(self, x: Any) -> Any:
        return sum_last(self.distribution.log_prob(x), len(self._moved))

    def _log_cdf(self, x: Any) -> Any:
        return sum_last(self.distribution.log_cdf(x), len(self._moved))

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        return self.distribution._draw(key, shape)

    def _mean(self) -> Any:
        return self.distribution.mean()

    def _variance(self) -> Any:
        return self.distribution.variance()


class Sample(_Wrapper):
    """An event of several independent draws."""

    def __init__(
        self, distribution: Any, sample_shape: Any = (), validate_args: bool = False, **options: Any
    ) -> None:
        self._wrap(distribution, validate_args, **options)
        self.sample_shape = lengths(sample_shape)

    def _batch_shape(self) -> Any:
        return self.distribution.batch_shape

    def _event_shape(self) -> Shape:
        return (*self.sample_shape, *self.distribution.event_shape)

    def _axes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The sample's axes in a value, and where they go for the inner distribution."""
        count, rank = len(self.sample_shape), len(self.distribution.event_shape)
        own = tuple(range(-rank - count, -rank))
        return own, tuple(axis - len(self.batch_shape) for axis in own)

    def _log_prob(self, x: Any) -> Any:
        own, inner = self._axes()
        whole = (1,) * len(self.batch_shape) + self._event_shape()
        x = xp.moveaxis(xp.broadcast_to(x, broadcast_shape([x.shape, whole])), own, inner)
        rank = len(self.distribution.event_shape)
        return xp.sum(self.distribution.log_prob(x), tuple(axis + rank for axis in inner))

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        own, inner = self._axes()
        return xp.moveaxis(self.distribution._draw(key, shape + self.sample_shape), inner, own)

    def _mean(self) -> Any:
        return xp.expand_dims(self.distribution.mean(), self._axes()[0])

    def _variance(self) -> Any:
        return xp.expand_dims(self.distribution.variance(), self._axes()[0])

    def _default_event_space_bijector(self) -> Any:
        inner = super()._default_event_space_bijector()
        if inner is None or not len(self.batch_shape):
            return inner
        return _Repeated(
            inner, len(self.sample_shape), len(self.batch_shape), len(self.distribution.event_shape)
        )


class _Repeated(Bijector):
    """Applies a batched bijector to `Sample`'s events, whose sample axes follow the batch axes."""

    def __init__(self, inner: Any, draw_axes: int, batch_axes: int, event_axes: int) -> None:
        self._inner, self._draw_axes, self._batch_axes = inner, draw_axes, batch_axes
        free = event_axes + inner.forward_min_event_ndims - inner.inverse_min_event_ndims
        self._ranks = free, event_axes
        super().__init__(
            forward_min_event_ndims=draw_axes + free, inverse_min_event_ndims=draw_axes + event_axes
        )

    def _places(self, rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        own = tuple(range(-rank - self._draw_axes, -rank))
        return own, tuple(axis - self._batch_axes for axis in own)

    def _through(self, fn: Any, x: Any, rank: int, new_rank: int) -> Any:
        return xp.moveaxis(fn(xp.moveaxis(x, *self._places(rank))), *self._places(new_rank)[::-1])

    def _forward(self, x: Any) -> Any:
        return self._through(self._inner.forward, x, *self._ranks)

    def _inverse(self, y: Any) -> Any:
        return self._through(self._inner.inverse, y, *self._ranks[::-1])

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        rank = self._ranks[0]
        terms = self._inner.forward_log_det_jacobian(xp.moveaxis(x, *self._places(rank)), rank)
        summed = xp.broadcast_to(terms, xp.moveaxis(x, *self._places(rank)).shape[: x.ndim - rank])
        return xp.sum(summed, self._places(0)[1])


class TransformedDistribution(_Wrapper):
    def __init__(
        self, distribution: Any, bijector: Any, validate_args: bool = False, **options: Any
    ) -> None:
        self._wrap(distribution, validate_args, **options)
        self.bijector = bijector

    def _batch_shape(self) -> Any:
        """The bijector's parameters may add to it. The ops that show how are never run."""
        base = self.distribution
        after = self.bijector.forward(xp.zeros((*base.batch_shape, *base.event_shape), self.dtype))
        return after.shape[: after.ndim - len(self._event_shape())]

    def _event_shape(self) -> Any:
        return self.bijector.forward_event_shape(self.distribution.event_shape)

    def _log_prob(self, y: Any) -> Any:
        x, rank = self.bijector.inverse(y), len(self.distribution.event_shape)
        return self.distribution.log_prob(x) - self.bijector.forward_log_det_jacobian(x, rank)

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        return self.bijector.forward(_draws_for(self.distribution, self.batch_shape, key, shape))

    def _default_event_space_bijector(self) -> Any:
        inner = super()._default_event_space_bijector()
        return inner and Chain([self.bijector, inner])


def _draws_for(distribution: Any, batch: Shape, key: Tensor, shape: Shape) -> Tensor:
    """Independent draws for each member of a `batch` to which the distribution's broadcasts."""
    own = (1,) * (len(batch) - len(distribution.batch_shape)) + tuple(distribution.batch_shape)
    repeated = tuple(i for i, length in enumerate(batch) if own[i] != length)
    draws = distribution._draw(key, shape + tuple(batch[i] for i in repeated))
    kept = (length for i, length in enumerate(own) if i not in repeated)
    draws = xp.reshape(
        draws, (*shape, *(batch[i] for i in repeated), *kept, *distribution.event_shape)
    )
    first = len(shape)
    return xp.moveaxis(
        draws, tuple(range(first, first + len(repeated))), tuple(first + i for i in repeated)
    )


class _Mixed(Builtin):
    """The components' values lie along an axis before the event's."""

    _weights: Any

    def _each(self, method: str, x: Any) -> Any:
        """The components' results, as `logp.mixture` takes them."""
        raise NotImplementedError

    def _stacked_draws(self, key: Tensor, shape: Shape) -> Any:
        raise NotImplementedError

    def _stacked(self, statistic: str) -> Any:
        raise NotImplementedError

    def _log_prob(self, x: Any) -> Any:
        return logp.mixture(self._each("log_prob", x), **self._weights._arguments())

    def _log_cdf(self, x: Any) -> Any:
        return logp.mixture(self._each("log_cdf", x), **self._weights._arguments())

    def _log_survival_function(self, x: Any) -> Any:
        return logp.mixture(self._each("log_survival_function", x), **self._weights._arguments())

    def _draw(self, key: Tensor, shape: Shape) -> Any:
        first, second = random.split(key)
        axis = -1 - len(self.event_shape)
        labels = _draws_for(self._weights, self.batch_shape, first, shape)
        labels = xp.expand_dims(xp.astype(labels, "int32"), tuple(range(axis, 0)))
        return xp.squeeze(
            xp.take_along_axis(self._stacked_draws(second, shape), labels, axis), axis
        )

    def _average(self, values: Any) -> Any:
        rank = len(self.event_shape)
        weights = xp.expand_dims(self._weights.probs_parameter(), tuple(range(-rank, 0)))
        return xp.sum(weights * values, -1 - rank)

    def _mean(self) -> Any:
        return self._average(self._stacked("mean"))

    def _variance(self) -> Any:
        offsets = self._stacked("mean") - xp.expand_dims(self._mean(), -1 - len(self.event_shape))
        return self._average(self._stacked("variance") + xp.square(offsets))


class MixtureSameFamily(_Mixed):
    """The components lie along the last axis of their batch."""

    def __init__(
        self, mixture_distribution: Any, components_distribution: Any, **options: Any
    ) -> None:
        self.mixture_distribution = self._weights = mixture_distribution
        self.components_distribution = self._components = components_distribution
        self._take_options(components_distribution.dtype, **options)

    def _batch_shape(self) -> Shape:
        return broadcast_shape([self._weights.batch_shape, self._components.batch_shape[:-1]])

    def _event_shape(self) -> Any:
        return self._components.event_shape

    def _value(self, value: Any) -> Any:
        return self._components._value(value)

    def _each(self, method: str, x: Any) -> Any:
        return getattr(self._components, method)(xp.expand_dims(x, -1 - len(self.event_shape)))

    def _stacked_draws(self, key: Tensor, shape: Shape) -> Any:
        batch = (*self.batch_shape, self._components.batch_shape[-1])
        return _draws_for(self._components, batch, key, shape)

    def _stacked(self, statistic: str) -> Any:
        return getattr(self._components, statistic)()


class Mixture(_Mixed):
    def __init__(self, cat: Any, components: Sequence[Any], *rest: Any, **options: Any) -> None:
        self.cat = self._weights = cat
        self.components = list(components)
        self._take_options(self.components[0].dtype, *rest, **options)

    def _batch_shape(self) -> Shape:
        return broadcast_shape(each.batch_shape for each in [self.cat, *self.components])

    def _event_shape(self) -> Any:
        return self.components[0].event_shape

    def _value(self, value: Any) -> Any:
        return self.components[0]._value(value)

    def _each(self, method: str, x: Any) -> Any:
        return [getattr(each, method)(x) for each in self.components]

    def _stacked_draws(self, key: Tensor, shape: Shape) -> Any:
        pairs = zip(self.components, random.split(key, len(self.components)), strict=True)
        draws = [_draws_for(each, self.batch_shape, own, shape) for each, own in pairs]
        return xp.stack(draws, -1 - len(self.event_shape))

    def _stacked(self, statistic: str) -> Any:
        values = [self._for_each_element(getattr(each, statistic)()) for each in self.components]
        return xp.stack(values, -1 - len(self.event_shape))
