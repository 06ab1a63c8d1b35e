"""What bijectors share, and their compositions."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf import Module, TensorShape
from steppe.tf._conversion import is_tensor
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import Copyable, broadcast_shape, float_dtype, floats, public, sum_last
from steppe.tfp._validation import Limit, validate


class Bijector(Copyable, Module):
    """A subclass defines `_forward`, `_inverse`, and the log-Jacobian of either."""

    _forward: Callable[[Any], Any]
    _inverse: Callable[[Any], Any]
    # The parameters that decide the dtype of an argument which has none of its own.
    _typed: tuple[Any, ...] = ()
    _limits: ClassVar[dict[str, Limit]] = {}

    def __init__(
        self,
        validate_args: bool = False,
        name: str | None = None,
        *,
        forward_min_event_ndims: int | None = None,
        inverse_min_event_ndims: int | None = None,
        is_constant_jacobian: bool = False,
        dtype: Any = None,
        parameters: Any = None,
    ) -> None:
        self._name, self.validate_args = name, validate_args
        self.is_constant_jacobian, self.dtype = is_constant_jacobian, dtype
        given = [n for n in (forward_min_event_ndims, inverse_min_event_ndims) if n is not None]
        self.forward_min_event_ndims, self.inverse_min_event_ndims = (
            (given or [0])[0],
            (given or [0])[-1],
        )

    def _argument(self, x: Any) -> Any:
        validate(self, self._limits)
        return adopt(floats(x, float_dtype(x) if is_tensor(x) else float_dtype(self._typed, x)))

    @public
    def forward(self, x: Any) -> Any:
        return self._forward(self._argument(x))

    @public
    def inverse(self, y: Any) -> Any:
        return self._inverse(self._argument(y))

    @public
    def forward_log_det_jacobian(self, x: Any, event_ndims: Any = None) -> Tensor:
        x = self._argument(x)
        terms = self._forward_log_det_jacobian(x)
        return _over_events(terms, x, self.forward_min_event_ndims, event_ndims)

    @public
    def inverse_log_det_jacobian(self, y: Any, event_ndims: Any = None) -> Tensor:
        y = self._argument(y)
        terms = self._inverse_log_det_jacobian(y)
        return _over_events(terms, y, self.inverse_min_event_ndims, event_ndims)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        if type(self)._inverse_log_det_jacobian is Bijector._inverse_log_det_jacobian:
            raise NotImplementedError(f"{type(self).__name__} defines neither log-Jacobian.")
        return -floats(self._inverse_log_det_jacobian(self.forward(x)), x.dtype)

    def _inverse_log_det_jacobian(self, y: Any) -> Any:
        return -floats(self._forward_log_det_jacobian(self.inverse(y)), y.dtype)

    def forward_event_shape(self, input_shape: Any) -> Any:
        return _shape_after(
            self.forward, self.forward_min_event_ndims, self.inverse_min_event_ndims, input_shape
        )

    def inverse_event_shape(self, output_shape: Any) -> Any:
        return _shape_after(
            self.inverse, self.inverse_min_event_ndims, self.forward_min_event_ndims, output_shape
        )

    def __call__(self, value: Any, name: str | None = None) -> Any:
        """Transforms a tensor or a distribution, or follows another bijector."""
        if isinstance(value, Bijector):
            return Chain([self, value], name=name)
        if hasattr(value, "_transformed_by"):
            return value._transformed_by(self, name)
        return self.forward(value)


def _shape_after(fn: Callable[[Any], Any], rank: int, new_rank: int, shape: Any) -> Any:
    """The event shape that `fn` produces. Its ops are only recorded, and never run."""
    shape = tuple(TensorShape(shape))
    after = fn(xp.zeros(shape, "float32")).shape
    return TensorShape(shape[: len(shape) - rank] + after[len(after) - new_rank :])


def _over_events(terms: Any, x: Tensor, least: int, event_ndims: Any) -> Tensor:
    """Sums a log-Jacobian's `terms` over the event axes beyond the bijector's own `least`."""
    rank = least if event_ndims is None else int(event_ndims)
    if not least <= rank <= x.ndim:
        raise ValueError(
            f"event_ndims must be from {least} to the value's {x.ndim} axes, but is {rank}."
        )
    terms = floats(terms, x.dtype)
    summed = x.shape[x.ndim - rank : x.ndim - least]
    return sum_last(xp.broadcast_to(terms, broadcast_shape([terms.shape, summed])), len(summed))


class Invert(Bijector):
    def __init__(self, bijector: Bijector, *rest: Any, **options: Any) -> None:
        super().__init__(*rest, **options)
        self.bijector, self._typed = bijector, bijector._typed
        self.forward_min_event_ndims = bijector.inverse_min_event_ndims
        self.inverse_min_event_ndims = bijector.forward_min_event_ndims

    def _forward(self, x: Any) -> Any:
        return self.bijector.inverse(x)

    def _inverse(self, y: Any) -> Any:
        return self.bijector.forward(y)

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return self.bijector.inverse_log_det_jacobian(x)

    def _inverse_log_det_jacobian(self, y: Any) -> Any:
        return self.bijector.forward_log_det_jacobian(y)


class Chain(Bijector):
    """The last of `bijectors` acts first."""

    def __init__(
        self, bijectors: Sequence[Bijector] | None = None, *rest: Any, **options: Any
    ) -> None:
        super().__init__(*rest, **options)
        self.bijectors = list(bijectors or ())
        self._typed = tuple(x for each in self.bijectors for x in each._typed)
        least = growth = 0
        for each in reversed(self.bijectors):
            least = max(least, each.forward_min_event_ndims - growth)
            growth += each.inverse_min_event_ndims - each.forward_min_event_ndims
        self.forward_min_event_ndims, self.inverse_min_event_ndims = least, least + growth

    def _forward(self, x: Any) -> Any:
        for each in reversed(self.bijectors):
            x = each.forward(x)
        return x

    def _inverse(self, y: Any) -> Any:
        for each in self.bijectors:
            y = each.inverse(y)
        return y

    def _forward_log_det_jacobian(self, x: Any) -> Any:
        return _along(self.bijectors[::-1], x, self.forward_min_event_ndims)

    def _inverse_log_det_jacobian(self, y: Any) -> Any:
        return _along([*map(Invert, self.bijectors)], y, self.inverse_min_event_ndims)


def _along(steps: list[Bijector], x: Any, rank: int) -> Any:
    """The sum of the log-Jacobians of bijectors that are applied one after another."""
    total = 0.0
    for step in steps:
        total = total + step.forward_log_det_jacobian(x, rank)
        x = step.forward(x)
        rank += step.inverse_min_event_ndims - step.forward_min_event_ndims
    return total
