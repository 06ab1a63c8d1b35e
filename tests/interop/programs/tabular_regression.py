"""Regression on a data frame, with normalization, a validation split and callbacks."""

import numpy as np
import pandas as pd
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


cars = pd.DataFrame(rng.normal([100, 3000, 15], [30, 800, 3], (2000, 3)), columns=[*"pwa"])
mileage = 50 - 0.08 * cars.p - cars.w / 200 + 0.02 * cars.a**2 + rng.normal(size=len(cars))

normalizer = layers.Normalization(axis=-1)
normalizer.adapt(np.array(cars))
print("mean =", *normalizer.mean.numpy()[0])
model = keras.Sequential(
    [
        keras.Input([3]),
        normalizer,
        layers.Dense(64, "elu"),
        layers.Dense(64, "elu"),
        layers.Dense(1),
    ]
)
start_alike(model)
model.compile(tf.keras.optimizers.Adam(0.001), "mean_squared_error")
model.summary()
callbacks = [
    keras.callbacks.EarlyStopping(patience=40, restore_best_weights=True),
    keras.callbacks.LearningRateScheduler(lambda epoch, rate: float(rate * tf.math.exp(-0.02))),
    keras.callbacks.CSVLogger("log.csv"),
]
model.fit(
    cars, mileage, validation_split=0.2, epochs=40, shuffle=False, callbacks=callbacks, verbose=0
)
print("loss =", *pd.read_csv("log.csv").val_loss[::8])
print("error =", np.abs(model.predict(cars, verbose=0).flatten() - mileage).mean())
