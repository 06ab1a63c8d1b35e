"""The dtypes in which a model's steps get their data."""

import functools
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend.config import floatx

from keras_steppe.src.conversion import host_dtype, is_float, name_of

# The integer dtypes with values that float32 cannot hold.
_WIDE_INTEGERS = ("int32", "uint32", "int64", "uint64")
_GIVEN_METRICS = ("_user_metrics", "_user_weighted_metrics")


class Precision:
    """Chooses a batch's dtypes. It keeps integers, and float64 that the model needs unrounded."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def of_batch(self, array: np.ndarray[Any, Any]) -> str:
        if (name := name_of(array.dtype)) != "float64":
            return name
        is_kept = self._has_float64 or (self._takes_ids and _may_hold_large_ids(array))
        return "float64" if is_kept else host_dtype(array.dtype)

    def of_rows(self, array: np.ndarray[Any, Any]) -> str:
        """The dtype for an array that `fit` cuts into batches.

        As in Keras, 16-bit floats are widened.
        """
        dtype = self.of_batch(array)
        return str(floatx()) if is_float(array.dtype) and dtype != "float64" else dtype

    @functools.cached_property
    def _takes_ids(self) -> bool:
        layers = self._model._flatten_layers()
        return any(
            layer.dtype in _WIDE_INTEGERS or hasattr(layer, "embeddings_initializer")
            for layer in layers
        )

    @functools.cached_property
    def _has_float64(self) -> bool:
        model = self._model
        metrics = getattr(model, "_compile_metrics", None)
        parts = [
            *model._flatten_layers(),
            *tree.flatten(getattr(model, "loss", None)),
            *tree.flatten([getattr(metrics, name, None) for name in _GIVEN_METRICS]),
        ]
        return any(getattr(part, "dtype", None) == "float64" for part in parts)


def _may_hold_large_ids(array: np.ndarray[Any, Any]) -> bool:
    """float32 holds every integer up to 2**24."""
    return bool(max(array.max(initial=0), -array.min(initial=0)) > 2**24)
