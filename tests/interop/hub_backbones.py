"""Trains tiny keras-hub backbones on the chosen backend: python hub_backbones.py RESULTS.npz"""

import sys

import keras
import keras_hub
import numpy as np

SIZES = {
    "vocabulary_size": 30,
    "num_layers": 2,
    "num_heads": 2,
    "hidden_dim": 16,
    "intermediate_dim": 24,
    "max_sequence_length": 10,
    "dropout": 0.0,
}
BACKBONES = {
    "albert": lambda: keras_hub.models.AlbertBackbone(embedding_dim=8, **SIZES),
    "bert": lambda: keras_hub.models.BertBackbone(**SIZES),
}


def outcome(name):
    """The outputs with fixed weights, and the losses of 12 epochs from there."""
    rng = np.random.default_rng(0)
    x = {
        "token_ids": rng.integers(30, size=(8, 7), dtype="int32"),
        "segment_ids": rng.integers(2, size=(8, 7), dtype="int32"),
        "padding_mask": (np.arange(7) < rng.integers(2, 8, size=(8, 1))).astype("int32"),
    }
    backbone = BACKBONES[name]()
    features = backbone(backbone.input)
    model = keras.Model(backbone.input, keras.layers.Dense(2)(features["pooled_output"]))
    for weight in model.weights:
        weight.assign((weight.name == "gamma") + 0.3 * rng.standard_normal(weight.shape))
    outputs = keras.Model(backbone.input, features).predict(x, verbose=0)

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(0.05), loss)
    history = model.fit(x, x["token_ids"][:, 0] % 2, epochs=12, shuffle=False, verbose=0).history
    return {f"{name}_{key}": np.asarray(value) for key, value in (outputs | history).items()}


if __name__ == "__main__":
    np.savez(sys.argv[1], **{k: v for name in BACKBONES for k, v in outcome(name).items()})
