"""Saves and loads a layer that several nested models share.

Keras has two faults here, on every backend. It marks the first configuration of a shared layer
only when it meets the second, by when a nested model has copied the first. And each Functional
model numbers its own calls of a layer from 0, but on loading looks them up among all its calls.
"""

import functools
import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

_KERAS_MARK = "shared_object_id"
# Stands in for Keras's mark where that is missing. With Keras's own, other backends would meet the
# second fault in files that they can load now, whose shared layers have no weights.
_OWN_MARK = "shared_layer_id"

# While a model is saved: the layers met so far, kept so that no other object gets one's id.
_layers_met: ContextVar[list[Any] | None] = ContextVar("layers_met", default=None)


def amend(module: Any) -> None:
    as_json = module._serialize_model_as_json

    @functools.wraps(as_json)
    def with_marks_of_shared_layers(model: Any) -> tuple[str, str]:
        token = _layers_met.set([])
        try:
            text, metadata = as_json(model)
        finally:
            _layers_met.reset(token)
        config = json.loads(text)
        marked = [each for each in _dicts_in(config) if _OWN_MARK in each]
        shared = {each.get(_KERAS_MARK) for each in marked}
        for each in marked:
            if _KERAS_MARK in each or each[_OWN_MARK] not in shared:
                del each[_OWN_MARK]
        return json.dumps(config), metadata

    module._serialize_model_as_json = with_marks_of_shared_layers


def marking(serialize: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Marks every layer, since it is not yet known which ones are shared."""

    @functools.wraps(serialize)
    def serialize_with_mark(obj: Any) -> Any:
        config = serialize(obj)
        if (met := _layers_met.get()) is not None:
            from keras.src.layers import InputLayer, Layer

            if isinstance(obj, Layer) and not isinstance(obj, InputLayer):
                met.append(obj)
                config[_OWN_MARK] = id(obj)
        return config

    return serialize_with_mark


def sharing(deserialize: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(deserialize)
    def deserialize_shared(config: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(config, dict):
            return deserialize(config, *args, **kwargs)
        if _OWN_MARK in config:
            config = config | {_KERAS_MARK: config[_OWN_MARK]}
        made = deserialize(config, *args, **kwargs)
        # Only an entry of a Functional model's list of layers has inbound nodes.
        return _InOneModel(made) if _KERAS_MARK in config and config.get("inbound_nodes") else made

    return deserialize_shared


class _InOneModel:
    """Stands for a shared layer while one Functional model loads, and lists only its calls.

    The tensors that the calls return belong to the layer itself, so the model does not keep this.
    """

    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self._inbound_nodes: list[Any] = []

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For Keras's `isinstance` checks."""
        return type(self._layer)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outputs = self._layer(*args, **kwargs)
        self._inbound_nodes.append(self._layer._inbound_nodes[-1])
        return outputs


def _dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _dicts_in(item)
