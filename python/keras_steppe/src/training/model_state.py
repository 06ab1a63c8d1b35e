"""What a trace takes for granted about a model, but can change without a new `compile`."""

from collections.abc import Hashable
from typing import Any

from keras_steppe.src import revision


class ModelState:
    def __init__(self) -> None:
        self._revision: int | None = None
        self._key: Hashable = None

    def key(self, model: Any) -> Hashable:
        if self._revision != revision.current:
            self._revision = revision.current
            layers = tuple(map(_layer_state, model._flatten_layers()))
            # Unlike a tuple, a frozenset remembers its hash.
            self._key = frozenset([(getattr(model, "optimizer", None), layers)])
        return self._key


def _layer_state(layer: Any) -> Hashable:
    variables = [*layer._trainable_variables, *layer._non_trainable_variables]
    weights = tuple((id(variable), variable.trainable) for variable in variables)
    return layer, layer.trainable, layer._constants_revision, weights
