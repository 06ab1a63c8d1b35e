"""Rows 21 to 23: denormal numbers, fewer cores than it seems, and `fork`."""

import os
from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.common import Data, fitting, lstm, with_fixed_weights
from bench.workloads import keras_models as workloads


def workload(name: str) -> tuple[keras.Model, Data]:
    if name == "lstm":
        return lstm()
    model, data = workloads.WORKLOADS[name]()
    return model, workloads.first_batches(data, {"small": 1000, "convnet": 20}[name])


def with_half_the_weights(value: float, name: str, training: bool) -> Program:
    model, data = workload(name)
    rng = np.random.default_rng(1)
    weights = with_fixed_weights(model).get_weights()
    for weight in weights:
        weight[rng.random(weight.shape) < 0.5] = value

    def run() -> object:
        model.set_weights(weights)  # A step of training moves them.
        if training:
            return model.fit(**data, verbose=0)
        return model.predict(data["x"], data["batch_size"], verbose=0)

    return Program(run, model.get_weights if training else lambda: [run()])


def training(name: str) -> Program:
    """The first run is short, as Adam magnifies the rounding of another thread count."""
    model, data = workload(name)
    program = fitting(model, data)
    program.first_run = partial(program.run, **workloads.first_batches(data, 4))
    return program


def crowded(name: str) -> Program:
    """The engine sizes its pool for two cores, and then all its threads are moved to one."""
    program = training(name)
    square = ops.ones((1024, 1024))
    ops.convert_to_numpy(square @ square)
    core = min(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})
    return program


def in_child(name: str, beforehand: Callable[[], object] = lambda: None) -> Program:
    """Only the child returns. Its parent ends with it."""
    state = workloads.rng.bit_generator.state
    beforehand()
    if child := os.fork():
        os.waitpid(child, 0)
        os._exit(0)
    workloads.rng.bit_generator.state = state
    keras.utils.set_random_seed(0)
    return training(name)


def denormals(name: str, training: bool) -> Comparison:
    twins = [
        Twin(
            f"{'fit' if training else 'predict'}, half the weights {value}",
            partial(with_half_the_weights, value, name, training),
        )
        for value in (0, 1e-40)
    ]
    return Comparison(21, name, twins)


def cores(name: str) -> Comparison:
    twins = [
        Twin("pinned to one core", partial(training, name), confinement="one core"),
        Twin("a quota of one CPU", partial(training, name), confinement="quota"),
        Twin("two threads on one core", partial(crowded, name), 1.3, confinement="two cores"),
    ]
    return Comparison(22, name, twins, countable=False)


def forks(name: str) -> Comparison:
    twins = [
        Twin("forked before any work", partial(in_child, name)),
        Twin("forked after training", partial(in_child, name, lambda: training(name).run())),
    ]
    return Comparison(23, name, twins, countable=False)


COMPARISONS = [
    denormals("lstm", training=True),
    denormals("convnet", training=False),
    *(family(name) for family in (cores, forks) for name in ("lstm", "small")),
]
