"""Changes the few built-in layers that would refuse this backend, or be untraced or slow on it."""

import functools
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.version import __version__ as keras_version

import steppe.numpy as xp
from keras_steppe.src import ops
from keras_steppe.src.conversion import convert_to_tensor
from steppe import Tensor, TraceError

Method = Callable[..., Any]


def amend(layer_class: type) -> None:
    """Is called for every class of layer, as it is defined."""
    if layer_class.__module__.startswith("keras.src."):
        for name, change in _AMENDMENTS.get(layer_class.__name__, {}).items():
            if method := vars(layer_class).get(name):
                setattr(layer_class, name, change(method))


def _accepting_synchronized(init: Method) -> Method:
    """Keras allows that option on TensorFlow alone, but the backend's `moments` takes it."""
    signature = inspect.signature(init)

    @functools.wraps(init)
    def accepting(self: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind(self, *args, **kwargs)
        synchronized = given.arguments.pop("synchronized", False)
        init(*given.args, **given.kwargs)
        self.synchronized = synchronized

    vars(accepting)["__signature__"] = signature
    return accepting


def _unless_in_tf_data(replacement: Method, original: Method) -> Method:
    """Inside a `tf.data` pipeline, a preprocessing layer computes with TensorFlow."""

    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (replacement if self.backend.name == "steppe" else original)(self, *args, **kwargs)

    return method


def _with_static_histogram(original: Method) -> Method:
    """Keras 3.15 reads the values to find the length, and 3.16 passes over them for each bin."""

    def histogram(self: Any, values: Any, value_range: Any, nbins: int) -> Tensor:
        low, high = value_range
        scaled = (convert_to_tensor(values, "float32") - low) * (nbins - 1) / (high - low)
        bins = xp.clip(xp.astype(scaled, "int32"), 0, nbins - 1)
        return xp.astype(xp.bincount(xp.ravel(bins), length=nbins), "int32")

    return _unless_in_tf_data(histogram, original)


def _with_traceable_branch(original: Method) -> Method:
    """Keras 3.15 avoids `nonzero`, which reads its operand, only for backends that it names."""
    if not keras_version.startswith("3.15."):
        return original
    backend = SimpleNamespace(name="jax", numpy=ops.numpy, cast=ops.cast)

    def equalize(self: Any, *args: Any) -> Any:
        return original(SimpleNamespace(backend=backend, bins=self.bins), *args)

    return _unless_in_tf_data(equalize, original)


def _with_traceable_crop(original: Method) -> Method:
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


def _always_true(original: Method) -> Method:
    """Keras 3.16 reads its random choice of op, unless TensorFlow or JAX is tracing."""
    return _unless_in_tf_data(lambda self, choice: True, original)


def _for_all_steps_at_once(original: Method) -> Method:
    """Keras calls the wrapped layer once for each step, which makes many small products."""

    @functools.wraps(original)
    def call(self: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        x = convert_to_tensor(inputs)
        if x.shape[1] == 0 or (mask is not None and tuple(mask.shape[:2]) != x.shape[:2]):
            return original(self, inputs, training, mask)
        losses = [(layer, list(layer._losses)) for layer in self.layer._flatten_layers()]
        options = {"training": training} if self.layer._call_has_training_arg else {}
        sequences = {"inputs": x}
        if mask is not None and self.layer._call_has_mask_arg:
            sequences["mask"] = convert_to_tensor(mask)

        def one_step(step: dict[str, Tensor]) -> Any:
            output = self.layer.call(step.pop("inputs"), **step, **options)
            if any(len(layer._losses) != len(before) for layer, before in losses):
                raise TraceError("A loss cannot leave the step that adds it.")
            return output

        if not in_stateless_scope():  # That scope collects the losses itself.
            try:
                by_time = {name: xp.swapaxes(value, 0, 1) for name, value in sequences.items()}
                return xp.swapaxes(ops.control.vectorized_map(one_step, by_time), 0, 1)
            except TraceError:
                for layer, before in losses:
                    layer._losses[:] = before
        return original(self, inputs, training, mask)

    return call


_AMENDMENTS: dict[str, dict[str, Callable[[Method], Method]]] = {
    "AugMix": {"_is_tracing": _always_true},
    "BatchNormalization": {"__init__": _accepting_synchronized},
    "Equalization": {
        "_custom_histogram_fixed_width": _with_static_histogram,
        "_apply_equalization": _with_traceable_branch,
    },
    "RandomCrop": {"transform_images": _with_traceable_crop, "_random_crop": _with_traceable_crop},
    "TimeDistributed": {"call": _for_all_steps_at_once},
}
