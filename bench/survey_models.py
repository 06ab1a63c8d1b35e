"""Seeded random Keras models, for survey.py."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers

# A larger model is drawn again, so that the slowest peer takes seconds and not minutes.
MOST_STEP_FLOPS = 2e10


@dataclass
class Drawn:
    title: str
    batch: int
    shape: tuple[int, ...]
    body: Callable[[Any], Any]
    # Of one row's forward pass, roughly.
    multiply_adds: float


def between(rng: random.Random, low: int, high: int) -> int:
    """Even on a logarithmic scale, and so seldom a round number."""
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def in_turn(stack: Callable[[], list[layers.Layer]]) -> Callable[[Any], Any]:
    def body(h: Any) -> Any:
        for layer in stack():
            h = layer(h)
        return h

    return body


def dense(rng: random.Random, batch: int, width: int) -> Drawn:
    features, depth = between(rng, 16, 1024), rng.randint(1, 4)
    activation = rng.choice(["relu", "gelu", "tanh"])
    extra = rng.choice(["", "BatchNormalization", "LayerNormalization", "Dropout"])

    def block() -> list[layers.Layer]:
        more = [getattr(layers, extra)(*[0.2] * (extra == "Dropout"))] if extra else []
        return [layers.Dense(width, activation), *more]

    body = in_turn(lambda: [layer for _ in range(depth) for layer in block()])
    title = f"{depth} x Dense({width}, {activation}) {extra}".strip()
    return Drawn(title, batch, (features,), body, width * (features + (depth - 1) * width))


def recurrent(rng: random.Random, batch: int, width: int) -> Drawn:
    steps, features, depth = between(rng, 8, 100), between(rng, 4, 128), rng.randint(1, 2)
    cell, gates = rng.choice([("LSTM", 4), ("GRU", 3), ("SimpleRNN", 1)])
    both_ways = rng.random() < 0.25

    def layer(is_last: bool) -> layers.Layer:
        made = getattr(layers, cell)(width, return_sequences=not is_last)
        return layers.Bidirectional(made) if both_ways else made

    body = in_turn(lambda: [layer(i == depth - 1) for i in range(depth)])
    work = steps * gates * width * (features + (2 * depth - 1) * width) * (1 + both_ways)
    title = f"{depth} x {'bidirectional ' * both_ways}{cell}({width})"
    return Drawn(title, batch, (steps, features), body, work)


def convolutional(rng: random.Random, batch: int, width: int) -> Drawn:
    side, channels, size = between(rng, 12, 64), rng.choice([1, 3, 8]), rng.choice([3, 3, 5])
    depth, normalises = rng.randint(2, 3), rng.random() < 0.5

    def block() -> list[layers.Layer]:
        return [
            layers.Conv2D(width, size, padding="same"),
            *[layers.BatchNormalization()] * normalises,
            layers.ReLU(),
            layers.MaxPooling2D(),
        ]

    body = in_turn(lambda: [*(x for _ in range(depth) for x in block()), layers.Flatten()])
    work = (side * size) ** 2 * width * (channels + width / 3)
    title = f"{depth} x Conv2D({width}, {size})" + " BatchNormalization" * normalises
    return Drawn(title, batch, (side, side, channels), body, work)


def attention(rng: random.Random, batch: int, width: int) -> Drawn:
    length, heads, depth = between(rng, 8, 256), rng.choice([1, 2, 4, 8]), rng.randint(1, 2)
    is_causal = rng.random() < 0.5

    def body(h: Any) -> Any:
        for _ in range(depth):
            attend = layers.MultiHeadAttention(heads, max(width // heads, 4))
            h = layers.LayerNormalization()(h + attend(h, h, use_causal_mask=is_causal))
            wide = layers.Dense(2 * width, "gelu")(h)
            h = layers.LayerNormalization()(h + layers.Dense(width)(wide))
        return layers.GlobalAveragePooling1D()(h)

    title = f"{depth} x {'causal ' * is_causal}attention({width}, {heads} heads)"
    return Drawn(
        title, batch, (length, width), body, depth * length * width * (8 * width + 2 * length)
    )


FAMILIES = [recurrent, dense, convolutional, attention]


def draw(seed: int) -> Drawn:
    rng = random.Random(seed)
    while True:
        drawn = FAMILIES[seed % len(FAMILIES)](rng, between(rng, 1, 1024), between(rng, 16, 1024))
        if 6 * drawn.batch * drawn.multiply_adds <= MOST_STEP_FLOPS:
            return drawn


def steps(drawn: Drawn) -> dict[str, Callable[[], object]]:
    """A step of training and one of prediction. Each has finished when it returns."""
    keras.utils.set_random_seed(0)
    inputs = keras.Input(drawn.shape)
    model = keras.Model(inputs, layers.Dense(10)(drawn.body(inputs)))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-5), loss)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((drawn.batch, *drawn.shape), "float32")
    y = rng.integers(10, size=drawn.batch, dtype="int32")
    return {
        "train": lambda: model.train_on_batch(x, y),
        "predict": lambda: model.predict_on_batch(x),
    }
