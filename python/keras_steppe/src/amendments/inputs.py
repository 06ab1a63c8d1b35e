"""Keeps a model from rounding inputs that its layers would take exactly.

The float dtype of an `Input` is mostly a default which nobody chose. It would round the ids of an
`Embedding` above 2**24, or above 256 under `mixed_bfloat16`, and the data of a float64 layer.
"""

import functools
from collections.abc import Callable
from typing import Any

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, is_float
from steppe import Tensor

Method = Callable[..., Any]


def without_needless_rounding(convert: Method) -> Method:
    @functools.wraps(convert)
    def convert_inputs(self: Any, flat_inputs: list[Any]) -> list[Any]:
        converted = convert(self, flat_inputs)
        for i, (x, declared) in enumerate(zip(flat_inputs, self._inputs, strict=False)):
            if not isinstance(converted[i], Tensor) or converted[i] is x:
                continue
            readers = _readers(self, declared) if is_float(converted[i].dtype) else []
            if readers and all(map(_takes_ids, readers)):
                converted[i] = xp.asarray(x)
            elif readers and all(map(_takes_float64, readers)):
                converted[i] = convert_to_tensor(x, "float64")
        return list(converted)

    return convert_inputs


def with_dtype_of_readers(input_dtype: Any) -> Any:
    """Widens `Sequential.input_dtype`, to which the model casts its argument first of all."""

    def widened(self: Any) -> Any:
        declared, first = input_dtype.fget(self), next(iter(self.layers), None)
        if _takes_ids(first):
            return "float32" if "float16" in declared else declared
        return "float64" if _takes_float64(first) else declared

    return property(widened)


def with_dtype_of_sublayers(input_dtype: Any) -> Any:
    """Widens `Layer.input_dtype` to float64 if all of the layer's sublayers take that."""

    def widened(self: Any) -> Any:
        inner = self._layers
        return "float64" if inner and all(map(_takes_float64, inner)) else input_dtype.fget(self)

    return property(widened)


def with_unsigned_ids_whole(original: Method) -> Method:
    """`Embedding` casts unsigned ids to int32, in which a large one would wrap around."""

    @functools.wraps(original)
    def call(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, Tensor) and inputs.dtype in ("uint32", "uint64"):
            inputs = convert_to_tensor(inputs, "int64")
        return original(self, inputs, *args, **kwargs)

    return call


def _readers(model: Any, tensor: Any) -> list[Any]:
    """The operations of this model that take the tensor. None stands for its outputs."""
    nodes = [node for level in model._nodes_by_depth.values() for node in level]
    readers = [n.operation for n in nodes if any(x is tensor for x in n.input_tensors)]
    return readers + [None for output in model._outputs if output is tensor]


def _takes_float64(operation: Any) -> bool:
    return getattr(operation, "input_dtype", None) == "float64"


def _takes_ids(operation: Any) -> bool:
    classes = type(operation).__mro__
    return any(c.__name__ == "Embedding" and c.__module__.startswith("keras.") for c in classes)
