"""Models made of Keras's own layers."""

import random
from collections.abc import Callable
from typing import Any

from keras import layers

from bench.workloads.survey.common import Drawn, between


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
