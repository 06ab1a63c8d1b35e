"""Writes a model's files on one backend and resumes from them on another.

python -m reference_cases.saved_files FOLDER reads the files there, and prints what it finds.
"""

import json
import sys
from pathlib import Path

import keras
from keras import layers

from .common import integers, normal

NAME = "saved_files"
X, Y = integers(6, 8, 5), normal(8, 2)


def new_model():
    stack = [layers.Embedding(6, 3, mask_zero=True), layers.LSTM(4), layers.Dense(2)]
    model = keras.Sequential([keras.Input((5,), dtype="int32"), *stack])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    return model


def outcome(model):
    """The second entry depends on the optimizer's state too."""
    before = model.predict_on_batch(X)
    model.train_on_batch(X, Y)
    return [before.tolist(), model.predict_on_batch(X).tolist()]


def write(folder):
    model = new_model()
    model.fit(X, Y, epochs=3, verbose=0)
    model.save(folder / "model.keras")
    model.save_weights(folder / "model.weights.h5")
    return outcome(model)


def read(folder):
    return outcome(keras.saving.load_model(folder / "model.keras"))


if __name__ == "__main__":
    print(json.dumps(read(Path(sys.argv[1]))))
