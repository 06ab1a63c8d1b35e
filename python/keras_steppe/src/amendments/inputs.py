"""Keeps an `Input` of a narrow float dtype from rounding what its readers would take exactly.

That dtype is mostly a default which nobody chose. It would round the ids of an `Embedding` above
2**24, or above 256 under `mixed_bfloat16`, and the data of a float64 layer.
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
    """A Sequential model casts its argument to this, before its Functional one sees it."""

    def widened(self: Any) -> Any:
        declared, first = input_dtype.fget(self), next(iter(self.layers), None)
        if _takes_ids(first):
            return "float32" if "float16" in declared else declared
        return "float64" if _takes_float64(first) else declared

    return property(widened)


def with_dtype_of_sublayers(input_dtype: Any) -> Any:
    """A layer or model of the default dtype would round what it hands to float64 sublayers."""

    def widened(self: Any) -> Any:
        inner = self._layers
        return "float64" if inner and all(map(_takes_float64, inner)) else input_dtype.fget(self)

    return property(widened)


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
