"""A forecast from windows that `window` and `flat_map` cut, with a convolution and a GRU."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


time = np.arange(3000)
series = np.float32(np.sin(time / 9) + 0.5 * np.sin(time / 31) + rng.normal(0, 0.1, len(time)))


def windowed(values, size):
    dataset = tf.data.Dataset.from_tensor_slices(tf.expand_dims(values, -1))
    dataset = dataset.window(size + 1, shift=1, drop_remainder=True)
    dataset = dataset.flat_map(lambda window: window.batch(size + 1))
    return dataset.map(lambda window: (window[:-1], window[-1])).batch(32).prefetch(1)


model = tf.keras.Sequential(
    [
        tf.keras.Input((30, 1)),
        tf.keras.layers.Conv1D(32, 5, padding="causal", activation="tanh"),
        tf.keras.layers.GRU(32),
        tf.keras.layers.Dense(1),
        tf.keras.layers.Lambda(lambda x: x * 2.0),
    ]
)
start_alike(model)
model.compile(tf.keras.optimizers.SGD(0.01, momentum=0.9), tf.keras.losses.Huber(), metrics=["mae"])
print("loss =", *model.fit(windowed(series[:2500], 30), epochs=5, verbose=2).history["loss"])
forecast = model.predict(windowed(series[2500:], 30), verbose=0)[:, 0]
print("error =", tf.keras.losses.mse(series[2530:], forecast).numpy())
