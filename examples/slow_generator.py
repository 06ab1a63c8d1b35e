"""An LSTM that waits for its data. The profile names the generator, and the time that it costs.

steppe profile examples/slow_generator.py -o run.json --html run.html
"""

import os
import time
from collections.abc import Iterator

os.environ.setdefault("KERAS_BACKEND", "steppe")

import keras
import numpy as np
from keras import layers

ROWS, LENGTH, FEATURES, CLASSES = 128, 40, 32, 10
rng = np.random.default_rng(0)


def make_batch(rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.standard_normal((rows, LENGTH, FEATURES), dtype=np.float32)
    return x, x[:, -5:, :CLASSES].sum(axis=1).argmax(axis=1)


def read_batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    while True:
        time.sleep(0.04)  # In place of a slow disk.
        yield make_batch(ROWS)


keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((LENGTH, FEATURES)),
        layers.Dense(64, "relu", name="project"),
        layers.LSTM(128, name="encoder"),
        layers.Dense(256, "relu", name="hidden"),
        layers.Dense(CLASSES, name="logits"),
    ],
    name="model",
)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["acc"])
model.fit(
    read_batches(),
    steps_per_epoch=40,
    epochs=4,
    shuffle=False,
    validation_data=make_batch(2048),
    verbose=2,
)
