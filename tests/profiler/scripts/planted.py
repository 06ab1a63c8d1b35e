"""Scripts with one slowdown each. The first argument names one.

A comment that starts with "slow:" marks the line that the first finding must name, and gives words
that the finding must hold.
"""

import gc
import sys
import time

import keras
import numpy as np
from common import between_dense, classify, mlp, normal, rng, steps
from keras import layers, ops

import steppe
import steppe.numpy as xp
from steppe._engine import plan_overrides


def fourier():
    def extra(x):
        wide = ops.pad(ops.reshape(x, (-1, 8, 32)), [(0, 0), (0, 0), (0, 512 - 32)])
        real, _ = ops.fft((wide, wide * 0.5))  # slow: `fft` in model/extra
        return ops.reshape(real[:, :, :32], (-1, 256))

    between_dense(extra)


def ranks():
    def extra(x):
        order = ops.argsort(ops.concatenate([x, -x], 1))  # slow: `argsort`) in model/extra
        return x + ops.cast(order[:, ::2], "float32") / 512

    between_dense(extra)


def sines():
    def extra(x):
        for _ in range(24):
            x = x + 0.1 * ops.sin(x)  # slow: `sin`) or copies in model/extra
        return x

    between_dense(extra)


def quantiles():
    def extra(x):
        levels = ops.tanh(x[:, :, None] * np.linspace(0.1, 0.2, 16, dtype="float32")) * 0.9
        return ops.mean(ops.erfinv(levels), -1)  # slow: `erfinv`) or copies in model/extra

    between_dense(extra)


def running_product():
    def extra(x):
        factors = 1 + 1e-3 * ops.tile(x, (1, 12))
        return ops.cumprod(factors, axis=1)[:, ::12]  # slow: in model/extra

    between_dense(extra)


def neighbours():
    indices = rng.integers(256, size=(256, 12))

    def extra(x):
        return ops.mean(ops.take(x, indices, axis=1), -1)  # slow: `gather`

    between_dense(extra)


def recursion():
    def smooth(level, value):
        level = ops.tanh(0.9 * level + value)
        return level, level

    def extra(x):
        flat = ops.stop_gradient(ops.reshape(x, (-1,)))
        _, levels = ops.scan(smooth, ops.zeros(()), flat)  # slow: `scan` loop
        return x + ops.reshape(levels, (-1, 256))

    between_dense(extra)


def bad_plan():
    """Without its row blocks, attention writes all its scores to memory and reads them again."""
    plan_overrides.begin(unplanned=True)
    attention = layers.MultiHeadAttention(4, 8)  # slow: multi_head_attention
    inputs = keras.Input((2048, 16))
    body = [keras.Model(inputs, attention(inputs, inputs)), layers.GlobalAveragePooling1D()]
    classify(normal(4, 2048, 16), body, batch_size=4)


def single_rows():
    model, x = mlp(*[32] * 7), normal(1, 32)
    for _ in steps():
        np.asarray(model(x))  # slow: many small calls


def collecting():
    model, x = mlp(*[256] * 7), normal(256, 256)
    for _ in steps():
        np.asarray(model(x))
        gc.collect()  # slow: Python code between the steps


def nucleus():
    embedding = layers.Embedding(32_000, 64, embeddings_initializer="truncated_normal")
    head = layers.Dense(32_000, kernel_initializer="truncated_normal")

    def next_token(token, _):
        logits = head(embedding(token))
        ordered = ops.sort(logits)  # slow: sort`
        below = ops.sum(ops.cumsum(ops.softmax(ordered), -1) < 0.1, -1, keepdims=True)
        logits = ops.where(logits < ops.take_along_axis(ordered, below, -1), -1e9, logits)
        token = ops.cast(ops.argmax(logits, -1), "int32")
        return token, token

    generate = steppe.function(lambda first: steppe.scan(next_token, first, ops.arange(1500))[1])
    np.asarray(generate(np.zeros(1, "int32")))


def singular_values():
    x, y = rng.normal(size=(2000, 20)), rng.integers(2, size=2000)

    def density(w):
        values = xp.linalg.svd(x[:20] + 0.01 * xp.outer(w, w), compute_uv=False)  # slow: `svd`
        fit = xp.sum(y * (x @ w) - xp.logaddexp(0.0, x @ w))
        return fit - xp.sum(w**2) / 2 - 0.01 * xp.sum(values)

    steppe.mcmc.sample(density, np.zeros(20), chains=2, warmup=150, draws=150, seed=0)


def waiting_for_batches():
    def batches():
        for _ in range(60):
            time.sleep(0.02)  # slow: waiting for the generator `batches`
            yield x, x

    model, x = mlp(256, 256), normal(64, 256)
    model.compile("adam", "mse")
    model.fit(batches(), steps_per_epoch=60, verbose=0)


def predicting_in_a_callback():
    class Monitor(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):  # slow: Monitor.on_train_batch_end
            self.model.predict(x, batch_size=256, verbose=0)

    x = normal(2048, 256)
    classify(x, [layers.Dense(256, "relu")], callbacks=[Monitor()])


def retracing():
    @steppe.function
    def step(x, n):
        return model(x[:n])

    model, x = mlp(*[256] * 4), normal(4000, 256)
    for n in steps():
        np.asarray(step(x, 1 + n))  # slow: argument `n` changes


def untraced():
    model, optimizer, x = mlp(*[64] * 4), keras.optimizers.Adam(), normal(32, 64)
    weights = model.trainable_variables
    for _ in steps():
        with steppe.GradientTape() as tape:
            loss = ops.mean((model(x) - x) ** 2)
        optimizer.apply(tape.gradient(loss, weights), weights)  # slow: The step is untraced


if __name__ == "__main__":
    globals()[sys.argv[1]]()
