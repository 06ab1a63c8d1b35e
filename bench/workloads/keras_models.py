"""The reference training workloads, as plain Keras 3 programs: a model, and `fit`'s arguments."""

import gzip
import os
import time
from pathlib import Path
from statistics import median

import keras
import numpy as np
from keras import layers, ops

from bench.runner.memory import PeakGrowth

# Where Debian's dataset-fashion-mnist puts it.
FASHION = Path("/usr/share/datasets/fashion-mnist")
# On a card, a turn of under so many steps is repeated for some epochs.
GPU_STEPS, GPU_EPOCHS = 20, 5

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def fashion(split):
    """With RANDOM_IMAGES set, random bytes of its shape: they take the same time."""
    if os.environ.get("RANDOM_IMAGES"):
        rows = 60_000 if split == "train" else 10_000
        images = rng.integers(256, size=(rows, 784), dtype="u1")
        return images, rng.integers(10, size=rows, dtype="i4")
    if not FASHION.exists():
        raise FileNotFoundError("Run `apt install dataset-fashion-mnist`, or set RANDOM_IMAGES=1.")

    def read(kind, offset):
        packed = (FASHION / f"{split}-{kind}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=offset)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).astype("int32")


def lstm(cell="LSTM", batch=256, steps=300, features=40, units=128, **options):
    """One wide recurrent layer and a binary head."""
    model = keras.Sequential(
        [keras.Input((steps, features)), getattr(layers, cell)(units, **options), layers.Dense(1)]
    )
    model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))
    x = normal(4 * batch, steps, features)
    return model, {"x": x, "y": (x[:, -1, :1] > 0).astype("float32"), "batch_size": batch}


def forecast(batch=600, steps=60, features=16, units=150, rows=3866):
    """Stacked LSTMs of an awkward width, six heads, and a short last batch."""
    inputs = keras.Input((steps, features))
    h = layers.LSTM(units, return_sequences=True)(inputs)
    h = layers.LSTM(units)(layers.Dropout(0.2)(h))
    heads = [layers.Dense(1)(h) for _ in range(5)] + [layers.Dense(1, "sigmoid")(h)]
    model = keras.Model(inputs, heads)
    model.compile(
        "adam",
        ["mse"] * 5 + ["binary_crossentropy"],
        metrics=[[keras.metrics.RootMeanSquaredError()] for _ in range(5)] + [["accuracy"]],
    )
    x = normal(rows, steps, features)
    y = [x[:, -1, i : i + 1].copy() for i in range(5)] + [(x[:, -1, :1] > 0).astype("float32")]
    return model, {"x": x, "y": y, "batch_size": batch}


def mlp(batch=2048, rows=697_932, held_out=116_323, weighted=True):
    """EMNIST-sized bytes, 62 one-hot classes, and weighted validation data."""
    model = keras.Sequential(
        [
            keras.Input((784,), dtype="uint8"),
            layers.Rescaling(1 / 255),
            layers.Dense(112, "relu"),
            layers.Dense(112, "relu"),
            layers.Dense(62, "softmax"),
        ]
    )
    accuracy = ["categorical_accuracy"]
    model.compile("adam", "categorical_crossentropy", metrics=accuracy, weighted_metrics=accuracy)
    images, labels = fashion("train")

    def draw(n):
        picks = rng.integers(len(images), size=n)
        return images[picks], np.eye(62, dtype="float32")[labels[picks]]

    x, y = draw(rows)
    validation = draw(held_out) + ((rng.random(held_out),) if weighted else ())
    return model, {"x": x, "y": y, "batch_size": batch, "validation_data": validation}


def small(batch=32):
    """The first model everyone trains: 1,875 tiny steps an epoch."""
    model = keras.Sequential([keras.Input((784,)), layers.Dense(128, "relu"), layers.Dense(10)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"])
    images, labels = fashion("train")
    return model, {"x": images.astype("float32") / 255, "y": labels, "batch_size": batch}


def convnet(batch=128, rows=12_800):
    """The usual two-convolution image classifier."""
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(10, "softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    images, labels = fashion("train")
    x = images[:rows].reshape(-1, 28, 28, 1).astype("float32") / 255
    return model, {"x": x, "y": labels[:rows], "batch_size": batch}


def albert(batch=2, length=512, depth=12, rate=0.0, vocabulary=30_000):
    """ALBERT-base pre-training: one shared block, a token head and a sentence-order head."""
    tokens, positions, padding = (keras.Input((length,), dtype="int32") for _ in range(3))
    h = layers.Embedding(vocabulary, 128)(tokens) + layers.Embedding(length, 128)(positions)
    h = layers.Dense(768)(layers.Dropout(rate)(layers.LayerNormalization()(h)))
    attend = layers.MultiHeadAttention(12, 64, dropout=rate)
    widen, narrow = layers.Dense(3072, "gelu"), layers.Dense(768)
    norm1, norm2, drop = (
        layers.LayerNormalization(),
        layers.LayerNormalization(),
        layers.Dropout(rate),
    )
    mask = ops.expand_dims(ops.cast(padding, "bool"), 1)
    for _ in range(depth):
        h = norm1(h + drop(attend(h, h, attention_mask=mask)))
        h = norm2(h + drop(narrow(widen(h))))
    words = layers.Dense(vocabulary)(layers.LayerNormalization()(layers.Dense(128, "gelu")(h)))
    order = layers.Dense(2)(layers.Dense(768, "tanh")(h[:, 0]))
    model = keras.Model([tokens, positions, padding], [words, order])
    loss = [keras.losses.SparseCategoricalCrossentropy(from_logits=True) for _ in range(2)]
    model.compile(keras.optimizers.Adam(1e-4), loss)
    ids = rng.integers(vocabulary, size=(batch, length), dtype="int32")
    x = [ids, np.tile(np.arange(length, dtype="int32"), (batch, 1)), np.ones_like(ids)]
    return model, {"x": x, "y": [ids, ids[:, 0] % 2], "batch_size": batch}


WORKLOADS = {f.__name__: f for f in (lstm, forecast, mlp, small, convnet, albert)}


class EpochClock(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.seconds = []

    def on_epoch_begin(self, epoch, logs=None):
        self.began = time.perf_counter()

    def on_epoch_end(self, epoch, logs=None):
        self.seconds.append(time.perf_counter() - self.began)


def first_batches(data, count):
    rows = count * data["batch_size"]
    return data | {key: keras.tree.map_structure(lambda a: a[:rows], data[key]) for key in "xy"}


def prepare(name, policy="float32", on_gpu=False, steps=None):
    """A turn is a call of `fit`, on so many batches if given. It gives the seconds of a step."""
    if on_gpu and keras.backend.backend() == "jax":
        import jax

        if jax.default_backend() == "cpu":
            raise RuntimeError("JAX finds no GPU.")
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(policy)
    # PyTorch's batch is the mean of `forecast`'s, whose last one is short.
    model, data = WORKLOADS[name](**{"batch": 552} if name == "forecast" and not on_gpu else {})
    if steps:
        data = first_batches(data, steps) | {"validation_data": None}
    steps = -(-len(keras.tree.flatten(data["x"])[0]) // data["batch_size"])
    epochs = GPU_EPOCHS if on_gpu and steps < GPU_STEPS else 1

    def turn(threads=None):
        if threads:
            import steppe

            if threads != steppe.config.threads():
                steppe.config.set_threads(threads)
        clock = EpochClock()
        model.fit(**data, epochs=epochs, verbose=0, callbacks=[clock])
        return median(clock.seconds) / steps

    return {"turn": turn, "memory": PeakGrowth().mb}
