"""Writes and reads saved models on whichever backend Keras has.

`python saved_models.py OWN OTHER` writes files to the folder OWN, reads those in OTHER, and leaves
what it finds in OWN.
"""

import pickle
import sys
from pathlib import Path

import h5py
import keras
import numpy as np
from keras import layers
from keras.src.legacy.saving.legacy_h5_format import load_optimizer_weights_from_hdf5_group

FILES = ("model.keras", "model.weights.h5", "model.h5")

_rng = np.random.default_rng(0)
X = [_rng.integers(6, size=(8, 5), dtype="int32"), _rng.standard_normal((8, 6, 6, 1), "float32")]
Y = _rng.standard_normal((8, 2), "float32")


def new_model():
    tokens, image = keras.Input((5,), dtype="int32"), keras.Input((6, 6, 1))
    # Frozen, as TensorFlow alone squares the gradients of a repeated token before it adds them.
    words = layers.LayerNormalization()(layers.Embedding(6, 4, trainable=False)(tokens))
    text = layers.LSTM(3)(layers.MultiHeadAttention(2, 2, use_bias=False)(words, words))
    features = layers.BatchNormalization()(layers.Conv2D(2, 3, use_bias=False)(image))
    joined = layers.Concatenate()([text, layers.Flatten()(features)])
    model = keras.Model([tokens, image], layers.Dense(2)(joined))
    model.compile(new_optimizer(), keras.losses.MeanSquaredError())
    return model


def new_optimizer():
    # The large epsilon keeps Adam from magnifying the rounding in gradients near zero.
    return keras.optimizers.Adam(0.01, epsilon=1e-3)


def state_of(model):
    """The last entry shows that training goes on from that state."""
    state = {
        "weights": model.get_weights(),
        "optimizer": [variable.numpy() for variable in model.optimizer.variables],
        "predictions": model.predict_on_batch(X),
    }
    model.train_on_batch(X, Y)
    return state | {"predictions after a step": model.predict_on_batch(X)}


def write(folder):
    model = new_model()
    for _ in range(3):
        model.train_on_batch(X, Y)
    model.save(folder / "model.keras")
    model.save(folder / "model.h5")
    model.save_weights(folder / "model.weights.h5")
    return state_of(model)


def read(path):
    if path.name == "model.weights.h5":
        model = new_model()
        model.optimizer.build(model.trainable_variables)
        model.load_weights(path)
        return state_of(model)
    model = keras.saving.load_model(path)
    if path.name == "model.h5" and keras.backend.backend() != "steppe":
        # There Keras drops the optimizer's state from any backend's file, so it is read by hand.
        model.compile(new_optimizer(), model.loss)
        model.optimizer.build(model.trainable_variables)
        with h5py.File(path) as file:
            model.optimizer.set_weights(
                [x[()] for x in load_optimizer_weights_from_hdf5_group(file)]
            )
    return state_of(model)


if __name__ == "__main__":
    own, other = map(Path, sys.argv[1:])
    found = {"written": write(own)} | {name: read(other / name) for name in FILES}
    (own / "found").write_bytes(pickle.dumps(found))
