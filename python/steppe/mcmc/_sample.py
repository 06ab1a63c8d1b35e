"""`steppe.mcmc.sample`."""

import functools
import os
import random
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from steppe._leader import from_leader
from steppe.mcmc._model import Model
from steppe.mcmc._progress import Choice
from steppe.mcmc._run import Run, check_count, run_chains
from steppe.mcmc._store import Store
from steppe.typing import DTypeLike


def sample(
    log_density: Callable[..., Any],
    init: Any,
    kernel: Literal["nuts", "hmc", "rwm"] = "nuts",
    *,
    chains: int = 4,
    warmup: int = 1000,
    draws: int = 1000,
    seed: int | None = None,
    data: Any = None,
    constraints: Any = None,
    keep: Callable[..., Any] | Iterable[str] | None = None,
    thin: int = 1,
    metric: Literal["auto", "identity", "diagonal", "low_rank", "dense"] = "auto",
    integrator: Literal["auto", "leapfrog", "two_stage"] = "auto",
    adapt_step: Literal["dual_averaging", "simple", "fixed"] = "dual_averaging",
    step_size: float | None = None,
    target_accept: float | None = None,
    max_tree_depth: int = 10,
    max_halvings: int | None = None,
    steps: int = 10,
    jitter: float = 0.5,
    starts: Iterable[Any] | None = None,
    init_jitter: float | None = None,
    keep_warmup: bool = False,
    dtype: DTypeLike = "float64",
    directory: str | os.PathLike[str] | None = None,
    progress: Choice = None,
    across_ranks: bool = True,
    on_gpu: bool | None = None,
) -> Run:
    """Draws from a density by Markov chain Monte Carlo. Ctrl-C returns the draws so far.

    Args:
        log_density: maps the parameters, and any `data`, to a scalar. It is traced once.
        init: the point around which the chains start: an array, or a nest of arrays.
        kernel: the No-U-Turn sampler, Hamiltonian Monte Carlo or random-walk Metropolis.
        chains: the number of chains. They run in parallel; a single chain may use all threads.
        warmup: iterations that tune the step size and the metric, and are not stored.
        draws: the number of draws to store for each chain.
        seed: by default a random seed, which is kept in `run.options`.
        data: a nest, passed to `log_density` as its second argument. Its arrays and floats may
            change between calls without a new compilation.
        constraints: nested like a part of `init`. Each entry is a constraint, or a function of the
            parameters that returns one. `init` and the draws are constrained values.
        keep: what to store: names from `init`, or a function of the parameters that returns a nest.
        thin: the number of iterations for each stored draw.
        metric: the kind of covariance that the warm-up estimates.
        integrator: "two_stage" takes two gradients a step, but allows much longer steps if there
            are many parameters. "auto" then chooses it for "nuts".
        adapt_step: how the warm-up tunes the step size.
        step_size: the fixed step size, or the one from which tuning starts.
        target_accept: the acceptance rate to tune for. By default it is 0.234 for "rwm", and
            otherwise 0.85, or more if the warm-up has divergences.
        max_tree_depth: "nuts" takes fewer than `2**max_tree_depth` steps in an iteration.
        max_halvings: how often "nuts" may halve a step whose energy error is too large. By default
            10, or 0 if the step is fixed.
        steps: the mean number of steps in an iteration of "hmc".
        jitter: the fraction by which `steps` varies either way.
        starts: a starting point for each chain, nested like `init`.
        init_jitter: each chain starts up to this far from `init`, in each unconstrained
            coordinate. By default 2, or less if the warm-up could not bring a chain back from that
            far, or 0 with `starts`.
        keep_warmup: whether `run.warmup_draws` and `run.warmup_stats` hold the warm-up, unthinned.
        dtype: the dtype of the parameters that the model gets: float64 or float32.
        directory: a folder to stream the draws to, instead of holding them in memory. See `load`.
        progress: whether to show a bar, or a function of (iterations done, iterations in all).
            By default a terminal or a notebook shows one after half a second.
        across_ranks: whether the ranks of an MPI job share out the chains. Each gets all draws.
        on_gpu: whether to use the GPU under STEPPE_DEVICE=auto; by default, if it should be faster.
            Under any other setting the chains run on the current device.
    """
    if seed is None:
        draw_seed = functools.partial(random.SystemRandom().getrandbits, 63)
        seed = from_leader(draw_seed) if across_ranks else draw_seed()
    options = {
        "kernel": kernel,
        "chains": chains,
        "warmup": warmup,
        "seed": seed,
        "thin": thin,
        "metric": metric,
        "integrator": integrator,
        "adapt_step": adapt_step,
        "step_size": step_size,
        "target_accept": target_accept,
        "max_tree_depth": max_tree_depth,
        "max_halvings": max_halvings,
        "steps": steps,
        "jitter": jitter,
        "init_jitter": init_jitter,
        "dtype": np.dtype(dtype).name,
    }
    if keep_warmup and directory is not None:
        raise ValueError(
            "sample: a directory does not store the warm-up, so keep_warmup must be off"
        )
    requested = options | {"on_gpu": on_gpu, "keep_warmup": keep_warmup}
    model = Model(log_density, init, data, constraints, keep, requested, across_ranks, starts)
    options |= model.choices()
    check_count(draws)
    store = None
    if directory is not None:
        store = model.once(lambda: Store.create(directory, options, model.empty_run()))
    return run_chains(model, options, draws, [], store, progress)
