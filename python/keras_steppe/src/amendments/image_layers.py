"""Lets the image preprocessing layers that would read a tensor's value be traced."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import steppe.numpy as xp
from keras_steppe.src import ops
from keras_steppe.src.conversion import convert_to_tensor
from steppe import Tensor

Method = Callable[..., Any]


def _unless_in_tf_data(replacement: Method, original: Method) -> Method:
    """Keeps the original inside a `tf.data` pipeline, where the layer computes with TensorFlow."""

    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (replacement if self.backend.name == "steppe" else original)(self, *args, **kwargs)

    return method


def with_static_histogram(original: Method) -> Method:
    """Keras 3.15 reads the values to size the histogram, and 3.16 scans them for each bin."""

    def histogram(self: Any, values: Any, value_range: Any, nbins: int) -> Tensor:
        low, high = value_range
        scaled = (convert_to_tensor(values, "float32") - low) * (nbins - 1) / (high - low)
        bins = xp.clip(xp.astype(scaled, "int32"), 0, nbins - 1)
        return xp.astype(xp.bincount(xp.ravel(bins), length=nbins), "int32")

    return _unless_in_tf_data(histogram, original)


def with_traceable_branch(original: Method) -> Method:
    """Takes Keras 3.15's branch for JAX, which avoids `nonzero` and its data-dependent shape."""
    backend = SimpleNamespace(name="jax", numpy=ops.numpy, cast=ops.cast)

    def equalize(self: Any, *args: Any) -> Any:
        return original(SimpleNamespace(backend=backend, bins=self.bins), *args)

    return _unless_in_tf_data(equalize, original)


def with_traceable_crop(original: Method) -> Method:
    """Keras crops with a subscript, whose shape would depend on the value of its random start."""

    def crop(self: Any, images: Any, transformation: Any, *args: Any, **kwargs: Any) -> Any:
        if transformation is not None and isinstance(transformation[0], Tensor):
            images = convert_to_tensor(images)
            starts, shape = [0] * images.ndim, list(images.shape)
            starts[self.height_axis], starts[self.width_axis] = transformation
            shape[self.height_axis], shape[self.width_axis] = self.height, self.width
            images, transformation = xp.slice(images, starts, shape), (0, 0)
        return original(self, images, transformation, *args, **kwargs)

    return _unless_in_tf_data(crop, original)


def always_tracing(original: Method) -> Method:
    """Keras 3.16's `AugMix` reads its random choice of op, unless it believes that it is traced."""
    return _unless_in_tf_data(lambda self, choice: True, original)
