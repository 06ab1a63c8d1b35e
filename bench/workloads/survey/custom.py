"""Models whose layers people write themselves, from keras.ops."""

import random
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.workloads.survey.common import Drawn, between


class Written(layers.Layer):
    """`formula(x, **weights)` gives `width` features a row. A weight is a shape, or indices."""

    def __init__(self, formula: Callable[..., Any], width: int, **weights: Any) -> None:
        super().__init__()
        self.formula, self.width, self.names = formula, width, list(weights)
        self.parts = [self._make(weight) for weight in weights.values()]

    def _make(self, weight: Any) -> keras.Variable:
        if isinstance(weight, tuple):
            return self.add_weight(weight, "glorot_uniform")
        return self.add_weight(weight.shape, lambda *_, **__: weight, "int32", trainable=False)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], self.width

    def call(self, x: Any) -> Any:
        values = map(ops.convert_to_tensor, self.parts)
        return self.formula(x, **dict(zip(self.names, values, strict=True)))


def written(formula: Callable[..., Any], width: int, **weights: Any) -> Callable[[Any], Any]:
    return lambda x: Written(formula, width, **weights)(x)


def graph(rng: random.Random, batch: int, width: int) -> Drawn:
    nodes, width, depth = between(rng, 200, 5000), min(width, 128), rng.randint(2, 4)
    edges, attends = nodes * between(rng, 2, 12), rng.random() < 0.5
    ends = np.random.default_rng(0).integers(nodes, size=(2, edges), dtype="int32")

    def formula(h: Any, ends: Any, kernels: Any, keys: Any) -> Any:
        source, target = ends[0], ends[1]
        for i in range(depth):
            z = h @ kernels[i]
            shares = ops.ones((edges, 1))
            if attends:
                scores = z @ keys[i]
                both = ops.take(scores[:, :1], source, 0) + ops.take(scores[:, 1:], target, 0)
                shares = ops.exp(ops.leaky_relu(both))
            total = ops.segment_sum(ops.take(z, source, 0) * shares, target, nodes)
            h = h + ops.relu(total / (ops.segment_sum(shares, target, nodes) + 1))
        return h

    body = written(formula, width, ends=ends, kernels=(depth, width, width), keys=(depth, width, 2))
    title = f"{depth} x graph {'attention' if attends else 'mean'}({width}), {edges} edges"
    return Drawn(title, nodes, (width,), body, depth * width * width)


def retrieval(rng: random.Random, batch: int, width: int) -> Drawn:
    items, width, k = between(rng, 2000, 50_000), min(width, 128), between(rng, 3, 50)

    def formula(x: Any, tower: Any, table: Any) -> Any:
        scores = ops.normalize(ops.relu(x @ tower)) @ ops.transpose(table)
        best, places = ops.top_k(scores, k)
        return ops.sum(ops.softmax(best)[..., None] * ops.take(table, places, 0), 1)

    body = written(formula, width, tower=(64, width), table=(items, width))
    return Drawn(f"top {k} of {items} x {width}", batch, (64,), body, 2 * items * width)


def point_cloud(rng: random.Random, batch: int, width: int) -> Drawn:
    points, width, k = between(rng, 64, 1024), min(width, 128), between(rng, 4, 20)

    def formula(x: Any, edge: Any, point: Any) -> Any:
        distances = ops.sum(ops.square(x[:, :, None] - x[:, None]), -1)
        nearest = ops.reshape(ops.top_k(-distances, k)[1], (batch, points * k, 1))
        others = ops.reshape(ops.take_along_axis(x, nearest, 1), (batch, points, k, 3))
        centres = ops.tile(x[:, :, None], (1, 1, k, 1))
        local = ops.max(ops.relu(ops.concatenate([centres, others - centres], -1) @ edge), 2)
        return ops.max(ops.relu(local @ point), 1)

    body = written(formula, 2 * width, edge=(6, width), point=(width, 2 * width))
    work = points * (100 * points + 50 * k * width + 2 * width * width)
    return Drawn(f"edge convolution({width}), {k} neighbours", batch, (points, 3), body, work)


