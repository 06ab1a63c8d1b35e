"""Checks that sampling costs its gradients and no more: python bench/sampling_twins.py [CHECK...]

The numbered checks continue the rows of twins/. A program takes turns with its A, and a ratio
is the median over the rounds. Memory is the peak growth in a process of the program's own. The
exit status is 1 if a limit is passed, or if programs that must give equal results do not.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import mcmc_workloads as workloads
import numpy as np
from memory import PeakGrowth

import steppe
import steppe.numpy as xp
from steppe import mcmc

MEMORY_LIMIT = 1.15
MEMORY_NOISE_MB = 2
LINE = "{:7}{:36}{:>12}{:>8}{:>7}{:>6}  {}"
FIXED_HMC = {"kernel": "hmc", "adapt_step": "fixed", "step_size": 0.002, "jitter": 0, "warmup": 0}
# The chains and the warm-up of the reference workloads.
UP_TO_FIRST_DRAW = {"chains": 2, "warmup": 500, "draws": 1, "keep": None}

# Does the timed work, and gives what equal programs must agree on.
Program = Callable[[], Any]


@dataclass
class Twin:
    name: str
    prepare: Callable[[], Program]
    # The most time for each run of a compiled program, as a multiple of A's.
    limit: float = 1.15
    same_memory: bool = True
    same_result: bool = False


class Skewed:
    """A generator that puts nine rows in ten into the first group."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.standard_normal, self.gumbel = self.rng.standard_normal, self.rng.gumbel

    def integers(self, groups: int, size: int, dtype: str) -> np.ndarray:
        return self.rng.integers(groups, size=size, dtype=dtype) * (self.rng.random(size) < 0.1)


def choice(rng: Any = None, **sizes: int) -> tuple[Callable[..., Any], np.ndarray]:
    log_density, size = workloads.choice(xp, rng or np.random.default_rng(0), **sizes)
    return log_density, np.zeros(size)


def sampling(log_density: Callable[..., Any], init: Any, **options: Any) -> Program:
    settings = {"chains": 1, "seed": 0, "keep": lambda q: q[:8], "progress": False} | options
    return lambda: mcmc.sample(log_density, init, **settings).draws


def bare_gradient() -> Program:
    log_density, start = choice()
    both, at = steppe.function(steppe.value_and_grad(log_density)), xp.array(start)
    return lambda: [both(at) is None for _ in range(600)]


