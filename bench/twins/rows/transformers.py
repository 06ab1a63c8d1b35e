"""Rows 9 to 13: the `albert` workload, with the further options that its twins need."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.common import BACKEND, Data, fitting


def albert(
    rate: float | None = 0.0, vocabulary: int = 30_000, mask: str | None = "padding"
) -> tuple[keras.Model, Data]:
    """With its defaults, this is the workload.

    `rate=None` leaves out the dropout layers. `mask` is "padding" (all true), "triangle", "causal"
    (the flag) or None.
    """
    batch, length, depth = 2, 512, 12
    rng = np.random.default_rng(0)
    tokens, positions = (keras.Input((length,), dtype="int32") for _ in range(2))
    ids = rng.integers(vocabulary, size=(batch, length), dtype="int32")
    inputs, x = [tokens, positions], [ids, np.tile(np.arange(length, dtype="int32"), (batch, 1))]
    masking = {"use_causal_mask": mask == "causal"}
    if mask == "padding":
        inputs.append(keras.Input((length,), dtype="int32"))
        x.append(np.ones_like(ids))
        masking["attention_mask"] = ops.expand_dims(ops.cast(inputs[-1], "bool"), 1)
    elif mask == "triangle":
        inputs.append(keras.Input((length, length), dtype="bool"))
        x.append(np.tile(np.tri(length, dtype="bool"), (batch, 1, 1)))
        masking["attention_mask"] = inputs[-1]
    elif mask not in ("causal", None):
        raise ValueError(f"unknown mask {mask!r}")

    drop = (lambda h: h) if rate is None else layers.Dropout(rate)
    h = layers.Embedding(vocabulary, 128)(tokens) + layers.Embedding(length, 128)(positions)
    h = layers.Dense(768)(drop(layers.LayerNormalization()(h)))
    attend = layers.MultiHeadAttention(12, 64, dropout=rate or 0.0)
    widen, narrow = layers.Dense(3072, "gelu"), layers.Dense(768)
    norm1, norm2 = layers.LayerNormalization(), layers.LayerNormalization()
    for _ in range(depth):
        h = norm1(h + drop(attend(h, h, **masking)))
        h = norm2(h + drop(narrow(widen(h))))
    words = layers.Dense(vocabulary)(layers.LayerNormalization()(layers.Dense(128, "gelu")(h)))
    order = layers.Dense(2)(layers.Dense(768, "tanh")(h[:, 0]))
    model = keras.Model(inputs, [words, order])
    loss = [keras.losses.SparseCategoricalCrossentropy(from_logits=True) for _ in range(2)]
    model.compile(keras.optimizers.Adam(1e-4), loss)
    return model, {"x": x, "y": [ids, ids[:, 0] % 2], "batch_size": batch}


def transformer(policy: str = "float32", **options: Any) -> Program:
    keras.config.set_dtype_policy(policy)
    model, data = albert(**options)
    program = fitting(model, data)
    if BACKEND == "steppe":  # A step takes seconds, and this only traces it.
        program.warm_up = lambda: model.make_train_function().peak_bytes((data["x"], data["y"]))
    return program


def transformers(row: int, variants: dict[str, dict[str, Any]], equal: bool) -> Comparison:
    twins = [Twin(name, partial(transformer, **options)) for name, options in variants.items()]
    return Comparison(row, "albert", twins, equal)


# Empty options give the workload itself.
COMPARISONS = [
    transformers(9, {"no dropout layers": {"rate": None}, "rate 0": {}}, equal=True),
    transformers(10, {"rate 0": {}, "rate 0.1": {"rate": 0.1}}, equal=False),
    transformers(11, {"no mask": {"mask": None}, "all-true mask": {}}, equal=True),
    transformers(
        11,
        {"causal flag": {"mask": "causal"}, "explicit triangle": {"mask": "triangle"}},
        equal=True,
    ),
    transformers(
        12,
        {"float32": {}} | {p: {"policy": p} for p in ("mixed_float16", "mixed_bfloat16")},
        equal=False,
    ),
    transformers(
        13,
        {"30,000 words": {}} | {f"{n:,} words": {"vocabulary": n} for n in (29_999, 30_001)},
        equal=False,
    ),
]
