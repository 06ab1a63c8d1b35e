"""Seeded random Keras models. The seeds take the families in turn."""

import math
import random
from collections.abc import Callable

import keras
import numpy as np
from keras import layers

from bench.runner.timing import turn_of
from bench.workloads.survey import custom, stock
from bench.workloads.survey.common import Drawn, between

FAMILIES = stock.FAMILIES + custom.FAMILIES
# A larger model is drawn again, so that the slowest peer takes seconds and not minutes.
MOST_STEP_FLOPS = 2e10


def draw(seed: int) -> Drawn:
    rng = random.Random(seed)
    while True:
        drawn = FAMILIES[seed % len(FAMILIES)](rng, between(rng, 1, 1024), between(rng, 16, 1024))
        if 6 * drawn.batch * drawn.multiply_adds <= MOST_STEP_FLOPS:
            return drawn


def steps(drawn: Drawn) -> dict[str, Callable[[], object]]:
    """A step of training and one of prediction. Each has finished when it returns."""
    keras.utils.set_random_seed(0)
    inputs = keras.Input(drawn.shape, drawn.batch)
    model = keras.Model(inputs, layers.Dense(10)(drawn.body(inputs)))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-5), loss)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((drawn.batch, *drawn.shape), "float32")
    y = rng.integers(10, size=drawn.batch, dtype="int32")
    return {
        "train": lambda: model.train_on_batch(x, y),
        "predict": lambda: model.predict_on_batch(x),
    }


def prepare(seed: int) -> dict[str, Callable[[], object]]:
    drawn = draw(seed)
    actions = {"title": lambda: f"{drawn.title}, batch {drawn.batch}"}
    for phase, step in steps(drawn).items():
        try:
            actions[phase] = turn_of(step)
        except LookupError:
            # TensorFlow lacks some gradients, such as that of a slice update.
            if keras.backend.backend() != "tensorflow":
                raise
            actions[phase] = lambda: math.inf
    return actions
