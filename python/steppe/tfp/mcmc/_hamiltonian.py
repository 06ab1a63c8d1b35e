"""The kernels that follow the gradient."""

from typing import Any, NamedTuple

import steppe
import steppe.numpy as xp
from steppe import Tensor, _tree
from steppe._engine import lockstep
from steppe.tf._conversion import tensor
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import floats, nested_like, parts_of
from steppe.tfp.mcmc._kernel import TransitionKernel, on_parts, state_parts
from steppe.tfp.mcmc._metropolis import MetropolisHastings, no_seed
from steppe.tfp.random import key_of, seed_of

__all__ = [
    "HamiltonianMonteCarlo",
    "MetropolisAdjustedLangevinAlgorithm",
    "NoUTurnSampler",
    "UncalibratedHamiltonianMonteCarlo",
]


class UncalibratedHamiltonianMonteCarloKernelResults(NamedTuple):
    log_acceptance_correction: Any
    target_log_prob: Any
    grads_target_log_prob: Any
    initial_momentum: Any
    final_momentum: Any
    step_size: Any
    num_leapfrog_steps: Any
    seed: Any


class NUTSKernelResults(NamedTuple):
    target_log_prob: Any
    grads_target_log_prob: Any
    step_size: Any
    log_accept_ratio: Any
    leapfrogs_taken: Any
    is_accepted: Any
    reach_max_depth: Any
    has_divergence: Any
    energy: Any
    seed: Any


class _Hamiltonian(TransitionKernel):
    target_log_prob_fn: Any
    step_size: Any

    def _start(self, state: Any) -> tuple[list[Tensor], Tensor, list[Tensor], Any]:
        """The parts, the log density, its gradients and the step size."""
        parts = state_parts(state)
        log_prob, gradients = lockstep.state_at(on_parts(self.target_log_prob_fn), parts)
        return parts, log_prob, gradients, self._own_step_size(log_prob)

    def _own_step_size(self, log_prob: Tensor) -> Any:
        return _tree.map_leaves(lambda size: floats(size, log_prob.dtype), self.step_size)

    def _step_sizes(self, step_size: Any, results: Any) -> list[Tensor]:
        """What the leapfrog takes for this `step_size`."""
        return parts_of(step_size)

    def _from(self, state: Any, results: Any, step_size: Any) -> tuple[Any, Any, Any, Any, Any]:
        """The arguments with which the engine's kernels begin."""
        return (
            on_parts(self.target_log_prob_fn),
            state_parts(state),
            results.target_log_prob,
            list(results.grads_target_log_prob),
            self._step_sizes(step_size, results),
        )


class UncalibratedHamiltonianMonteCarlo(_Hamiltonian):
    is_calibrated = False

    def __init__(
        self,
        target_log_prob_fn: Any,
        step_size: Any,
        num_leapfrog_steps: Any,
        state_gradients_are_stopped: bool = False,
        store_parameters_in_results: bool = False,
        name: str | None = None,
    ) -> None:
        self.target_log_prob_fn, self.name = target_log_prob_fn, name
        self.step_size, self.num_leapfrog_steps = step_size, num_leapfrog_steps
        self._stops_gradients, self._stores = (
            state_gradients_are_stopped,
            store_parameters_in_results,
        )

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        key, before = key_of(seed), previous_kernel_results
        size = before.step_size if self._stores else self._own_step_size(before.target_log_prob)
        count = before.num_leapfrog_steps if self._stores else self.num_leapfrog_steps
        parts, log_prob, gradients, initial, final, correction = lockstep.leapfrog(
            *self._from(current_state, before, size), count, key
        )
        if self._stops_gradients:
            parts = [steppe.stop_gradient(part) for part in parts]
        results = before._replace(
            log_acceptance_correction=correction,
            target_log_prob=log_prob,
            grads_target_log_prob=gradients,
            initial_momentum=initial,
            final_momentum=final,
            seed=seed_of(key),
        )
        return adopt((nested_like(current_state, parts), results))

    def bootstrap_results(self, init_state: Any) -> Any:
        parts, log_prob, gradients, size = self._start(init_state)
        rest = [xp.zeros_like(part) for part in parts]
        stored = (size, tensor(self.num_leapfrog_steps, "int32")) if self._stores else ([], [])
        return adopt(
            UncalibratedHamiltonianMonteCarloKernelResults(
                xp.zeros_like(log_prob), log_prob, gradients, rest, rest, *stored, no_seed()
            )
        )


class HamiltonianMonteCarlo(MetropolisHastings):
    _proposer = UncalibratedHamiltonianMonteCarlo

    def __init__(
        self,
        target_log_prob_fn: Any,
        step_size: Any,
        num_leapfrog_steps: Any,
        state_gradients_are_stopped: bool = False,
        store_parameters_in_results: bool = False,
        name: str | None = None,
    ) -> None:
        given = target_log_prob_fn, step_size, num_leapfrog_steps
        self.target_log_prob_fn, self.step_size, self.num_leapfrog_steps = given
        inner = self._proposer(*given, state_gradients_are_stopped, store_parameters_in_results)
        super().__init__(inner, name)


class _Langevin(UncalibratedHamiltonianMonteCarlo):
    """A Langevin proposal is one leapfrog step whose size is the square root of Langevin's."""

    def _step_sizes(self, step_size: Any, results: Any) -> list[Tensor]:
        return [xp.sqrt(size) for size in parts_of(step_size)]


class MetropolisAdjustedLangevinAlgorithm(MetropolisHastings):
    def __init__(
        self,
        target_log_prob_fn: Any,
        step_size: Any,
        volatility_fn: None = None,
        parallel_iterations: int = 10,
        name: str | None = None,
    ) -> None:
        if volatility_fn is not None:
            raise NotImplementedError("MetropolisAdjustedLangevinAlgorithm takes no volatility_fn.")
        self.target_log_prob_fn, self.step_size = target_log_prob_fn, step_size
        super().__init__(_Langevin(target_log_prob_fn, step_size, 1), name)


class NoUTurnSampler(_Hamiltonian):
    def __init__(
        self,
        target_log_prob_fn: Any,
        step_size: Any,
        max_tree_depth: int = 10,
        max_energy_diff: float = 1000.0,
        unrolled_leapfrog_steps: int = 1,
        parallel_iterations: int = 10,
        name: str | None = None,
    ) -> None:
        self.target_log_prob_fn, self.step_size, self.name = target_log_prob_fn, step_size, name
        self.max_tree_depth, self.max_energy_diff = int(max_tree_depth), float(max_energy_diff)
        self.unrolled_leapfrog_steps = int(unrolled_leapfrog_steps)

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        key, before = key_of(seed), previous_kernel_results
        parts, log_prob, gradients, statistics = lockstep.nuts(
            *self._from(current_state, before, before.step_size),
            self.max_tree_depth,
            self.max_energy_diff,
            self.unrolled_leapfrog_steps,
            key,
        )
        values = [log_prob, gradients, before.step_size, *statistics, seed_of(key)]
        new = before._replace(**dict(zip(NUTSKernelResults._fields, values, strict=True)))
        return adopt((nested_like(current_state, parts), new))

    def bootstrap_results(self, init_state: Any) -> Any:
        _, log_prob, gradients, size = self._start(init_state)
        zeros, none, no = (xp.zeros_like(log_prob, d) for d in (log_prob.dtype, "int32", "bool"))
        return adopt(
            NUTSKernelResults(
                log_prob, gradients, size, zeros, none, no, no, no, log_prob, no_seed()
            )
        )
