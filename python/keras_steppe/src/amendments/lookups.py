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
from steppe._traces.values import in_cell

Method = Callable[..., Any]


def with_plain_vocabulary(method: Method) -> Method:
    """Converts a vocabulary in steppe's tensors, since Keras knows only TensorFlow's and arrays."""

    def plain(value: Any) -> Any:
        is_ours = isinstance(value, Tensor | StringTensor)
        return _tensorflow.load("A vocabulary").constant(np.asarray(value)) if is_ours else value

    @functools.wraps(method)
    def converting(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method(self, *map(plain, args), **{k: plain(x) for k, x in kwargs.items()})

    # Keras reads constructors with `getfullargspec`, which does not look through wrappers.
    vars(converting)["__signature__"] = inspect.signature(method)
    return converting


def standardizing_as_written(on_arrays: Method) -> Method:
    """Gives TensorFlow's tensors to a `standardize` function that is written for TensorFlow.

    On its other backends, Keras always passes NumPy arrays. With tensors, the function can be part
    of a TensorFlow graph.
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


def _names_tensorflow(fn: Any, depth: int = 3) -> bool:
    """Whether `fn` is TensorFlow's, or refers to TensorFlow within `depth` levels of helpers."""
    home = fn.__name__ if isinstance(fn, types.ModuleType) else getattr(fn, "__module__", "")
    if f"{home}.".startswith(("tensorflow.", "steppe.tf.")):
        return True
    if not callable(fn) or isinstance(fn, type) or not depth:
        return False
    fn = inspect.unwrap(fn.func if isinstance(fn, functools.partial) else fn)
    fn = fn if hasattr(fn, "__code__") else type(fn).__call__
    names = getattr(getattr(fn, "__code__", None), "co_names", ())
    named = [fn.__globals__[name] for name in names if name in fn.__globals__]
    named += [in_cell(cell) for cell in getattr(fn, "__closure__", None) or ()]
    return any(_names_tensorflow(each, depth - 1) for each in named)


def as_one_host_layer(call: Method) -> Method:
    """Makes `FeatureSpace` a host layer. Its own `__call__` bypasses that of `BackendLayer`."""

    @functools.wraps(call)
    def calling(self: Any, data: Any) -> Any:
        return host_layers.called(self, functools.partial(call, self), data)

    return calling


def keeping_origins(fit: Method) -> Method:
    """Keeps the `host_layers` origins of the inputs that a Functional model casts or reshapes."""

    @functools.wraps(fit)
    def fitting(self: Any, flat_inputs: list[Any]) -> Any:
        fitted = fit(self, flat_inputs)
        host_layers.note_fitted(flat_inputs, fitted)
        return fitted

    return fitting
