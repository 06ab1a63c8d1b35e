"""The engine's tape with Jacobians, and custom gradients."""

import enum
import functools
from collections.abc import Callable
from typing import Any, Self

import steppe
import steppe.numpy as xp
from steppe import Tensor, _tree
from steppe.tf._conversion import tensor, tensors_in
from steppe.tf._open_tapes import OPEN_TAPES
from steppe.tf._tensor import adopt
from steppe.tf._variable import owner_of


class UnconnectedGradients(enum.StrEnum):
    NONE = "none"
    ZERO = "zero"


class GradientTape(steppe.GradientTape):
    def __enter__(self) -> Self:
        super().__enter__()
        OPEN_TAPES.count += 1
        return self

    def __exit__(self, *exception: Any) -> None:
        OPEN_TAPES.count -= 1
        super().__exit__(*exception)

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: str = "none",
    ) -> Any:
        if OPEN_TAPES.is_saving and any(
            hasattr(x, "__steppe_variable__") for x in _tree.flatten(sources)[0]
        ):
            raise ValueError("it takes a variable's gradient. Take that of the loaded function")
        if target is sources:
            self.watch(target)
        if hasattr(target, "__steppe_variable__") and not self._tape.recording:
            with self:  # So that the tape sees the variable being read.
                target = tensor(target)
        return adopt(super().gradient(target, sources, output_gradients, unconnected_gradients))

    def watched_variables(self) -> tuple[Any, ...]:
        return tuple(map(owner_of, super().watched_variables()))

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: str = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Nested like `sources`, each of shape `target.shape + source.shape`."""
        shape = target.shape
        units = xp.eye(target.size, dtype=target.dtype).reshape(target.size, *shape)
        rows = self._each(units, target, sources, unconnected_gradients)
        return adopt(_tree.map_leaves(lambda x: x.reshape(*shape, *x.shape[1:]), rows))

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: str = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Row `i` is the Jacobian of `target[i]` for `source[i]`. The rows must be independent."""
        if min(target.ndim, source.ndim) < 2 or target.shape[0] != source.shape[0]:
            raise ValueError(
                f"batch_jacobian: the target {target.shape} and the source {source.shape} must "
                "have two axes or more, and equal first ones"
            )
        size = target[0].size
        units = xp.eye(size, dtype=target.dtype).reshape(size, *target.shape[1:])
        rows = self._each(units, target, source, unconnected_gradients)
        if rows is None:
            return None
        return adopt(xp.swapaxes(rows, 0, 1).reshape(*target.shape, *source.shape[1:]))

    def _each(self, weights: Tensor, target: Any, sources: Any, unconnected: str) -> Any:
        """The gradients under each of the `weights`, stacked."""

        def body(_: None, weight: Tensor) -> tuple[None, Any]:
            seed = xp.broadcast_to(weight, target.shape)
            return None, self.gradient(tensor(target), sources, seed, unconnected)

        return steppe.scan(body, None, weights)[1]


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """`steppe.custom_gradient`, with the positional arguments converted to tensors."""

    def with_adopted(*args: Any, **kwargs: Any) -> Any:
        returned = f(*adopt(args), **kwargs)
        if not (isinstance(returned, tuple) and len(returned) == 2 and callable(returned[1])):
            return returned
        result, grad_fn = returned
        return result, functools.wraps(grad_fn)(lambda *dys, **kw: grad_fn(*adopt(dys), **kw))

    decorated = steppe.custom_gradient(with_adopted)
    return functools.wraps(f)(lambda *args, **kw: adopt(decorated(*tensors_in(args), **kw)))


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    decorated = steppe.remat(f)
    return functools.wraps(f, updated=())(lambda *args, **kw: adopt(decorated(*args, **kw)))


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `f` so that its gradient is that of the identity."""

    @custom_gradient
    def passed(*args: Any) -> Any:
        return (
            tensors_in(f(*args)),
            lambda *upstream, variables=None: (
                upstream if variables is None else (upstream, [None] * len(variables))
            ),
        )

    return passed
