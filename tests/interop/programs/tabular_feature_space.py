"""A FeatureSpace with crosses: in the pipeline for training, and in the model for serving."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras.utils import FeatureSpace

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


rows = 3000
frame = pd.DataFrame(
    {
        "sex": rng.integers(2, size=rows),
        "thal": rng.choice(["fixed", "normal", "reversible"], rows),
        "age": rng.uniform(30, 80, rows),
        "chol": rng.normal(240, 40, rows),
    }
)
target = np.int32(frame.age / 20 + (frame.thal == "fixed") + rng.normal(size=rows) > 3)
data = tf.data.Dataset.from_tensor_slices((dict(frame), target)).batch(32)

space = FeatureSpace(
    features={
        "sex": FeatureSpace.integer_categorical(num_oov_indices=0),
        "thal": "string_categorical",
        "age": FeatureSpace.float_discretized(num_bins=8),
        "chol": "float_normalized",
    },
    crosses=[("sex", "age"), ("thal", "sex")],
    crossing_dim=16,
)
space.adapt(data.map(lambda x, _: x))
prepared = data.map(lambda x, y: (space(x), y), num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)

features = space.get_encoded_features()
predictions = keras.layers.Dense(1, "sigmoid")(keras.layers.Dense(32, "tanh")(features))
model = keras.Model(features, predictions)
start_alike(model)
model.compile("adam", "binary_crossentropy")
print("loss =", *model.fit(prepared, epochs=10, verbose=2).history["loss"])

serving = keras.Model(space.get_inputs(), predictions)
serving.compile("adam", "binary_crossentropy")
print("raw loss =", *serving.fit(data, epochs=3, verbose=2).history["loss"])
sample = {"sex": 1, "thal": "fixed", "age": 60.0, "chol": 233.0}
batch = {name: tf.convert_to_tensor([value]) for name, value in sample.items()}
print("probability =", serving.predict(batch, verbose=0)[0, 0])
