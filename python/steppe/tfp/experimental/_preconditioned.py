"""Kernels with a diagonal mass matrix, which acts as a step size for each coordinate."""

import collections
import functools
from typing import Any, NamedTuple

import steppe.numpy as xp
from steppe import Tensor
from steppe._engine import lockstep
from steppe.tf._conversion import tensor
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import float_dtype, floats, lengths, parts_of
from steppe.tfp.mcmc._hamiltonian import (
    HamiltonianMonteCarlo,
    NoUTurnSampler,
    UncalibratedHamiltonianMonteCarlo,
    _Hamiltonian,
)
from steppe.tfp.mcmc._kernel import TransitionKernel, innermost, replace_innermost, state_parts


class RunningVariance(NamedTuple):
    num_samples: Any
    mean: Any
    sum_squared_residuals: Any

    @classmethod
    def from_stats(cls, num_samples: Any, mean: Any, variance: Any) -> Any:
        dtype = float_dtype(mean, variance)
        count, mean, variance = (floats(x, dtype) for x in (num_samples, mean, variance))
        return adopt(cls(count, mean + 0 * variance, count * variance + 0 * mean))

    @classmethod
    def from_shape(cls, shape: Any = (), dtype: Any = "float32") -> Any:
        return cls.from_stats(0, xp.zeros(lengths(shape), dtype), 0)

    def update(self, new_sample: Any, axis: int | None = None) -> Any:
        """With an `axis`, several samples lie along it."""
        x = floats(new_sample, self.mean.dtype)
        rows = x[None] if axis is None else xp.moveaxis(x, axis, 0)
        return adopt(RunningVariance(*lockstep.add_to_moments(self[0], self[1], self[2], rows)))

    def variance(self, ddof: int = 0) -> Any:
        return adopt(self.sum_squared_residuals / (self.num_samples - ddof))


class Momentum(NamedTuple):
    """The momentum's distribution. Each part's mass is the inverse of its `state_variances`."""

    state_variances: Any

    def variance(self) -> Any:
        return adopt([1 / each for each in self.state_variances])


@functools.cache
def _with_momentum(results: Any) -> Any:
    fields = *results._fields, "momentum_distribution"
    return collections.namedtuple(f"Preconditioned{results.__name__}", fields)


class _Preconditioned(_Hamiltonian):
    """A mixin, which must come before the plain kernel among the bases."""

    def bootstrap_results(self, init_state: Any) -> Any:
        results = super().bootstrap_results(init_state)
        momentum = Momentum([xp.ones_like(part) for part in state_parts(init_state)])
        return adopt(_with_momentum(results.__class__)(*results, momentum))

    def _step_sizes(self, step_size: Any, results: Any) -> list[Tensor]:
        sizes, variances = parts_of(step_size), results.momentum_distribution.state_variances
        sizes = sizes * len(variances) if len(sizes) == 1 else sizes
        return [size * xp.sqrt(each) for size, each in zip(sizes, variances, strict=True)]


class PreconditionedNoUTurnSampler(_Preconditioned, NoUTurnSampler):
    pass


class _PreconditionedLeapfrog(_Preconditioned, UncalibratedHamiltonianMonteCarlo):
    pass


class PreconditionedHamiltonianMonteCarlo(HamiltonianMonteCarlo):
    _proposer = _PreconditionedLeapfrog


class DiagonalMassMatrixAdaptationResults(NamedTuple):
    inner_results: Any
    running_variance: Any
    step: Any
    num_estimation_steps: Any


class DiagonalMassMatrixAdaptation(TransitionKernel):
    """Sets the mass matrix once, after `num_estimation_steps`, or at every step if that is None.

    The chains along any leading axes that the running variance lacks share one estimate.
    """

    def __init__(
        self,
        inner_kernel: Any,
        initial_running_variance: Any,
        num_estimation_steps: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        self.inner_kernel, self.num_estimation_steps = inner_kernel, num_estimation_steps
        is_one = isinstance(initial_running_variance, RunningVariance)
        self._initial = [initial_running_variance] if is_one else list(initial_running_variance)
        self.name = name

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        before = previous_kernel_results
        state, inner = self.inner_kernel.one_step(current_state, before.inner_results, seed=seed)
        step, last = before.step + 1, before.num_estimation_steps
        running = []
        for old, part in zip(before.running_variance, state_parts(state), strict=True):
            new = old.update(xp.reshape(part, (-1, *old.mean.shape)), 0)
            running.append(old._make(_either((last < 0) | (step <= last), new, old)))
        inner = self._with_variances(inner, running, (last < 0) | (step == last))
        return adopt((state, DiagonalMassMatrixAdaptationResults(inner, running, step, last)))

    def bootstrap_results(self, init_state: Any) -> Any:
        last = tensor(-1 if self.num_estimation_steps is None else self.num_estimation_steps)
        inner = self.inner_kernel.bootstrap_results(init_state)
        inner = self._with_variances(inner, self._initial, last < 0)
        return adopt(DiagonalMassMatrixAdaptationResults(inner, self._initial, tensor(0), last))

    @staticmethod
    def _with_variances(inner: Any, running: list[Any], is_due: Any) -> Any:
        old = innermost(inner, "momentum_distribution").state_variances
        new = _either(is_due, [each.variance() for each in running], old)
        return replace_innermost(inner, "momentum_distribution", Momentum(new))


def _either(condition: Any, new: Any, old: Any) -> list[Tensor]:
    return [xp.where(condition, a, b) for a, b in zip(new, old, strict=True)]
