"""A kernel that runs another in unconstrained terms."""

import functools
from typing import Any, NamedTuple

from steppe.tf._autograph import callee
from steppe.tf._conversion import tensor
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import nested_like, parts_of
from steppe.tfp.bijectors._joint import JointMap
from steppe.tfp.mcmc._kernel import TransitionKernel, as_tensors, with_innermost

__all__ = ["TransformedTransitionKernel"]


class TransformedTransitionKernelResults(NamedTuple):
    transformed_state: Any
    inner_results: Any


def in_free_terms(bijector: JointMap, target: Any) -> Any:
    """The log density `target` as a function of unconstrained values, with the log-Jacobian."""

    def free_target(*free: Any) -> Any:
        log_prob = tensor(callee(target)(*bijector.forward_parts(list(free))))
        ranks = [part.ndim - log_prob.ndim for part in free]
        return log_prob + bijector.log_jacobian_of_parts(list(free), ranks)

    return free_target


class TransformedTransitionKernel(TransitionKernel):
    """`bijector` is one for each part of the state, or a joint distribution's."""

    def __init__(self, inner_kernel: Any, bijector: Any, name: str | None = None) -> None:
        self.inner_kernel, self.bijector, self.name = inner_kernel, bijector, name
        self._map = bijector if isinstance(bijector, JointMap) else JointMap(parts_of(bijector))
        self._free_kernel = with_innermost(
            inner_kernel, "target_log_prob_fn", functools.partial(in_free_terms, self._map)
        )
        if self._free_kernel is None:
            raise ValueError(
                "TransformedTransitionKernel: no inner kernel has a target_log_prob_fn"
            )

    @property
    def is_calibrated(self) -> bool:
        return bool(self.inner_kernel.is_calibrated)

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        free, inner = self._free_kernel.one_step(*previous_kernel_results, seed=seed)
        state = nested_like(free, self._map.forward_parts(parts_of(free)))
        return adopt((state, TransformedTransitionKernelResults(free, inner)))

    def bootstrap_results(self, init_state: Any = None, transformed_init_state: Any = None) -> Any:
        if (init_state is None) == (transformed_init_state is None):
            raise ValueError("Give exactly one of init_state and transformed_init_state.")
        states = init_state, transformed_init_state
        if self._map.bijectors is None and any(isinstance(state, dict) for state in states):
            raise TypeError(
                "With a joint distribution's bijector, the state is a list in its order."
            )
        if init_state is None:
            free = as_tensors(transformed_init_state)
        else:
            free = nested_like(
                init_state, self._map.inverse_parts(parts_of(as_tensors(init_state)))
            )
        return adopt(
            TransformedTransitionKernelResults(free, self._free_kernel.bootstrap_results(free))
        )
