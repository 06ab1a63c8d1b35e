"""What the families share."""

import importlib
import os
from functools import partial
from typing import Any

import keras
import numpy as np

from bench.twins.pairs import Program
from bench.workloads import keras_models as workloads

BACKEND = keras.backend.backend()
# The module of that name, for what Keras has no words for.
engine: Any = importlib.import_module(BACKEND)

Data = dict[str, Any]
# Asking steppe would open the card, which the server's children could then not use.
ON_GPU = BACKEND == "steppe" and os.environ.get("STEPPE_DEVICE", "cpu") != "cpu"


def finish_pending_work() -> None:
    if BACKEND == "steppe":
        engine.evaluate()


def wait_for_device() -> None:
    if BACKEND == "steppe":
        engine.config.wait_for_device()


def with_fixed_weights(model: keras.Model) -> keras.Model:
    rng = np.random.default_rng(0)
    model.set_weights([(rng.random(w.shape, np.float32) - 0.5) / 5 for w in model.weights])
    finish_pending_work()
    return model


def is_one_batch(data: Data) -> bool:
    return len(keras.tree.flatten(data["x"])[0]) == data["batch_size"]


def fitting(model: keras.Model, data: Data) -> Program:
    with_fixed_weights(model)
    fit = partial(model.fit, **data, verbose=0)
    # On a card one step would be lost in `fit`'s own set-up.
    if ON_GPU and data.keys() == {"x", "y", "batch_size"} and is_one_batch(data):
        repeated = keras.tree.map_structure(
            lambda a: np.concatenate([a] * 8), [data["x"], data["y"]]
        )
        return Program(partial(fit, x=repeated[0], y=repeated[1]), model.get_weights, first_run=fit)
    return Program(fit, model.get_weights)


def lstm(batches: int = 1, **options: Any) -> tuple[keras.Model, Data]:
    model, data = workloads.lstm(**options)
    return model, workloads.first_batches(data, batches)


def mlp(batches: int) -> tuple[keras.Model, Data]:
    model, data = workloads.mlp(rows=batches * 2048, held_out=1)
    del data["validation_data"]
    return model, data
