"""The workers' side. One imports an engine and runs nothing, so that each of its forks is fresh."""

import contextlib
import functools
from dataclasses import replace

import keras

from bench.runner.memory import PeakGrowth
from bench.runner.timing import seconds_of
from bench.runner.workers import Actions
from bench.twins.pairs import Comparison
from bench.twins.rows import COMPARISONS
from bench.twins.rows.common import ON_GPU, engine, wait_for_device
from bench.workloads import keras_models


def comparisons() -> list[Comparison]:
    """Without their programs, which cannot be sent. The images are loaded once for all forks."""
    keras_models.fashion = functools.cache(keras_models.fashion)
    with contextlib.suppress(FileNotFoundError):  # Not all rows need them.
        keras_models.fashion("train")
    return [replace(c, twins=[replace(t, prepare=None) for t in c.twins]) for c in COMPARISONS]


def prepare(index: int, position: int) -> Actions:
    keras.utils.set_random_seed(0)
    program = COMPARISONS[index].twins[position].prepare()
    growth, count = PeakGrowth(), program.gradients or (lambda: 0)

    def seconds(run) -> float:
        return seconds_of(lambda: (run(), wait_for_device()))

    def turn() -> float:
        before = count()
        return seconds(program.run) / max(count() - before, 1)

    def memory() -> float:
        return engine.config.counters().device_peak_bytes / 2**20 if ON_GPU else growth.mb()

    return {
        "first run": lambda: seconds(program.first_run or program.run),
        "result": program.result,
        "warm up": lambda: seconds(program.warm_up or program.run),
        "turn": turn,
        "memory": memory,
    }
