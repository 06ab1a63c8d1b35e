"""Ordinary scripts, which must get no finding. The arguments name one, and give its own."""

import sys

import keras
import numpy as np
from common import classify, fit, mlp, normal, rng, steps
from keras import layers, ops

import steppe
import steppe.numpy as xp


def dense():
    classify(normal(4096, 256), [layers.Dense(256, "relu"), layers.Dense(256, "relu")])


def validated(rows=512, width=128):
    x, held_out = normal(1024, 40, 32), (normal(rows, 40, 32), rng.integers(10, size=rows))
    body = [layers.LSTM(width, name="encoder")]
    classify(x, body, batch_size=128, validation_data=held_out)


def tiny():
    classify(normal(16384, 10), [layers.Dense(16, "tanh")])


def regularised():
    def block():
        dense = layers.Dense(64, "gelu", kernel_regularizer="l2")
        return [dense, layers.LayerNormalization(), layers.Dropout(0.3)]

    body = [layers.GaussianNoise(0.1), *block(), *block(), *block()]
    classify(normal(8192, 20), body, optimizer=keras.optimizers.AdamW(global_clipnorm=1.0))


def binary_with_auc():
    model = keras.Sequential(
        [keras.Input((30,)), layers.Dense(64, "relu"), layers.Dense(1, "sigmoid")]
    )
    model.compile("adam", "binary_crossentropy", metrics=["accuracy", "AUC", "Precision", "Recall"])
    fit(model, normal(8192, 30), rng.integers(2, size=8192), batch_size=128)


def convolutional():
    def block(filters):
        convolution = layers.Conv2D(filters, 3, padding="same")
        return [convolution, layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D()]

    classify(
        normal(1024, 16, 16, 3), [*block(16), *block(32), layers.Flatten(), layers.Dropout(0.3)]
    )


def digits():
    body = [layers.Conv2D(8, 3, activation="relu"), layers.MaxPooling2D(), layers.Flatten()]
    classify(normal(1024, 28, 28, 1), body)


def separable():
    def block(size):
        return [layers.SeparableConv2D(32, size, padding="same", activation="swish")]

    body = [layers.Conv2D(32, 3, 2), *block(3), *block(7), layers.GlobalAveragePooling2D()]
    classify(normal(256, 32, 32, 3), body, batch_size=32)


def autoencoder():
    down = [layers.Conv2D(16, 3, 2, "same", activation="relu")]
    up = [layers.UpSampling2D(), layers.Conv2D(1, 3, padding="same", activation="sigmoid")]
    model = keras.Sequential([keras.Input((28, 28, 1)), *down, *up])
    model.compile("adam", "binary_crossentropy")
    x = rng.uniform(size=(512, 28, 28, 1)).astype("float32")
    fit(model, x, x)


def recurrent():
    classify(normal(2048, 30, 8), [layers.GRU(32)])


def tiny_recurrent():
    classify(normal(2048, 50, 1), [layers.SimpleRNN(8)], batch_size=16)


def text():
    recurrent = layers.Bidirectional(layers.LSTM(64, dropout=0.2))
    body = [layers.Embedding(10_000, 64, mask_zero=True), recurrent]
    classify(rng.integers(10_000, size=(256, 60)), body, batch_size=32)


def transformer(length=16):
    x = inputs = keras.Input((length, 64))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16, dropout=0.1)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(256, "gelu")(x)))
    body = [keras.Model(inputs, x), layers.GlobalAveragePooling1D()]
    classify(normal(128, length, 64), body, batch_size=32)


def long_attention():
    transformer(256)


def narrow_attention():
    inputs = keras.Input((2048, 16))
    attention = keras.Model(inputs, layers.MultiHeadAttention(4, 8)(inputs, inputs))
    classify(normal(4, 2048, 16), [attention, layers.GlobalAveragePooling1D()], batch_size=4)


def large_vocabulary():
    body = [layers.Embedding(20_000, 32), layers.GlobalAveragePooling1D()]
    classify(rng.integers(20_000, size=(1024, 8)), body, classes=20_000)


def factorisation():
    user, item = keras.Input((), dtype="int32"), keras.Input((), dtype="int32")
    score = ops.sum(layers.Embedding(500, 32)(user) * layers.Embedding(200, 32)(item), -1)
    model = keras.Model([user, item], score)
    model.compile("sgd", "mse")
    pairs = [rng.integers(500, size=65536), rng.integers(200, size=65536)]
    fit(model, pairs, normal(65536), batch_size=1024)


