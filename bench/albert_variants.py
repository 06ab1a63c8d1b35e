"""The `albert` workload with the further options that its twins need."""

import keras
import numpy as np
from keras import layers, ops


def albert(rate=0.0, vocabulary=30_000, mask="padding", batch=2, length=512, depth=12):
    """With its defaults, this is the workload.

    `rate=None` leaves out the dropout layers. `mask` is "padding" (all true), "triangle", "causal"
    (the flag) or None.
    """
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
