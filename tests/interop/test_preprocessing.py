"""Preprocessing layers that compute with TensorFlow: in a `tf.data` pipeline, or always."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

IMAGES = np.random.default_rng(0).uniform(0, 255, (8, 12, 10, 3)).astype("float32")


def test_layers_give_in_a_pipeline_what_they_give_on_steppe():
    normalization = layers.Normalization()
    normalization.adapt(IMAGES)
    stack = layers.Pipeline([layers.Equalization(), layers.Resizing(7, 6), normalization])
    in_pipeline = next(iter(tf.data.Dataset.from_tensors(IMAGES).map(stack)))
    np.testing.assert_allclose(in_pipeline, stack(IMAGES), atol=1e-4)


def test_fit_on_a_pipeline_that_augments():
    augment = layers.Pipeline([layers.RandomCrop(8, 8), layers.RandomRotation(0.1)])
    data = tf.data.Dataset.from_tensor_slices((IMAGES / 255, np.ones(8))).batch(4)
    model = keras.Sequential([layers.Flatten(), layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.005), "mse")
    augmented = data.map(lambda x, y: (augment(x), y))
    history = model.fit(augmented, epochs=3, shuffle=False, verbose=0).history
    assert history["loss"][-1] < 0.1 * history["loss"][0]


@pytest.mark.filterwarnings("error::steppe.UntracedWarning")
def test_a_lookup_layer_inside_a_model_runs_before_its_step():
    lookup = layers.IntegerLookup(vocabulary=[30, 10, 20])
    table = layers.Embedding(4, 1, weights=np.arange(4.0)[:, None])
    model = keras.Sequential([keras.Input((2,), dtype="int32"), lookup, table])
    found = model.predict(np.array([[10, 30], [7, 20]]), verbose=0)
    assert found[..., 0].tolist() == [[2, 1], [0, 3]]
