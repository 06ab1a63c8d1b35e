"""A training loop of one's own, with Keras layers: a GRU learns to sum a sequence."""

import os

os.environ["KERAS_BACKEND"] = "steppe"

import keras
import numpy as np

import steppe

keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((10, 1)), keras.layers.GRU(16), keras.layers.Dense(1)])
optimizer = keras.optimizers.Adam(0.01)
loss_fn = keras.losses.MeanSquaredError()


@steppe.function  # Optional: it saves Python's time, and nothing else.
def train_step(x: np.ndarray, y: np.ndarray) -> steppe.Tensor:
    with steppe.GradientTape() as tape:
        loss = loss_fn(y, model(x, training=True))
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


rng = np.random.default_rng(0)
for step in range(301):
    x = rng.uniform(-1, 1, (64, 10, 1)).astype("float32")
    loss = train_step(x, x.sum(axis=1))
    if step % 50 == 0:
        print(f"step {step:3}: loss {float(loss):.4f}")