def audio(rng: random.Random, batch: int, width: int) -> Drawn:
    samples, window = between(rng, 4000, 32_000), rng.choice([256, 400, 512])
    width = min(width, 128)

    def body(h: Any) -> Any:
        h = layers.MelSpectrogram(window, window // 3, num_mel_bins=40, power_to_db=False)(h)
        h = ops.log(ops.swapaxes(h, 1, 2) + 1e-3)
        for _ in range(2):
            h = layers.Conv1D(width, 3, activation="relu")(h)
        return layers.GlobalMaxPooling1D()(h)

    work = 3 * samples * (200 + 3 * width * (40 + width) / window)
    return Drawn(f"mel spectrogram({window}), Conv1D({width})", batch, (samples,), body, work)


def fourier_operator(rng: random.Random, batch: int, width: int) -> Drawn:
    length, width, depth = rng.choice([64, 100, 256, 1024]), min(width, 64), rng.randint(2, 4)
    modes = between(rng, 8, 32)

    def formula(x: Any, lift: Any, real: Any, imaginary: Any, local: Any) -> Any:
        h = ops.swapaxes(x @ lift, 1, 2)
        rest = [(0, 0), (0, 0), (0, length // 2 + 1 - modes)]
        for i in range(depth):
            a, b = (part[..., :modes] for part in ops.rfft(h))
            aa, ab, ba, bb = (
                ops.einsum("bim,iom->bom", part, kernel[i])
                for part in (a, b)
                for kernel in (real, imaginary)
            )
            mixed = ops.irfft((ops.pad(aa - bb, rest), ops.pad(ab + ba, rest)), length)
            h = ops.gelu(mixed + ops.einsum("bit,io->bot", h, local[i]))
        return ops.mean(h, 2)

    spectral = (depth, width, width, modes)
    shapes = {"real": spectral, "imaginary": spectral, "local": (depth, width, width)}
    work = depth * width * (length * (width + 200) + 4 * width * modes)
    title = f"{depth} x Fourier layer({width}, {modes} modes)"
    return Drawn(
        title, batch, (length, 2), written(formula, width, lift=(2, width), **shapes), work
    )


def experts(rng: random.Random, batch: int, width: int) -> Drawn:
    count, width, batch = between(rng, 4, 16), min(width, 256), max(batch, 32)
    capacity = -(-3 * batch // count)

    def formula(x: Any, router: Any, up: Any, down: Any) -> Any:
        gates, chosen = ops.top_k(ops.softmax(x @ router), 2)
        chosen = ops.reshape(chosen, (-1,))
        marks = ops.one_hot(chosen, count)
        place = ops.cast(ops.sum((ops.cumsum(marks, 0) - 1) * marks, 1), "int32")
        kept = ops.cast(place < capacity, "float32")[:, None]
        slots = chosen * capacity + ops.minimum(place, capacity - 1)
        queued = ops.segment_sum(ops.repeat(x, 2, 0) * kept, slots, count * capacity)
        done = ops.gelu(ops.reshape(queued, (count, capacity, width)) @ up) @ down
        mine = ops.take(ops.reshape(done, (-1, width)), slots, 0) * kept
        return x + ops.sum(ops.reshape(mine, (batch, 2, width)) * gates[..., None], 1)

    shapes = {"up": (count, width, 2 * width), "down": (count, 2 * width, width)}
    body = written(formula, width, router=(width, count), **shapes)
    return Drawn(f"2 of {count} experts({width})", batch, (width,), body, 12 * width * width)


def physics_informed(rng: random.Random, batch: int, width: int) -> Drawn:
    batch, width, depth = between(rng, 256, 8192), min(width, 128), rng.randint(2, 5)

    def formula(x: Any, first: Any, hidden: Any, last: Any) -> Any:
        def u(points: Any) -> Any:
            h = ops.sin(points @ first)
            for i in range(depth):
                h = ops.tanh(h @ hidden[i])
            return h @ last

        def along(f: Callable[[Any], Any], axis: int) -> Callable[[Any], Any]:
            direction = ops.ones((batch, 1)) * ops.eye(2)[axis]
            return lambda points: ops.jvp(f, [points], [direction])[1]

        # The residual of Burgers' equation.
        residual = along(u, 0)(x) + u(x) * along(u, 1)(x) - 0.01 * along(along(u, 1), 1)(x)
        return ops.concatenate([u(x), residual], 1)

    body = written(formula, 2, first=(2, width), hidden=(depth, width, width), last=(width, 1))
    title = f"physics-informed, {depth} x tanh({width})"
    return Drawn(title, batch, (2,), body, 6 * depth * width * width)


def state_space(rng: random.Random, batch: int, width: int) -> Drawn:
    steps, width, states = between(rng, 32, 512), min(width, 128), rng.choice([4, 8, 16])
    is_parallel = rng.random() < 0.5

    def formula(x: Any, rates: Any, gate: Any, ports: Any) -> Any:
        x = ops.swapaxes(x, 0, 1)
        delta = ops.softplus(x @ gate)[..., None]
        into, out = ops.split((x @ ports)[:, :, None], 2, -1)
        decay, drive = ops.exp(-delta * ops.exp(rates)), delta * x[..., None] * into
        if is_parallel:
            h = ops.associative_scan(
                lambda p, q: [p[0] * q[0], q[0] * p[1] + q[1]], [decay, drive]
            )[1]
        else:
            both = ops.stack([decay, drive], 1)
            h = ops.scan(lambda h, u: (u[0] * h + u[1],) * 2, ops.zeros_like(drive[0]), both)[1]
        h = ops.reshape(h, drive.shape)  # TensorFlow has lost it.
        return ops.mean(ops.sum(h * out, -1) * ops.silu(x), 0)

    shapes = {"rates": (width, states), "gate": (width, width), "ports": (width, 2 * states)}
    title = f"selective {'associative ' * is_parallel}scan({width} x {states})"
    work = steps * width * (width + 300 * states)
    return Drawn(title, batch, (steps, width), written(formula, width, **shapes), work)


def one_sequence(rng: random.Random, batch: int, width: int) -> Drawn:
    steps, features, width = between(rng, 50, 500), between(rng, 4, 64), min(width, 256)
    cells = [rng.choice(["LSTM", "GRU"]) for _ in range(2)]

    def body(h: Any) -> Any:
        return getattr(layers, cells[1])(width)(
            getattr(layers, cells[0])(width, return_sequences=True)(h)
        )

    return Drawn(f"{', '.join(cells)}({width})", 1, (steps, features), body, 12 * steps * width**2)


def decoding(rng: random.Random, batch: int, width: int) -> Drawn:
    tokens, depth, words = between(rng, 16, 128), rng.randint(1, 3), between(rng, 200, 4000)
    batch, width = between(rng, 1, 16), min(width, 256)

    def formula(x: Any, table: Any, ports: Any, mix: Any) -> Any:
        def turn(i: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
            h, cache = state
            renewed = []
            for layer in range(depth):
                query, key, value = ops.split(h @ ports[layer], 3, -1)
                new = ops.stack([key, value], 1)[:, :, None]
                renewed.append(past := ops.slice_update(cache[:, layer], [0, 0, i, 0], new))
                scores = ops.einsum("bd,btd->bt", query, past[:, 0]) / width**0.5
                shares = ops.softmax(ops.where(ops.arange(tokens) <= i, scores, -1e9))
                h = h + ops.tanh(ops.einsum("bt,btd->bd", shares, past[:, 1]) @ mix[layer])
            word = ops.take(table, ops.argmax(h @ ops.transpose(table), -1), 0)
            return ops.normalize(h + word), ops.stack(renewed, 1)

        return ops.fori_loop(0, tokens, turn, (x, ops.zeros((batch, depth, 2, tokens, width))))[0]

    shapes = {"ports": (depth, width, 3 * width), "mix": (depth, width, width)}
    body = written(formula, width, table=(words, width), **shapes)
    work = tokens * width * (depth * (4 * width + 100 * tokens) + words)
    return Drawn(f"decoding {tokens} tokens, {depth} x {width}", batch, (width,), body, work)


FAMILIES = [
    graph,
    retrieval,
    point_cloud,
    audio,
    fourier_operator,
    experts,
    physics_informed,
    state_space,
    one_sequence,
    decoding,
]
