"""Has a model's configuration say which of its layers are quantised, have LoRA or are frozen.

Keras keeps these states only for layers whose own configuration is saved. A layer that its parent
makes, such as a projection of an attention layer, comes back as the parent first made it. The
states are extra entries beside a "config", which other backends ignore. A layer's state is kept
with the nearest configuration, so it follows that configuration when a program edits the model's.
"""

import functools
from collections import Counter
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
            record(obj, config)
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

        config = as_edited(config)
        states = as_edited(config)  # A copy, since `from_config` may take its argument apart.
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
            restore(model, states)
            if compile_config:
                model.compile_from_config(compile_config)
                if keras_version.startswith("3.15."):  # As that release does, whatever the outcome.
                    model.compiled = True
        return model

    return deserialize_with_states


def record(model: Any, config: Config) -> None:
    """Adds the entries that the model's configuration needs. A plain model needs none."""
    layers = model._flatten_layers()
    readers = {_QUANTISED: quantised_layers.state_of, _LORA: lora.state_of, _FROZEN: _frozen_state}
    needed = {entry: read for entry, read in readers.items() if any(map(read, layers))}
    # LoRA, or the constructor of a class from outside Keras, may freeze what was unfrozen since.
    is_foreign = any(not type(layer).__module__.startswith("keras.src.") for layer in layers)
    entries = [*needed, _FROZEN] if is_foreign or _LORA in needed else [*needed]

    def record_in(owner: Any, config: Config) -> None:
        parts = _parts(owner, config)
        config.update({entry: {} for entry in entries})
        places = _own_places(owner, parts) if needed else []
        for entry, read in needed.items():
            config[entry] = {place: state for place, layer in places if (state := read(layer))}
        for part in parts:
            record_in(*part)

    if entries:
        record_in(model, config)


def are_in(config: Any) -> bool:
    return isinstance(config, dict) and "class_name" in config and bool(config.keys() & _ENTRIES)


def as_edited(value: Any, forgets_frozen: bool = False) -> Any:
    """A copy of a configuration, without what was frozen in a layer whose `trainable` has changed.

    A program may change that setting, as `from_preset(trainable=True)` does, and then it decides.
    """
    if type(value) is list:
        return [as_edited(item, forgets_frozen) for item in value]
    if type(value) is not dict:
        return value
    if are_in(value) and _FROZEN in value:
        saved = value[_FROZEN].get("", {}).get("trainable", True)
        forgets_frozen |= value["config"].get("trainable", saved) != saved
    kept = value.keys() - {_FROZEN} if forgets_frozen and are_in(value) else value.keys()
    return {key: as_edited(item, forgets_frozen) for key, item in value.items() if key in kept}


def restore(model: Any, config: Config) -> None:
    """Gives a new model the states in its configuration. Its weights are still to be loaded."""
    from keras.src.models.model import Model

    if isinstance(model, Model):  # Any other layer may be unbuilt until its model exists.
        _restore_in(model, config)


def _restore_in(owner: Any, config: Config) -> None:
    parts = _parts(owner, config)
    for part in parts:
        _restore_in(*part)
    quantised, adapted, frozen = (config.get(entry, {}) for entry in _ENTRIES)
    if not (quantised or adapted or frozen or any(map(_frozen_state, owner._flatten_layers()))):
        return
    for place, layer in _own_places(owner, parts):
        if place in quantised:
            quantised_layers.restore(layer, quantised[place])
        if place in adapted and layer.built:
            lora.restore(layer, adapted[place])
        if _FROZEN in config:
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


def _parts(owner: Any, config: Config) -> list[tuple[Any, Config]]:
    """The owner's sublayers that have a configuration within its own, each with that one."""
    named: dict[tuple[str, str], list[Any]] = {}
    for layer in owner._flatten_layers(include_self=False, recursive=False):
        named.setdefault((type(layer).__name__, layer.name), []).append(layer)
    parts: list[tuple[Any, Config]] = []
    for inner in _named_configs(config["config"]):
        # A legacy file has the class's registered name, "package>name".
        layers = named.get((inner["class_name"].rpartition(">")[2], inner["config"]["name"]), [])
        if len(layers) == 1:
            parts.append((layers[0], inner))
    return parts


def _named_configs(value: Any) -> Iterator[Config]:
    """The outermost configurations of objects with a name."""
    if isinstance(value, dict):
        inner = value.get("config")
        name = inner.get("name") if isinstance(inner, dict) else None
        if isinstance(name, str) and isinstance(value.get("class_name"), str):
            yield value
            return
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _named_configs(item)


def _own_places(owner: Any, parts: list[tuple[Any, Config]]) -> list[tuple[str, Any]]:
    """The owner and the layers that it has made itself."""
    others = {id(layer) for part, _ in parts for layer in part._flatten_layers()}
    return list(_places(owner, "", others))


def _places(value: Any, place: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Each layer with its place: the attributes that lead to it. Layers' names may change.

    Each class in a list is counted separately, as in Keras's weights files. A model's last layers
    then keep their places when an argument gives it more blocks.
    """
    from keras.src.layers.layer import Layer
    from keras.src.saving.saving_lib import _walk_saveable

    if not isinstance(value, Layer | list | tuple | dict) or id(value) in seen:
        return
    if isinstance(value, Layer):
        seen.add(id(value))
        yield place, value
        for name, part in _walk_saveable(value):
            yield from _places(part, f"{place}/{name}", seen)
        return
    counts: Counter[str] = Counter()
    for item in value.values() if isinstance(value, dict) else value:
        kind = f"{type(item).__name__}_" if isinstance(item, Layer) else ""
        yield from _places(item, f"{place}/{kind}{counts[kind]}", seen)
        counts[kind] += 1
