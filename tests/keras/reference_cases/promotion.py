"""The dtypes and values that the operators of tensors give inside a layer."""

import keras
import numpy as np
from keras import ops

from .common import to_numpy, traced


class Operators(keras.Layer):
    def call(self, x):
        counts, flags, half = ops.cast(x, "int32"), x > 1, ops.cast(x, "float16")
        return {
            "numpy_scalar": [x * np.sqrt(2), np.sqrt(2) * x, x ** np.float64(2), half / np.sqrt(4)],
            "numpy_array": [x + np.arange(3), x @ np.ones((3, 2)), counts - np.int32([0, 1, 2])],
            "integer_tensor": [x * counts, counts / x, half * counts, counts / counts],
            "python_number": [counts * 0.5, 1 / counts, 1.0 - flags, flags * 2, half * 2],
            "comparison": [x / 4 == np.float64(0.25), x * 0.1 == np.float64(0.1), counts < 1.5],
        }


def operators():
    return to_numpy(traced(Operators())(np.array([[1, 2, 3]], "float32")))


CASES = {"operators": operators}
