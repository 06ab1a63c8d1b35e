"""Measures this machine's row of the table in src/system/rates.cpp, with the engine's kernels."""

from collections.abc import Callable

import numpy as np

import steppe
import steppe.numpy as xp
from bench.runner.timing import durations
from steppe._engine import plan_overrides

LANES = {"avx512bf16": 16, "avx512": 16, "avx2": 8, "neon": 4, "baseline": 4}
SECONDS_A_RATE = 0.1
# Of all operands together. Each is well inside its level, and well beyond the one before.
LEVEL_BYTES = {"first": 16 << 10, "second": 192 << 10, "shared": 4 << 20, "memory": 256 << 20}


def clock_rate() -> float:
    """Cycles a second, supposing that a core starts two of its widest multiply-adds in each."""
    config = steppe.config
    isa, threads = config.isa(), config.threads()
    config.set_isa(config.available_isas()[0])
    config.set_threads(1)
    rate = config.measure_peak_flops() / (4 * LANES[config.isa()])
    config.set_isa(isa)
    config.set_threads(threads)
    return rate


def seconds_a_step(
    body: Callable, steps: int, *shapes: tuple, threads: int = 1, patience: float = SECONDS_A_RATE
) -> float:
    """Of a loop that carries an array of the first shape, and reads arrays of the others."""
    steppe.config.set_threads(threads)
    arrays = [xp.array(np.full(shape, 1 / shape[0], "float32")) for shape in shapes]

    def least(length: int) -> float:
        @steppe.function
        def loop(first, *others):
            return steppe.scan(lambda x, _: (body(x, *others), None), first, None, length=length)[0]

        loop(*arrays)
        return min(durations(lambda: loop(*arrays), patience, 3))

    return (least(3 * steps) - least(steps)) / (2 * steps)


def arithmetic(x, y):
    """Eight ops."""
    return (x * y + y) * (1 - x) + xp.maximum(x, y) * y - y


def mixture(x, y):
    """Sixteen ops, of which one is a function, as in a recurrent cell or an optimizer."""
    x = arithmetic(x, y)
    return xp.tanh(x * y + y) * (1 - x) + xp.maximum(x, y) * y


def swap_halves(x, y):
    return xp.flip(x + y, 0) + y


def are_on_one_die(threads: int) -> bool:
    """Just now. Swapping halves then takes 1.5 times a thread's own work, and otherwise 5 times."""
    if threads == 1:
        return True
    before = steppe.config.threads()
    plan_overrides.begin(unplanned=True, cycles_per_part=1)
    alone, together = (
        seconds_a_step(swap_halves, 10, *[(32 * count, 512)] * 2, threads=count, patience=0)
        for count in (1, threads)
    )
    plan_overrides.end()
    steppe.config.set_threads(before)
    return together < 3 * alone


def measure() -> dict[str, float]:
    clock = clock_rate()

    def cycles(*arguments, threads: int = 1) -> float:
        return clock * seconds_a_step(*arguments, threads=threads)

    threads = steppe.config.threads()
    plan_overrides.begin(unplanned=True)
    small = (2, 8), (2, 8)
    # The second loop has one kernel more.
    loop = cycles(xp.add, 2000, *small)
    start = cycles(swap_halves, 2000, *small) - loop
    rates = {
        "GHz": clock / 1e9,
        "flops": 2 * 96 * 192**2 / cycles(xp.matmul, 8, (96, 192), (192, 192)),
        "cheap_elements": 8 * 4096 / cycles(arithmetic, 100, (4096,), (4096,)),
        "elements": 16 * 4096 / cycles(mixture, 100, (4096,), (4096,)),
    }
    for level, size in LEVEL_BYTES.items():
        steps, shape = max((8 << 20) // size, 1), (size // 8,)
        rates[f"{level}_bytes"] = 1.5 * size / (cycles(xp.add, steps, shape, shape) - loop)
    rates["kernel_start"] = start
    if threads > 1:
        size = LEVEL_BYTES["memory"]
        rates["bytes_of_all_cores"] = (
            1.5 * size / cycles(xp.add, 1, *[(size // 8,)] * 2, threads=threads)
        )
        plan_overrides.begin(unplanned=True, cycles_per_part=1)
        alone = cycles(xp.add, 1000, (2048,), (2048,))
        rates["barrier"] = cycles(xp.add, 1000, (4096,), (4096,), threads=2) - alone
        # Each thread reads what the other has written, and writes what the other has read.
        alone = cycles(swap_halves, 100, (32, 512), (32, 512)) + 2 * rates["barrier"]
        both = cycles(swap_halves, 100, (64, 512), (64, 512), threads=2)
        rates["passed_bytes"] = 2 * 32 * 512 * 4 / (both - alone)
    plan_overrides.end()
    steppe.config.set_threads(threads)
    return rates
