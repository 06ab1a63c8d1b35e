"""Prints a digest of several kinds of run, for each thread count. test_same_bits.py runs it."""

import hashlib

import keras
import numpy as np
from keras import layers

import steppe
import steppe.numpy as xp

THREAD_COUNTS = (1, 2, 3, 4, 16)
X = np.random.default_rng(0).standard_normal((600, 8, 16), dtype=np.float32)
TOKENS = np.random.default_rng(1).integers(50, size=(600, 8))


def fit():
    keras.utils.set_random_seed(0)
    inputs = {"x": keras.Input((8, 16)), "tokens": keras.Input((8,), dtype="int32")}
    h = layers.Conv1D(16, 3, padding="same")(
        inputs["x"] + layers.Embedding(50, 16)(inputs["tokens"])
    )
    h = layers.BatchNormalization()(layers.LSTM(32, dropout=0.2)(h))
    model = keras.Model(inputs, layers.Dense(1)(layers.Dropout(0.2)(h)))
    model.compile(keras.optimizers.Adam(global_clipnorm=1.0), "mse")
    history = model.fit({"x": X, "tokens": TOKENS}, X[:, 0, 0], 300, epochs=2, verbose=0)
    return [*model.get_weights(), history.history["loss"]]


def tape_loop():
    x, key = xp.array(X.reshape(-1, 16)), steppe.random.key(0)
    w = steppe.Variable(steppe.random.normal(key, (16, 64)))
    for i in range(5):
        with steppe.GradientTape() as tape:
            loss = xp.mean(
                xp.tanh(steppe.random.dropout(steppe.random.fold_in(key, i), x, 0.1) @ w)
            )
        w.assign_sub(tape.gradient(loss, w))
    return [w, loss]


def sampling():
    x = X.reshape(-1, 16)[:500].astype("float64")

    def log_density(w):
        return -0.5 * xp.sum((x @ w - x[:, 0]) ** 2)

    run = steppe.mcmc.sample(log_density, np.zeros(16), chains=3, warmup=30, draws=10, seed=0)
    return [run.draws]


if __name__ == "__main__":
    for threads in THREAD_COUNTS:
        steppe.config.set_threads(threads)
        for run in (fit, tape_loop, sampling):
            digest = hashlib.sha256(b"".join(np.asarray(value).tobytes() for value in run()))
            print(threads, run.__name__, digest.hexdigest())
