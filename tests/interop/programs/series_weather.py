"""Several steps of several series, from `timeseries_dataset_from_array`, with an LSTM."""

import numpy as np
import pandas as pd
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


hours = np.arange(5000)[:, None]
weather = pd.DataFrame(np.sin(hours / [3.8, 7, 29, 50]) + rng.normal(0, 0.2, (5000, 4)))


def split(windows):
    inputs, labels = windows[:, :24, :], tf.stack([windows[:, 24:, 0]], axis=-1)
    inputs.set_shape([None, 24, None])
    labels.set_shape([None, 6, None])
    return inputs, labels


def windows_of(frame):
    return tf.keras.utils.timeseries_dataset_from_array(
        np.array(frame, np.float32), None, sequence_length=30, batch_size=32
    ).map(split)


train, held_out = windows_of(weather[:4000]), windows_of(weather[4000:])
print(train.element_spec)
model = tf.keras.Sequential(
    [
        tf.keras.Input((24, 4)),
        tf.keras.layers.LSTM(48),
        tf.keras.layers.Dense(6, kernel_initializer=tf.initializers.zeros()),
        tf.keras.layers.Reshape([6, 1]),
    ]
)
start_alike(model)
model.compile("adam", "mse", metrics=[tf.keras.metrics.MeanAbsoluteError()])
history = model.fit(train, epochs=5, validation_data=held_out, verbose=2).history
print("loss =", *history["loss"], *history["val_loss"])
