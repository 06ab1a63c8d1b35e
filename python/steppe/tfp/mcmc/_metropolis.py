"""Metropolis and Hastings's test of a proposal, and the random walk."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import steppe.numpy as xp
from steppe import _tree, random
from steppe._engine import lockstep
from steppe.tf._autograph import callee
from steppe.tf._conversion import tensor
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import float_dtype, floats, nested_like, parts_of
from steppe.tfp.mcmc._kernel import TransitionKernel, as_tensors, on_parts, state_parts
from steppe.tfp.random import key_of, seed_of

__all__ = [
    "MetropolisHastings",
    "RandomWalkMetropolis",
    "UncalibratedRandomWalk",
    "random_walk_normal_fn",
    "random_walk_uniform_fn",
]


class MetropolisHastingsKernelResults(NamedTuple):
    accepted_results: Any
    is_accepted: Any
    log_accept_ratio: Any
    proposed_state: Any
    proposed_results: Any
    extra: Any
    seed: Any


class UncalibratedRandomWalkResults(NamedTuple):
    log_acceptance_correction: Any
    target_log_prob: Any
    seed: Any


def no_seed() -> Any:
    return xp.zeros(2, "int32")


def _without_seed(results: Any) -> Any:
    return results._replace(seed=[]) if hasattr(results, "seed") else results


def _choose(is_accepted: Any, proposed: Any, current: Any) -> Any:
    """Chooses each chain's leaves, whose first axes are the chains. An unchanged leaf is kept."""

    def choose(new: Any, old: Any) -> Any:
        if new is old:
            return old
        new = tensor(new)
        extra_axes = tuple(range(is_accepted.ndim, new.ndim))
        return xp.where(xp.expand_dims(is_accepted, extra_axes), new, old)

    olds, structure = _tree.flatten(current)
    news = _tree.flatten_like(structure, proposed, "MetropolisHastings: the proposal")
    return _tree.unflatten(structure, map(choose, news, olds))


class MetropolisHastings(TransitionKernel):
    """Accepts or rejects the steps of a kernel whose results have `target_log_prob`."""

    def __init__(self, inner_kernel: Any, name: str | None = None) -> None:
        self.inner_kernel, self.name = inner_kernel, name

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        key, state = key_of(seed), as_tensors(current_state)
        before = adopt(previous_kernel_results.accepted_results)
        proposal_key, test_key = random.split(key)
        proposal, after = self.inner_kernel.one_step(
            state, before, seed=adopt(seed_of(proposal_key))
        )
        proposal = nested_like(state, parts_of(proposal))
        correction = getattr(after, "log_acceptance_correction", [])
        correction = floats(
            0 if isinstance(correction, list) else correction, before.target_log_prob.dtype
        )
        log_ratio, is_accepted = lockstep.metropolis_test(
            before.target_log_prob, after.target_log_prob, correction, test_key
        )
        accepted = _choose(is_accepted, _without_seed(after), before)
        results = MetropolisHastingsKernelResults(
            accepted, is_accepted, log_ratio, proposal, after, [], seed_of(key)
        )
        return adopt((_choose(is_accepted, proposal, state), results))

    def bootstrap_results(self, init_state: Any) -> Any:
        state = as_tensors(init_state)
        inner = self.inner_kernel.bootstrap_results(state)
        zeros = xp.zeros_like(inner.target_log_prob)
        return adopt(
            MetropolisHastingsKernelResults(
                _without_seed(inner), zeros == 0, zeros, state, inner, [], no_seed()
            )
        )


def _walk(is_uniform: bool, scale: Any, parts: list[Any], seed: Any) -> Any:
    dtype = float_dtype(parts)
    scales = [floats(each, dtype) for each in parts_of(scale)]
    return adopt(lockstep.random_walk(state_parts(parts), scales, is_uniform, key_of(seed)))


def random_walk_normal_fn(scale: Any = 1.0, name: str | None = None) -> Callable[..., Any]:
    return functools.partial(_walk, False, scale)


def random_walk_uniform_fn(scale: Any = 1.0, name: str | None = None) -> Callable[..., Any]:
    return functools.partial(_walk, True, scale)


class UncalibratedRandomWalk(TransitionKernel):
    """`new_state_fn(state_parts, seed)` gives a symmetric proposal."""

    is_calibrated = False

    def __init__(
        self, target_log_prob_fn: Any, new_state_fn: Any = None, name: str | None = None
    ) -> None:
        self.target_log_prob_fn, self.name = target_log_prob_fn, name
        self.new_state_fn = new_state_fn or random_walk_normal_fn()

    def one_step(self, current_state: Any, previous_kernel_results: Any, seed: Any = None) -> Any:
        seed = adopt(seed_of(key_of(seed)))
        parts = state_parts(callee(self.new_state_fn)(adopt(state_parts(current_state)), seed))
        return adopt((nested_like(current_state, parts), self._results(parts, seed)))

    def bootstrap_results(self, init_state: Any) -> Any:
        return adopt(self._results(state_parts(init_state), no_seed()))

    def _results(self, parts: list[Any], seed: Any) -> UncalibratedRandomWalkResults:
        log_prob = on_parts(self.target_log_prob_fn)(parts)
        for part in parts:
            if log_prob.size > 1 and part.shape[: log_prob.ndim] != log_prob.shape:
                raise ValueError(
                    f"The log density has shape {log_prob.shape}, one value for each chain, but a "
                    f"part of the state has shape {part.shape}. Sum its terms over all other axes."
                )
        return UncalibratedRandomWalkResults(xp.zeros_like(log_prob), log_prob, seed)


class RandomWalkMetropolis(MetropolisHastings):
    def __init__(
        self, target_log_prob_fn: Any, new_state_fn: Any = None, name: str | None = None
    ) -> None:
        super().__init__(UncalibratedRandomWalk(target_log_prob_fn, new_state_fn), name)
        self.target_log_prob_fn, self.new_state_fn = (
            target_log_prob_fn,
            self.inner_kernel.new_state_fn,
        )
