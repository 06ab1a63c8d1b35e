"""Networks of `keras.applications`, with random weights."""

from functools import partial
from unittest import mock

import keras
import numpy as np

from .common import normal, uniform


def predict(name, **options):
    # JAX would compile a program for each shape that it initialises.
    with mock.patch.object(
        keras.initializers.VarianceScaling, "__call__", lambda _, shape, dtype: np.zeros(shape)
    ):
        model = getattr(keras.applications, name)(
            input_shape=(32, 32, 3), weights=None, include_top=False, **options
        )
    for i, weight in enumerate(model.weights):
        if weight.ndim == 4:
            *window, inputs, outputs = weight.shape
            terms = np.prod(window) * (1 if outputs == 1 else inputs)
            weight.assign(normal(*weight.shape, seed=i) * np.sqrt(2 / terms))
    return model.predict(255 * uniform(2, 32, 32, 3), verbose=0)


CASES = {
    "MobileNetV2": partial(predict, "MobileNetV2", alpha=0.35),
    "MobileNetV3Small": partial(predict, "MobileNetV3Small"),
}
