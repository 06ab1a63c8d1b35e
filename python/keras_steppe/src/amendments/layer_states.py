"""Has a model's configuration say which of its layers are quantised, have LoRA or are frozen.

Keras keeps these states only for layers whose own configuration is saved. A layer that its parent
makes, such as a projection of an attention layer, comes back as the parent first made it. The
states are extra entries beside the model's "config", which other backends ignore.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from keras.src.backend.common import global_state
from keras.src.version import __version__ as keras_version

from keras_steppe.src.amendments import lora, quantised_layers

Config = dict[str, Any]

# Each entry maps the place of a layer to its state. See `_places`.
_QUANTISED, _LORA, _FROZEN = _ENTRIES = "quantized_layers", "lora_layers", "frozen_layers"


def recording(serialize: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(serialize)
    def serialize_with_states(obj: Any) -> Any:
        from keras.src.models.model import Model  # It is loaded after this module.

        config = serialize(obj)
        if isinstance(obj, Model):
            config.update(states_of(obj))
        return config

    return serialize_with_states


def restoring(deserialize: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(deserialize)
    def deserialize_with_states(
        config: Any, custom_objects: Any = None, safe_mode: bool = True, **options: Any
    ) -> Any:
        if not are_in(config):
            return deserialize(config, custom_objects, safe_mode, **options)
        from keras.src.saving import object_registration, serialization_lib

        # Compiling builds the optimizer, so it waits until the variables are the saved ones. But
        # Keras 3.16 builds and compiles the parts of a layer only once that whole layer exists.
        is_part = global_state.get_global_attribute("serialization_deferred_build_state")
        compile_config = None if is_part else config.get("compile_config")
        plain = config | {"compile_config": None} if compile_config else config
        model = deserialize(plain, custom_objects, safe_mode, **options)
        outer = serialization_lib.in_safe_mode()
        with (
            object_registration.CustomObjectScope(custom_objects or {}),
            serialization_lib.SafeModeScope(safe_mode if outer is None else outer),
        ):
            restore(model, config)
            if compile_config:
                model.compile_from_config(compile_config)
                if keras_version.startswith("3.15."):  # As that release does, whatever the outcome.
                    model.compiled = True
        return model

    return deserialize_with_states


def states_of(model: Any) -> Config:
    """The entries that the model's configuration needs. A plain model needs none."""
    layers = model._flatten_layers()
    readers = {_QUANTISED: quantised_layers.state_of, _LORA: lora.state_of, _FROZEN: _frozen_state}
    needed = {entry: read for entry, read in readers.items() if any(map(read, layers))}
    places = dict(_places(model, "", set())) if needed else {}
    states = {
        entry: {place: state for place, layer in places.items() if (state := read(layer))}
        for entry, read in needed.items()
    }
    # The constructor of a class from outside Keras may freeze what has been unfrozen since.
    if any(not type(layer).__module__.startswith("keras.src.") for layer in layers):
        states.setdefault(_FROZEN, {})
    return states


def are_in(config: Any) -> bool:
    return isinstance(config, dict) and "class_name" in config and bool(config.keys() & _ENTRIES)


def restore(model: Any, config: Config) -> None:
    """Gives a new model the states in its configuration. Its weights are still to be loaded."""
    quantised, adapted, frozen = (config.get(entry, {}) for entry in _ENTRIES)
    # The caller may have changed the configuration, as `from_preset(trainable=False)` does.
    is_frozen_since = config["config"].get("trainable") is False and not frozen.get("")
    sets_trainable = _FROZEN in config and not is_frozen_since
    if not (quantised or adapted or frozen or any(map(_frozen_state, model._flatten_layers()))):
        return
    for place, layer in list(_places(model, "", set())):
        if place in quantised:
            quantised_layers.restore(layer, quantised[place])
        if place in adapted and layer.built:
            lora.restore(layer, adapted[place])
        if sets_trainable:
            _restore_frozen(layer, frozen.get(place, {}))


def _frozen_state(layer: Any) -> Config | None:
    """A variable goes by its position among those that the layer made trainable."""
    frozen = [i for i, variable in enumerate(layer._trainable_variables) if not variable.trainable]
    is_default = layer.trainable and not frozen
    return None if is_default else {"trainable": layer.trainable, "frozen_variables": frozen}


def _restore_frozen(layer: Any, state: Config) -> None:
    layer._trainable = state.get("trainable", True)  # The property would also set its sublayers.
    for i, variable in enumerate(layer._trainable_variables):
        variable.trainable = i not in state.get("frozen_variables", ())


def _places(value: Any, place: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Each layer with its place: the attributes that lead to it. Layers' names may change."""
    from keras.src.layers.layer import Layer
    from keras.src.saving.saving_lib import _walk_saveable

    if not isinstance(value, Layer | list | tuple | dict) or id(value) in seen:
        return
    if isinstance(value, Layer):
        seen.add(id(value))
        yield place, value
        parts = _walk_saveable(value)
    else:
        parts = enumerate(value.values() if isinstance(value, dict) else value)
    for name, part in parts:
        yield from _places(part, f"{place}/{name}", seen)
