"""Kernels that tune the step size of the one inside them."""

from typing import Any, NamedTuple

import steppe.numpy as xp
from steppe import Tensor
from steppe._engine import lockstep
from steppe.tf._conversion import tensor
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import floats, nested_like, parts_of
from steppe.tfp.math import reduce_logmeanexp
from steppe.tfp.mcmc._kernel import (
    TransitionKernel,
    innermost,
    replace_innermost,
    state_parts,
    with_innermost,
)

__all__ = ["DualAveragingStepSizeAdaptation", "SimpleStepSizeAdaptation"]


class SimpleStepSizeAdaptationResults(NamedTuple):
    inner_results: Any
    target_accept_prob: Any
    adaptation_rate: Any
    step: Any
    new_step_size: Any


class DualAveragingStepSizeAdaptationResults(NamedTuple):
    inner_results: Any
    target_accept_prob: Any
    log_shrinkage_target: Any
    exploration_shrinkage: Any
    step_count_smoothing: Any
    decay_rate: Any
    error_sum: Any
    log_averaging_step: Any
    step: Any
    num_adaptation_steps: Any
    new_step_size: Any


def _set_step_size(results: Any, step_size: Any) -> Any:
    return replace_innermost(results, "step_size", step_size)


def _get_step_size(results: Any) -> Any:
    return innermost(results, "step_size")


def _get_log_accept_prob(results: Any) -> Any:
    log_ratio = innermost(results, "log_accept_ratio")
    return xp.where(xp.isnan(log_ratio), -xp.inf, xp.minimum(log_ratio, 0))


class _Adaptation(TransitionKernel):
    def __init__(self) -> None:
        """Takes the arguments of the subclass's constructor from `self.parameters`."""
        self._options = options = self.parameters
        self.num_adaptation_steps, self.name = options["num_adaptation_steps"], options["name"]
        inner = options["inner_kernel"]
        self.inner_kernel = (
            with_innermost(inner, "store_parameters_in_results", lambda _: True) or inner
        )

    @property
    def is_calibrated(self) -> bool:
        return bool(self.inner_kernel.is_calibrated)

    def _step_size(self, inner_results: Any) -> Any:
        return self._options["step_size_getter_fn"](adopt(inner_results))

    def _inner_step(self, state: Any, before: Any, seed: Any) -> tuple[Any, Any]:
        inner = self._options["step_size_setter_fn"](
            *adopt((before.inner_results, before.new_step_size))
        )
        state, inner = self.inner_kernel.one_step(state, inner, seed=seed)
        return state, inner

    def _acceptances(self, state: Any, inner_results: Any) -> list[tuple[Tensor, Tensor]]:
        """Each step size, and the log acceptance of the chains that share it."""
        log_accept = tensor(self._options["log_accept_prob_getter_fn"](adopt(inner_results)))
        sizes = state_parts(self._step_size(inner_results))
        reduce = self._options["reduce_fn"]
        pairs = []
        for size, part in zip(sizes, state_parts(state), strict=False):
            lacking = list(range(min(log_accept.ndim, part.ndim - size.ndim)))
            mean = tensor(reduce(adopt(log_accept), axis=lacking, keepdims=False))
            shared = [i for i, length in enumerate(mean.shape) if length != size.shape[i]]
            pairs.append((size, tensor(reduce(adopt(mean), axis=shared, keepdims=True))))
        return pairs


class SimpleStepSizeAdaptation(_Adaptation):
    def __init__(
        self,
        inner_kernel: Any,
        num_adaptation_steps: Any,
        target_accept_prob: Any = 0.75,
        adaptation_rate: Any = 0.01,
        step_size_setter_fn: Any = _set_step_size,
        step_size_getter_fn: Any = _get_step_size,
        log_accept_prob_getter_fn: Any = _get_log_accept_prob,
        reduce_fn: Any = reduce_logmeanexp,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        before = previous_kernel_results
        state, inner = self._inner_step(current_state, before, seed)
        tuning = before.step, tensor(self.num_adaptation_steps), before.target_accept_prob
        sizes = [
            lockstep.adapt_simply(*pair, *tuning, before.adaptation_rate)
            for pair in self._acceptances(state, inner)
        ]
        size = nested_like(before.new_step_size, sizes)
        after = before._replace(inner_results=inner, step=before.step + 1, new_step_size=size)
        return adopt((state, after))

    def bootstrap_results(self, init_state: Any) -> Any:
        inner = self.inner_kernel.bootstrap_results(init_state)
        target = floats(self._options["target_accept_prob"])
        rate = floats(self._options["adaptation_rate"], target.dtype)
        return adopt(
            SimpleStepSizeAdaptationResults(inner, target, rate, tensor(0), self._step_size(inner))
        )


class DualAveragingStepSizeAdaptation(_Adaptation):
    def __init__(
        self,
        inner_kernel: Any,
        num_adaptation_steps: Any,
        target_accept_prob: Any = 0.75,
        exploration_shrinkage: Any = 0.05,
        shrinkage_target: Any = None,
        step_count_smoothing: Any = 10,
        decay_rate: Any = 0.75,
        step_size_setter_fn: Any = _set_step_size,
        step_size_getter_fn: Any = _get_step_size,
        log_accept_prob_getter_fn: Any = _get_log_accept_prob,
        reduce_fn: Any = reduce_logmeanexp,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        before = previous_kernel_results
        state, inner = self._inner_step(current_state, before, seed)
        tuning = before.step, before.num_adaptation_steps, before.target_accept_prob
        damping = before.exploration_shrinkage, before.step_count_smoothing, before.decay_rate
        kept = before.log_averaging_step, before.error_sum, before.log_shrinkage_target
        adapted = [
            lockstep.adapt_by_dual_averaging(
                size, average, errors, accept, *tuning, centre, *damping
            )
            for (size, accept), average, errors, centre in zip(
                self._acceptances(state, inner), *kept, strict=True
            )
        ]
        sizes, averages, error_sums = map(list, zip(*adapted, strict=True))
        after = before._replace(
            inner_results=inner,
            error_sum=error_sums,
            log_averaging_step=averages,
            step=before.step + 1,
            new_step_size=nested_like(before.new_step_size, sizes),
        )
        return adopt((state, after))

    def bootstrap_results(self, init_state: Any) -> Any:
        inner, options = self.inner_kernel.bootstrap_results(init_state), self._options
        pairs = self._acceptances(init_state, inner)
        dtype = pairs[0][0].dtype
        centres = [10 * size for size, _ in pairs]
        if options["shrinkage_target"] is not None:
            given = [floats(x, dtype) for x in parts_of(options["shrinkage_target"])]
            centres = given * len(pairs) if len(given) == 1 else given
        damping = ("exploration_shrinkage", "step_count_smoothing", "decay_rate")
        results = DualAveragingStepSizeAdaptationResults(
            inner_results=inner,
            target_accept_prob=floats(options["target_accept_prob"], dtype),
            log_shrinkage_target=[xp.log(centre) for centre in centres],
            error_sum=[xp.zeros_like(accept, dtype) for _, accept in pairs],
            log_averaging_step=[xp.zeros_like(size) for size, _ in pairs],
            step=tensor(0),
            num_adaptation_steps=xp.astype(tensor(self.num_adaptation_steps), "int32"),
            new_step_size=self._step_size(inner),
            **{name: floats(options[name], dtype) for name in damping},
        )
        return adopt(results)
