"""Rows 24 to 28, and further pairs: sampling costs its gradients and no more."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import steppe
import steppe.numpy as xp
from bench.twins.pairs import Comparison, Program, Twin
from bench.workloads import posteriors
from steppe import mcmc

FIXED_HMC = {"kernel": "hmc", "adapt_step": "fixed", "step_size": 0.002, "jitter": 0, "warmup": 0}


def per_gradient(sample: Callable[[], Any]) -> Program:
    """Each run of a compiled program counts as a gradient, also one that stores a draw."""
    results = []

    def run() -> None:
        results[:] = [np.asarray(sample())]

    return Program(run, lambda: results, gradients=lambda: steppe.config.counters().programs_run)


class Skewed:
    """A generator that puts nine rows in ten into the first group."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.standard_normal, self.gumbel = self.rng.standard_normal, self.rng.gumbel

    def integers(self, groups: int, size: int, dtype: str) -> np.ndarray:
        return self.rng.integers(groups, size=size, dtype=dtype) * (self.rng.random(size) < 0.1)


def choice(rng: Any = None, **sizes: int) -> tuple[Callable[..., Any], np.ndarray]:
    log_density, size = posteriors.choice(xp, rng or np.random.default_rng(0), **sizes)
    return log_density, np.zeros(size)


def sampling(log_density: Callable[..., Any], init: Any, **options: Any) -> Program:
    settings = {"chains": 1, "seed": 0, "keep": lambda q: q[:8], "progress": False} | options
    return per_gradient(lambda: mcmc.sample(log_density, init, **settings).draws)


def bare_gradient() -> Program:
    log_density, start = choice()
    both, at = steppe.function(steppe.value_and_grad(log_density)), xp.array(start)
    return per_gradient(lambda: [both(at) is None for _ in range(600)])


def tuned(kernel: str) -> Program:
    log_density, start = choice()
    options = {"metric": "diagonal", "chains": 1, "seed": 0, "progress": False}
    run = mcmc.sample(log_density, start, kernel, warmup=60, draws=0, **options)
    return per_gradient(lambda: run.resume(40, progress=False).draws)


def adapting(kernel: str) -> Program:
    return sampling(*choice(), kernel=kernel, metric="diagonal", warmup=50, draws=0)


def fixed(draws: int = 60, **model: Any) -> Program:
    return sampling(*choice(**model), draws=draws, **FIXED_HMC)


def gammas(by_hand: bool) -> Program:
    shapes = np.linspace(2, 5, 10_000)

    def log_density(x: Any) -> Any:
        return xp.sum((shapes - 1) * xp.log(x) - x)

    options = FIXED_HMC | {"draws": 600}
    if not by_hand:
        return sampling(log_density, np.ones(10_000), constraints=mcmc.positive(), **options)
    options["keep"] = lambda u: xp.exp(u[:8])
    return sampling(lambda u: log_density(xp.exp(u)) + xp.sum(u), np.zeros(10_000), **options)


def in_parts(parts: int) -> Program:
    log_density, size = posteriors.regression(xp, np.random.default_rng(0), rows=1000, columns=100)

    def run() -> Any:
        options = {"chains": 2, "warmup": 200, "seed": 0, "progress": False}
        runs = [mcmc.sample(log_density, np.zeros(size), draws=2000 // parts, **options)]
        while len(runs) < parts:
            runs.append(runs[-1].resume(2000 // parts, progress=False))
        return np.concatenate([run.draws[..., 0] for run in runs], axis=1)

    return per_gradient(run)


def large(draws: int) -> Program:
    model = choice(rows=100_000, groups=5_000)
    return sampling(*model, warmup=20, draws=draws, max_tree_depth=4)


def streamed(draws: int) -> Program:
    def run() -> None:
        with tempfile.TemporaryDirectory() as directory:
            options = FIXED_HMC | {"draws": draws, "steps": 1, "keep": None, "directory": directory}
            sampling(lambda x: -0.5 * xp.sum(x**2), np.zeros(1000), **options).run()

    return per_gradient(run)


def first_draw(log_density: Callable[..., Any], init: Any, chains: int, warmup: int) -> Program:
    return Program(
        sampling(log_density, init, chains=chains, warmup=warmup, draws=1, keep=None).run
    )


def one_vector() -> Program:
    means = np.arange(500.0)
    return first_draw(lambda q: xp.sum(-0.5 * (q - means) ** 2), np.zeros(500), 4, 1000)


def named_scalars() -> Program:
    def log_density(p: dict[str, Any]) -> Any:
        return sum(-0.5 * (value - i) ** 2 for i, value in enumerate(p.values()))

    return first_draw(log_density, {f"x{i}": 0.0 for i in range(500)}, 4, 1000)


def schools() -> Program:
    log_density, size = posteriors.schools(xp, None)
    return first_draw(log_density, np.zeros(size), 2, 500)


def compared(row: int | None, workload: str, *twins: Twin, equal: bool = False) -> Comparison:
    return Comparison(row, workload, list(twins), equal, countable=False)


COMPARISONS = [
    compared(
        24,
        "choice",
        Twin("the bare gradient", bare_gradient),
        *(
            Twin(f"{kernel}, {state.__name__}", partial(state, kernel), 1.4, memory_limit=None)
            for kernel in ("hmc", "nuts")
            for state in (tuned, adapting)
        ),
    ),
    compared(
        25,
        "choice",
        Twin("500 groups", fixed),
        Twin("8 groups", partial(fixed, groups=8)),
        Twin("90% of the rows in one", lambda: fixed(rng=Skewed())),
    ),
    compared(
        26,
        "gammas",
        Twin("a log transform by hand", partial(gammas, by_hand=True)),
        Twin("positive()", partial(gammas, by_hand=False)),
        equal=True,
    ),
    compared(
        27,
        "normals",
        Twin("first draw of a vector of 500", one_vector),
        Twin("of 500 named scalars", named_scalars, None, first_seconds=1, memory_limit=None),
    ),
    compared(
        28,
        "regression",
        Twin("2,000 draws at once", partial(in_parts, 1)),
        Twin("four resumed runs of 500", partial(in_parts, 4)),
        equal=True,
    ),
    compared(None, "schools", Twin("the first draw", schools, first_seconds=0.1)),
    compared(
        None,
        "choice",
        Twin(
            "10,001 parameters", lambda: sampling(*choice(), warmup=20, draws=10, max_tree_depth=4)
        ),
        Twin("100,001, and ten times the rows", partial(large, 10), 15, memory_limit=None),
    ),
    compared(
        None,
        "choice",
        Twin("100,001 parameters, 5 draws", partial(large, 5)),
        Twin("50 draws", partial(large, 50)),
    ),
    compared(
        None,
        "streamed",
        Twin("a file of 80 MB", partial(streamed, 10_000)),
        Twin("of 400 MB", partial(streamed, 50_000), limit=1.5),
    ),
]