def tuned(kernel: str) -> Program:
    log_density, start = choice()
    options = {"metric": "diagonal", "chains": 1, "seed": 0, "progress": False}
    run = mcmc.sample(log_density, start, kernel, warmup=60, draws=0, **options)
    return lambda: run.resume(40, progress=False).draws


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
    log_density, size = workloads.regression(xp, np.random.default_rng(0), rows=1000, columns=100)

    def run() -> Any:
        options = {"chains": 2, "warmup": 200, "seed": 0, "progress": False}
        runs = [mcmc.sample(log_density, np.zeros(size), draws=2000 // parts, **options)]
        while len(runs) < parts:
            runs.append(runs[-1].resume(2000 // parts, progress=False))
        return np.concatenate([run.draws[..., 0] for run in runs], axis=1)

    return run


def large(draws: int) -> Program:
    model = choice(rows=100_000, groups=5_000)
    return sampling(*model, warmup=20, draws=draws, max_tree_depth=4)


def streamed(draws: int) -> Program:
    def run() -> None:
        with tempfile.TemporaryDirectory() as directory:
            options = FIXED_HMC | {"draws": draws, "steps": 1, "keep": None, "directory": directory}
            sampling(lambda x: -0.5 * xp.sum(x**2), np.zeros(1000), **options)()

    return run


TWINS = {
    "24": [
        Twin("the bare gradient", bare_gradient),
        *(
            Twin(f"{kernel}, {state.__name__}", partial(state, kernel), 1.4, same_memory=False)
            for kernel in ("hmc", "nuts")
            for state in (tuned, adapting)
        ),
    ],
    "25": [
        Twin("500 groups", fixed),
        Twin("8 groups", partial(fixed, groups=8)),
        Twin("90% of the rows in one", lambda: fixed(rng=Skewed())),
    ],
    "26": [
        Twin("a log transform by hand", partial(gammas, by_hand=True)),
        Twin("positive()", partial(gammas, by_hand=False), same_result=True),
    ],
    "28": [
        Twin("2,000 draws at once", partial(in_parts, 1)),
        Twin("four resumed runs of 500", partial(in_parts, 4), same_result=True),
    ],
    "linear": [
        Twin(
            "10,001 parameters", lambda: sampling(*choice(), warmup=20, draws=10, max_tree_depth=4)
        ),
        Twin("100,001, and ten times the rows", partial(large, 10), 15, same_memory=False),
    ],
    "flat": [
        Twin("100,001 parameters, 5 draws", partial(large, 5)),
        Twin("50 draws", partial(large, 50)),
    ],
    "stream": [
        Twin("a file of 80 MB", partial(streamed, 10_000)),
        Twin("of 400 MB", partial(streamed, 50_000), limit=1.5),
    ],
}


def first_draw_of_schools() -> float:
    log_density, size = workloads.schools(xp, None)
    return seconds_of(sampling(log_density, np.zeros(size), **UP_TO_FIRST_DRAW))


def first_draw_of_scalars() -> float:
    def log_density(p: dict[str, Any]) -> Any:
        return sum(-0.5 * (value - i) ** 2 for i, value in enumerate(p.values()))

    init = {f"x{i}": 0.0 for i in range(500)}
    default_run = UP_TO_FIRST_DRAW | {"chains": 4, "warmup": 1000}
    return seconds_of(sampling(log_density, init, **default_run))


# Each is timed in a fresh process, and has its most seconds.
FIRST_DRAWS = {
    "27": ("first draw of 500 named scalars", first_draw_of_scalars, 1.0),
    "first": ("first draw of schools", first_draw_of_schools, 0.1),
}


def seconds_of(program: Program) -> float:
    began = time.perf_counter()
    program()
    return time.perf_counter() - began


def in_own_process(fn: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(fn, arguments)


def memory_of(check: str, index: int) -> float:
    program = TWINS[check][index].prepare()
    growth = PeakGrowth()
    program()
    return growth.mb()


def seconds_per_run(program: Program) -> float:
    """A gradient counts as one run, and so does storing a draw."""
    before = steppe.config.counters().programs_run
    return seconds_of(program) / (steppe.config.counters().programs_run - before)


def time_twins(check: str, rounds: int) -> tuple[list[list[float]], list[Any]]:
    programs = [twin.prepare() for twin in TWINS[check]]
    results = [program() for program in programs]
    return [[seconds_per_run(program) for program in programs] for _ in range(rounds)], results


def compare(check: str, rounds: int) -> bool:
    twins, passed = TWINS[check], True
    memory = [in_own_process(memory_of, check, i) for i in range(len(twins))]
    times, results = in_own_process(time_twins, check, rounds)
    most_mb = max(MEMORY_LIMIT * memory[0], memory[0] + MEMORY_NOISE_MB)
    for i, twin in enumerate(twins):
        ratio = median(row[i] / row[0] for row in times)
        faults = {
            "time": ratio > twin.limit,
            "memory": twin.same_memory and memory[i] > most_mb,
            "results": twin.same_result and not np.allclose(results[i], results[0], 1e-4, 0),
        }
        failed = ", ".join(name for name, fault in faults.items() if fault)
        passed &= not failed
        cells = f"{1e6 * median(row[i] for row in times):.1f} us", f"{ratio:.2f}"
        verdict = f"FAILED: {failed}" if failed else "ok" if i else "A"
        print(LINE.format(check, twin.name, *cells, twin.limit if i else "-", memory[i], verdict))
    return passed


def time_first_draw(check: str, rounds: int) -> bool:
    name, measure, limit = FIRST_DRAWS[check]
    seconds = median(in_own_process(measure) for _ in range(rounds))
    verdict = "ok" if seconds <= limit else "FAILED: time"
    print(LINE.format(check, name, f"{1e3 * seconds:.0f} ms", "-", f"{limit} s", "-", verdict))
    return seconds <= limit


def main() -> int:
    checks = sorted([*TWINS, *FIRST_DRAWS])
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"from {checks}")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.checks) - set(checks):
        parser.error(f"the checks are {checks}, not {sorted(unknown)}")

    warnings.simplefilter("ignore", mcmc.SamplingWarning)
    print(LINE.format("check", "program", "each", "ratio", "limit", "MB", ""))
    verdicts = [
        (compare if check in TWINS else time_first_draw)(check, args.rounds)
        for check in args.checks or checks
    ]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
