"""Applies the patches of layer classes, and holds those of the base class `Layer`."""

import functools
from collections.abc import Callable
from typing import Any

from keras.src import tree

from _steppe_keras_hook import amend_class
from keras_steppe.src import call_state
from keras_steppe.src.amendments import hub
from keras_steppe.src.conversion import host_dtype, name_of
from keras_steppe.src.replays import replayed
from steppe._foreign import keeping_gradients, refuse_constant_loss

Method = Callable[..., Any]


def amend(layer_class: type) -> None:
    """Is called for every class of layer, as it is defined."""
    if layer_class.__module__.startswith("keras.src."):
        amend_class(layer_class)
    elif layer_class.__module__.startswith("keras_hub.src."):
        hub.amend(layer_class)


def refusing_cut_losses(original: Method) -> Method:
    """Has `add_loss` refuse a loss whose gradient another library has cut, and note it for replays.

    Keras also adds the result of an activity regulariser through `add_loss`.
    """

    @functools.wraps(original)
    def add_loss(self: Any, loss: Any) -> None:
        refuse_constant_loss(loss)
        original(self, loss)
        call_state.note_losses(self, tree.flatten(loss))

    return add_loss


def _as_first_converted(layer: Any, dtype: Any) -> str | None:
    """The `replays.Conversion` of a layer: the dtype that its call first gives to an array."""
    if not layer._convert_input_args:
        return name_of(dtype) if type(layer).call.__qualname__ == "Functional.call" else None
    return "float64" if dtype.char == "d" and layer.input_dtype == "float64" else host_dtype(dtype)


def replaying(call: Method) -> Method:
    return replayed(call, _as_first_converted, may_run=True)


noting_calls = call_state.noting_calls
refusing_old_losses = call_state.refusing_old_losses
refusing_cut_regularizers = keeping_gradients
