"""Describes how a layer is quantised, and gives a new layer the variables for that."""

import functools
from collections.abc import Callable
from typing import Any

# The configuration of another mode describes a calibration, and its policy says the rest.
_MODES_WITH_SETTINGS = ("int8", "int4")


def state_of(layer: Any) -> dict[str, Any] | None:
    if not getattr(layer, "_is_quantized", False):
        return None
    from keras.src.saving.serialization_lib import serialize_keras_object

    return {
        "mode": _policy_of(layer).get_config()["mode"],
        "quantization_config": serialize_keras_object(_settings_of(layer)),
    }


def restore(layer: Any, state: dict[str, Any]) -> None:
    """Gives a new layer the variables of its mode, whose values are still to be loaded."""
    from keras.src import backend
    from keras.src.saving.serialization_lib import deserialize_keras_object

    mode, settings = state["mode"], deserialize_keras_object(state["quantization_config"])
    if layer.quantization_mode and (settings is None or _settings_of(layer) is not None):
        return
    was_built, layer.built, layer.quantization_config = layer.built, False, settings
    if not layer.quantization_mode:
        layer.dtype_policy = f"{mode}_from_{_policy_of(layer).name}"
    if not was_built:
        return
    layer._tracker.unlock()
    for name, value in list(vars(layer).items()):
        if isinstance(value, backend.Variable):
            # The layer's own `__delattr__` would collect garbage for each of them.
            layer._untrack_variable(value)
            del vars(layer)[name]
    layer._is_quantized = layer.lora_enabled = False
    parent = (layer.path or "").rpartition("/")[0] or None
    with backend.name_scope(layer.name, caller=layer, override_parent=parent):
        layer.build_from_config(layer.get_build_config())


def with_zero_points(values_to_save: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Keras 3.15.1 omits a GPTQ or AWQ layer's zero points, so nothing can load the file."""

    @functools.wraps(values_to_save)
    def with_all_values(self: Any) -> Any:
        kernel, scale, zero = values_to_save(self)
        return kernel, scale, getattr(self, "kernel_zero", None) if zero is None else zero

    return with_all_values


def checking_structure_first(quantize: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(quantize)
    def checked(self: Any, mode: Any = None, config: Any = None, **options: Any) -> Any:
        if mode in ("gptq", "awq") and not (
            config.quantization_layer_structure or self.get_quantization_layer_structure(mode)
        ):
            options["filters"] = lambda layer: False  # Keras then raises with no layer changed.
        return quantize(self, mode, config, **options)

    return checked


def _policy_of(layer: Any) -> Any:
    from keras.src.dtype_policies.dtype_policy_map import DTypePolicyMap

    policy = layer.dtype_policy
    return policy[layer.path] if isinstance(policy, DTypePolicyMap) and layer.path else policy


def _settings_of(layer: Any) -> Any:
    has_settings = layer.quantization_mode in _MODES_WITH_SETTINGS
    return getattr(layer, "quantization_config", None) if has_settings else None
