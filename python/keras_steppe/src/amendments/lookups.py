"""Lets the layers that compute with TensorFlow take steppe's tensors and TensorFlow's callables."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_steppe.src import host_layers
from steppe import Tensor, _tensorflow
from steppe._strings import StringTensor

Method = Callable[..., Any]


def with_plain_vocabulary(method: Method) -> Method:
    """Keras knows only TensorFlow's tensors, arrays and lists."""

    def plain(value: Any) -> Any:
        is_ours = isinstance(value, Tensor | StringTensor)
        return _tensorflow.load("A vocabulary").constant(np.asarray(value)) if is_ours else value

    @functools.wraps(method)
    def converting(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method(self, *map(plain, args), **{k: plain(x) for k, x in kwargs.items()})

    return converting


def standardizing_as_written(on_arrays: Method) -> Method:
    """On other backends than TensorFlow, Keras gives `standardize` NumPy's arrays, always.

    A function that is written for TensorFlow gets its tensors, so that it can be part of a graph.
    """

    def standardize(self: Any, inputs: Any) -> Any:
        tf = _tensorflow.loaded()
        strings = inputs if _tensorflow.owns(inputs) else tf.constant(np.asarray(inputs, object))
        if _names_tensorflow(self._standardize):
            return tf.convert_to_tensor(self._standardize(strings), tf.string)
        if tf.executing_eagerly():
            return on_arrays(self, strings)
        result = tf.py_function(lambda x: on_arrays(self, x), [strings], tf.string)
        return tf.ensure_shape(result, strings.shape)

    return standardize


def _names_tensorflow(fn: Any) -> bool:
    """Whether it is TensorFlow's, or its module has imported that."""
    fn = inspect.unwrap(getattr(fn, "func", fn))
    fn = fn if hasattr(fn, "__globals__") else type(fn).__call__
    modules = [
        x for x in getattr(fn, "__globals__", {}).values() if isinstance(x, types.ModuleType)
    ]
    names = [str(fn.__module__), *(module.__name__ for module in modules)]
    return any(name.startswith(("tensorflow", "steppe.tf")) for name in names)


def as_one_host_layer(call: Method) -> Method:
    """A FeatureSpace has a `__call__` of its own."""

    @functools.wraps(call)
    def calling(self: Any, data: Any) -> Any:
        return host_layers.called(self, functools.partial(call, self), data)

    return calling


def keeping_origins(fit: Method) -> Method:
    """For the methods in which a Functional model fits its inputs to what it has declared."""

    @functools.wraps(fit)
    def fitting(self: Any, flat_inputs: list[Any]) -> Any:
        fitted = fit(self, flat_inputs)
        host_layers.note_fitted(flat_inputs, fitted)
        return fitted

    return fitting
