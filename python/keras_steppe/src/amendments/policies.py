"""Converts a float64 layer's input straight to float64. Keras would round it to float32 first."""

import functools
from typing import Any

from keras.src.backend.common import KerasVariable
from keras.src.backend.common.keras_tensor import KerasTensor

import steppe.numpy as xp
from steppe import Tensor, Variable, _engine

_NOT_HOST_DATA = (Tensor, Variable, KerasTensor, KerasVariable)


def amend(module: Any) -> None:
    convert = module.DTypePolicy.convert_input

    @functools.wraps(convert)
    def convert_input(self: Any, x: Any, autocast: bool, dtype: Any) -> Any:
        if dtype == "float64" and hasattr(x, "__array__") and not isinstance(x, _NOT_HOST_DATA):
            x = array if (array := _engine.as_numpy(x)).dtype != dtype else xp.asarray(array)
        return convert(self, x, autocast, dtype)

    module.DTypePolicy.convert_input = convert_input
