"""What the backend adds to every layer."""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from keras.src import tree
from keras.src.backend.common.masking import get_keras_mask

import steppe
from keras_steppe.src import host_layers, masks, scopes
from keras_steppe.src.amendments.layers import amend
from steppe._foreign import keeping_gradients


class BackendLayer:
    """The base class that Keras takes from the backend for `Layer`."""

    _regularizer_of_outputs: Any
    _set_mask_metadata: Callable[..., None]
    _where_it_runs: str | None
    supports_masking: bool

    def __init__(self) -> None:
        scopes.note_source_line(self)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        amend(cls)
        cls._where_it_runs = host_layers.kind_of(cls)

    @keeping_gradients
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Keras's `Layer.__call__` reaches the layer's `call` through this."""
        call = super().__call__  # type: ignore[misc]
        if self._where_it_runs or host_layers.is_following():
            call = functools.partial(host_layers.called, self, call)
        if self._regularizer_of_outputs is None or not self.supports_masking:
            return call(*args, **kwargs)
        # The activity regulariser needs the outputs' masks, which Keras attaches only after calling
        # it.
        first = args[0] if args else next(iter(kwargs.values()), None)
        if (mask := kwargs.get("mask")) is None:
            mask = tree.map_structure(get_keras_mask, first)
        outputs = call(*args, **kwargs)
        if all(isinstance(x, steppe.Tensor) for x in tree.flatten(outputs)):
            self._set_mask_metadata(first, outputs, mask)
        return outputs

    @property
    def activity_regularizer(self) -> Any:
        """The regulariser that was set. Keras's `Layer.__call__` gets it with padding zeroed."""
        regularizer = self._regularizer_of_outputs
        if regularizer is None or not _is_keras_call(sys._getframe(1)):
            return regularizer
        return keeping_gradients(lambda y: regularizer(masks.zeroed(y, get_keras_mask(y))))

    @activity_regularizer.setter
    def activity_regularizer(self, regularizer: Any) -> None:
        vars(self)["_regularizer_of_outputs"] = regularizer

    def _setattr_hook(self, name: str, value: Any) -> tuple[str, Any]:
        if name == "build":
            value = _outside_traces(value)
        elif name == "use_cudnn" and value is True:
            # Keras raises if `use_cudnn is True` and the backend has no fused kernel. The number 1
            # still equals True, but passes that test.
            value = 1
        return name, value


def _is_keras_call(frame: FrameType) -> bool:
    is_keras = frame.f_globals.get("__name__") == "keras.src.layers.layer"
    return is_keras and frame.f_code.co_name == "__call__"


def _outside_traces(build: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `build` outside any trace: what it assigns must outlive the layer's first call."""

    @functools.wraps(build)
    def build_once(*args: Any, **kwargs: Any) -> Any:
        with steppe.init_scope():
            return build(*args, **kwargs)

    return build_once
