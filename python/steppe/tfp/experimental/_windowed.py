"""NUTS on a joint distribution, after a warm-up in windows that double in length."""

from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, random
from steppe.mcmc import draw
from steppe.tf._tensor import adopt
from steppe.tfp import mcmc
from steppe.tfp._arguments import lengths
from steppe.tfp._validation import unvalidated
from steppe.tfp.distributions._pinned import JointDistributionPinned
from steppe.tfp.experimental._preconditioned import (
    DiagonalMassMatrixAdaptation,
    Momentum,
    PreconditionedNoUTurnSampler,
    RunningVariance,
)
from steppe.tfp.math import reduce_logmeanexp
from steppe.tfp.mcmc._kernel import innermost, replace_innermost
from steppe.tfp.mcmc._transformed import in_free_terms
from steppe.tfp.random import key_of

_STARTS_TRIED = 50


def _usual_trace(state: Any, bijector: Any, is_adapting: Any, results: Any) -> dict[str, Any]:
    return {
        "step_size": results.step_size,
        "tune": is_adapting,
        "target_log_prob": results.target_log_prob,
        "diverging": results.has_divergence,
        "accept_ratio": xp.exp(results.log_accept_ratio),
        "variance_scaling": results.momentum_distribution.variance(),
        "n_steps": results.leapfrogs_taken,
        "is_accepted": results.is_accepted,
        "energy": results.energy,
        "reach_max_depth": results.reach_max_depth,
    }


def _log_harmonic_mean(x: Any, axis: Any, keepdims: bool) -> Any:
    """With a harmonic mean, one chain that hardly moves shortens the step of all."""
    return -reduce_logmeanexp(-x, axis, keepdims)


def _finite_start(target: Any, like: list[Tensor], chains: tuple[int, ...], key: Tensor) -> Any:
    """Draws each chain's start from (-2, 2), until its density is finite."""

    def is_bad(parts: list[Tensor]) -> Tensor:
        return ~xp.isfinite(target(*adopt(parts)))

    def again(carry: Any) -> Any:
        count, bad, olds = carry
        keys, parts = random.split(random.fold_in(key, count), len(like)), []
        for own, old in zip(keys, olds, strict=True):
            new = xp.astype(draw.uniform(own, -2, 2, shape=old.shape), old.dtype)
            parts.append(xp.where(xp.expand_dims(bad, tuple(range(bad.ndim, old.ndim))), new, old))
        return count + 1, is_bad(parts), parts

    none = [xp.zeros(chains + part.shape, part.dtype) for part in like]
    start = xp.asarray(0), xp.ones(chains, "bool"), none
    _, bad, parts = steppe.while_loop(lambda now: xp.any(now[1]), again, start, _STARTS_TRIED)
    steppe.assert_all(~bad, "windowed_adaptive_nuts found no finite density: give current_state")
    return parts


def windowed_adaptive_nuts(
    n_draws: int,
    joint_dist: Any,
    *,
    n_chains: Any = 64,
    num_adaptation_steps: int = 500,
    current_state: Any = None,
    init_step_size: Any = None,
    dual_averaging_kwargs: dict[str, Any] | None = None,
    max_tree_depth: int = 10,
    max_energy_diff: float = 500.0,
    trace_fn: Callable[..., Any] | None = _usual_trace,
    seed: Any = None,
    **pins: Any,
) -> Any:
    """Returns the draws of the parts that are not pinned, and the results of `trace_fn`."""
    pinned: JointDistributionPinned = joint_dist.experimental_pin(**pins)
    bijector, key = pinned.experimental_default_event_space_bijector(), key_of(seed)
    target = in_free_terms(bijector, pinned.log_prob)
    with unvalidated():
        one = bijector.inverse_parts(pinned._flat(value=pinned.sample_unpinned(seed=(0, 0))))
    if current_state is None:
        state = _finite_start(target, one, lengths(n_chains), random.fold_in(key, 0))
    else:
        state = bijector.inverse_parts(pinned._flat(value=current_state))
    size = (
        0.5 * sum(part.size for part in one) ** -0.25 if init_step_size is None else init_step_size
    )
    tuning = {
        "target_accept_prob": 0.85,
        "reduce_fn": _log_harmonic_mean,
        **(dual_averaging_kwargs or {}),
    }
    variances = [xp.ones_like(part) for part in state]

    def tuned(steps: int) -> Any:
        nuts = PreconditionedNoUTurnSampler(target, size, max_tree_depth, max_energy_diff)
        return mcmc.DualAveragingStepSizeAdaptation(
            nuts, **{**tuning, "num_adaptation_steps": steps}
        )

    def run(kernel: Any, window: int, count: int, burnin: int, trace: Any) -> Any:
        first = replace_innermost(
            kernel.bootstrap_results(state), "momentum_distribution", Momentum(variances)
        )
        options = {
            "trace_fn": trace,
            "return_final_kernel_results": True,
            "seed": random.fold_in(key, window),
        }
        return mcmc.sample_chain(count, state, first, kernel, burnin, **options)

    # The first window only finds the posterior, and the last only tunes the step size.
    unit = int(num_adaptation_steps) // 20
    windows = [unit * share for share in (3, 1, 2, 4, 8) if unit]
    for window, steps in enumerate(windows, 1):
        # One pseudo-draw keeps the variance above 0 for a chain that never moved.
        pairs = zip(state, variances, strict=True)
        running = [RunningVariance.from_stats(1, part, 1e-3 * each) for part, each in pairs]
        kernel = DiagonalMassMatrixAdaptation(tuned(steps), running, steps + (window == 1))
        states, _, last = run(kernel, window, 1, steps - 1, None)
        state, size = [part[0] for part in states], last.inner_results.new_step_size
        variances = innermost(last, "momentum_distribution").state_variances

    def trace(now: Any, results: Any) -> Any:
        return trace_fn(now, bijector, False, results.inner_results) if trace_fn else ()

    steps = int(num_adaptation_steps) - sum(windows)
    states, traced, _ = run(tuned(steps), len(windows) + 1, n_draws, steps, trace)
    draws = adopt(pinned._nested(bijector.forward_parts(states)))
    return draws if trace_fn is None else mcmc.StatesAndTrace(draws, traced)