def tape_loop():
    model, optimizer, x = mlp(256, 256, 256, 256), keras.optimizers.Adam(), normal(128, 256)

    @steppe.function
    def step(x):
        with steppe.GradientTape() as tape:
            loss = ops.mean((model(x, training=True) - x) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    for _ in steps():
        float(step(x))


def calls():
    model, x = mlp(*[512] * 7), normal(256, 512)
    for _ in steps():
        np.asarray(model(x))


def calls_after_heavy_set_up():
    whiten = steppe.function(lambda x: xp.linalg.svd(x)[0])
    x = np.asarray(whiten(normal(1200, 512)))[:256, :512]
    model = mlp(*[512] * 4)
    for _ in steps():
        np.asarray(model(x))
    np.asarray(xp.sort(xp.asarray(normal(8_000_000))))


def generation():
    words, width = 8000, 64
    embedding = layers.Embedding(words, width, embeddings_initializer="truncated_normal")
    cell, head = layers.GRUCell(width), layers.Dense(words, kernel_initializer="orthogonal")
    seeds = keras.random.SeedGenerator(0)

    def next_token(carry, _):
        out, (state,) = cell(embedding(carry[0]), [carry[1]])
        token = keras.random.categorical(head(out) / 0.8, 1, "int32", seeds)[:, 0]
        return (token, state), token

    start = np.zeros(1, "int32"), normal(1, width)
    next_token(start, None)
    generate = steppe.function(lambda start: steppe.scan(next_token, start, ops.arange(200))[1])
    for _ in steps():
        np.asarray(generate(start))


def simulation():
    @steppe.function
    def step(position, speed):
        gaps = position[:, None] - position[None]
        weights = (xp.sum(gaps * gaps, -1, keepdims=True) + 0.01) ** -1.5
        speed = speed - 1e-3 * xp.sum(gaps * weights, 1)
        return position + 1e-3 * speed, speed

    state = normal(500, 3), normal(500, 3)
    for _ in steps():
        state = step(*state)


def sample(density, size, draws):
    steppe.mcmc.sample(density, np.zeros(size), chains=2, warmup=draws, draws=draws, seed=0)


def logistic():
    x, y = rng.normal(size=(2000, 20)), rng.integers(2, size=2000)
    sample(lambda w: xp.sum(y * (x @ w) - xp.logaddexp(0.0, x @ w)) - xp.sum(w**2) / 2, 20, 2000)


def schools():
    effects, errors = rng.normal(8, 10, size=8), rng.uniform(9, 18, size=8)

    def density(w):
        means = w[0] + xp.exp(w[1]) * w[2:]
        return -xp.sum(((effects - means) / errors) ** 2) / 2 - xp.sum(w**2) / 2

    sample(density, 10, 20_000)


def garch():
    returns = rng.normal(size=500)

    def density(w):
        base, shock, memory = xp.exp(w[0]), xp.exp(w[1] - 2), 1 / (1 + xp.exp(-w[2]))

        def step(variance, value):
            return base + shock * value**2 + memory * variance, variance

        variances = steppe.scan(step, xp.asarray(1.0, "float64"), returns)[1]
        return -xp.sum(xp.log(variances) + returns**2 / variances) / 2 - xp.sum(w**2) / 2

    sample(density, 3, 2000)


def mixture():
    x = rng.normal(size=2000) + 4 * rng.integers(5, size=2000)

    def density(w):
        scores = -(((x[:, None] - w[:5] - 4 * np.arange(5)) / xp.exp(w[5:])) ** 2) / 2 - w[5:]
        return xp.sum(xp.log(xp.sum(xp.exp(scores), 1) + 1e-300)) - xp.sum(w**2) / 2

    sample(density, 10, 400)


def gaussian_process():
    x = np.sort(rng.uniform(0, 10, 80))
    y = np.sin(x) + 0.3 * rng.normal(size=80)

    def density(w):
        kernel = xp.exp(w[0] - (x[:, None] - x) ** 2 * xp.exp(w[1])) + xp.exp(w[2]) * np.eye(80)
        lower = xp.linalg.cholesky(kernel + 1e-6 * np.eye(80))
        white = xp.linalg.solve_triangular(lower, y, lower=True)
        return -xp.sum(white**2) / 2 - xp.sum(xp.log(xp.diagonal(lower))) - xp.sum(w**2) / 2

    sample(density, 3, 300)


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
