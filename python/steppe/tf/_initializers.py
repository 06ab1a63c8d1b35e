"""TensorFlow's own initializers. Unlike Keras's, one without a seed draws afresh on each call."""

# Keras has no type annotations.
# mypy: allow-subclassing-any

from typing import Any

import keras

from steppe.tf import _creation, random

__all__ = (
    "constant_initializer ones_initializer random_normal_initializer random_uniform_initializer "
    "zeros_initializer"
).split()


class _Initializer(keras.initializers.Initializer):
    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))


class random_normal_initializer(_Initializer):
    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def __call__(self, shape: Any, dtype: Any = None) -> Any:
        if self.seed is None:
            return random.normal(shape, self.mean, self.stddev, dtype or "float32")
        seed = self.seed, 0
        return random.stateless_normal(shape, seed, self.mean, self.stddev, dtype or "float32")


class random_uniform_initializer(_Initializer):
    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def __call__(self, shape: Any, dtype: Any = None) -> Any:
        if self.seed is None:
            return random.uniform(shape, self.minval, self.maxval, dtype or "float32")
        seed = self.seed, 0
        return random.stateless_uniform(shape, seed, self.minval, self.maxval, dtype or "float32")


class constant_initializer(_Initializer):
    """`value` is a scalar, or all the elements of the tensor in any shape."""

    def __init__(self, value: Any = 0) -> None:
        self.value = value

    def __call__(self, shape: Any, dtype: Any = None) -> Any:
        return _creation.constant(self.value, dtype, shape)


ones_initializer, zeros_initializer = keras.initializers.Ones, keras.initializers.Zeros
