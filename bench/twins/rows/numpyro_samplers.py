"""Rows 24 to 28 in NumPyro, which stands for the peers on JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import mcmc_workloads as workloads
import numpy as np
import numpyro
from numpyro.distributions import ImproperUniform, constraints
from numpyro.infer import HMC, MCMC, NUTS

from twins.pairs import Comparison, Program, Twin

FIXED_HMC = partial(HMC, step_size=0.002, num_steps=10, adapt_step_size=False)


def in_float64(program: Callable[..., Program], *arguments: Any, **options: Any) -> Any:
    def prepare() -> Program:
        numpyro.enable_x64()
        return program(*arguments, **options)

    return prepare


def bare_gradient() -> Program:
    log_density, size = workloads.choice(jnp, np.random.default_rng(0))
    both, at, taken = jax.jit(jax.value_and_grad(log_density)), jnp.zeros(size), [0]

    def run() -> None:
        jax.block_until_ready([both(at)[0] for _ in range(100)])
        taken[0] += 100

    return Program(run, gradients=lambda: taken[0])


def transitions(kernel: Any, start: Any, draws: int, warmup: int = 0, parts: int = 1) -> Program:
    """Every turn takes the same draws from the start of a chain, which adapts for `warmup`."""
    first, taken, last = kernel.init(jax.random.key(0), warmup, start, (), {}), [0], []

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        return state, state.num_steps

    advance = jax.jit(lambda state: jax.lax.scan(step, state, length=draws // parts))

    def run() -> None:
        state = first
        for _ in range(parts):
            state, steps = advance(state)
            taken[0] += int(steps.sum())
        last[:] = map(np.asarray, jax.tree.leaves(state.z))

    return Program(run, lambda: last, gradients=lambda: taken[0])


def on_choice(kernel: Any, warmup: int = 0, skewed: bool = False, **sizes: int) -> Program:
    rng = workloads_rng(skewed)
    log_density, size = workloads.choice(jnp, rng, **sizes)
    return transitions(kernel(potential_fn=lambda q: -log_density(q)), jnp.zeros(size), 10, warmup)


def workloads_rng(skewed: bool) -> Any:
    rng = np.random.default_rng(0)

    class Skewed:
        standard_normal, gumbel = rng.standard_normal, rng.gumbel

        def integers(self, groups: int, size: int, dtype: str) -> np.ndarray:
            return rng.integers(groups, size=size, dtype=dtype) * (rng.random(size) < 0.1)

    return Skewed() if skewed else rng


def gammas(by_hand: bool) -> Program:
    shapes = np.linspace(2, 5, 10_000)

    def model() -> None:
        support = constraints.real if by_hand else constraints.positive
        x = numpyro.sample("x", ImproperUniform(support, (), shapes.shape))
        if by_hand:
            numpyro.factor("jacobian", jnp.sum(x))
            x = jnp.exp(x)
        numpyro.factor("density", jnp.sum((shapes - 1) * jnp.log(x) - x))

    return transitions(FIXED_HMC(model), {"x": jnp.zeros(10_000)}, 100)


def first_draw(named: bool) -> Program:
    means = np.arange(500.0)

    def potential(q: Any) -> Any:
        if named:
            return sum(0.5 * (q[f"x{i}"] - mean) ** 2 for i, mean in enumerate(means))
        return jnp.sum(0.5 * (q - means) ** 2)

    def run() -> None:
        start = {f"x{i}": jnp.zeros(4) for i in range(500)} if named else jnp.zeros((4, 500))
        options = {"num_chains": 4, "chain_method": "sequential", "progress_bar": False}
        mcmc = MCMC(NUTS(potential_fn=potential), num_warmup=1000, num_samples=1, **options)
        mcmc.run(jax.random.key(0), init_params=start)
        jax.block_until_ready(mcmc.get_samples())

    return Program(run)


def in_parts(parts: int) -> Program:
    log_density, size = workloads.regression(jnp, np.random.default_rng(0), 1000, 100)
    kernel = NUTS(potential_fn=lambda q: -log_density(q))
    return transitions(kernel, jnp.zeros(size), 2000, 200, parts)


INSIDE_SAMPLERS = [Twin("the bare gradient", in_float64(bare_gradient))] + [
    Twin(f"{name}, {state}", in_float64(on_choice, kernel, warmup), 1.4, memory_limit=None)
    for name, kernel in {
        "hmc": partial(HMC, step_size=0.002, num_steps=10),
        "nuts": partial(NUTS, step_size=0.002, max_tree_depth=4),
    }.items()
    for state, warmup in {"tuned": 0, "adapting": 50}.items()
]
GROUPS = [
    Twin("500 groups", in_float64(on_choice, FIXED_HMC)),
    Twin("8 groups", in_float64(on_choice, FIXED_HMC, groups=8)),
    Twin("90% of the rows in one", in_float64(on_choice, FIXED_HMC, skewed=True)),
]
TRANSFORMS = [
    Twin("a log transform by hand", in_float64(gammas, by_hand=True)),
    Twin("constraints.positive", in_float64(gammas, by_hand=False)),
]
FIRST_DRAWS = [
    Twin("first draw of a vector of 500", in_float64(first_draw, named=False)),
    Twin(
        "first draw of 500 named scalars",
        in_float64(first_draw, named=True),
        None,
        first_seconds=1,
        memory_limit=None,
    ),
]
PARTS = [
    Twin("2,000 draws at once", in_float64(in_parts, 1)),
    Twin("four resumed runs of 500", in_float64(in_parts, 4)),
]

COMPARISONS = [
    Comparison(24, "choice", INSIDE_SAMPLERS, equal_results=False),
    Comparison(25, "choice", GROUPS, equal_results=False),
    Comparison(26, "gammas", TRANSFORMS),
    Comparison(27, "normals", FIRST_DRAWS, equal_results=False),
    Comparison(28, "regression", PARTS),
]
