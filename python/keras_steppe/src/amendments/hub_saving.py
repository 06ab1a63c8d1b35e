"""Has keras-hub's models come back from their files as they were saved."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

from keras_steppe.src import loaded_optimizers

Method = Callable[..., Any]

# An entry of a task's compile configuration. Other backends don't read that configuration at all.
_TASK_ENTRY = "task_state"
_USUAL_ARGUMENTS = {"self", "optimizer", "loss", "metrics", "weighted_metrics", "sampler", "kwargs"}


def amend_presets(module: Any) -> None:
    loader = module.KerasPresetLoader
    split, resolve = loader.get_backbone_kwargs, loader._resolve_dtype

    @functools.wraps(split)
    def get_backbone_kwargs(self: Any, **options: Any) -> Any:
        """keras-hub writes the `dtype` argument over the saved one, even if none is given."""
        saved = self.config["config"].get("dtype")
        is_map = isinstance(saved, dict) and saved["class_name"] == "DTypePolicyMap"
        if is_map and options.get("dtype") is None:
            options["dtype"] = saved
        return split(self, **options)

    @functools.wraps(resolve)
    def _resolve_dtype(self: Any, config: Any, options: Any) -> Any:
        """A saved float policy gives way to the global one. keras-hub fails on a mixed one."""
        saved = config.get("config", {}).get("dtype")
        name = saved["config"].get("name", "") if isinstance(saved, dict) else ""
        if name.startswith("mixed_") and options.get("dtype") is None:
            return module.keras.config.dtype_policy()
        return resolve(self, config, options)

    loader.get_backbone_kwargs, loader._resolve_dtype = get_backbone_kwargs, _resolve_dtype


def amend_backbone(module: Any) -> None:
    backbone = module.Backbone
    backbone.get_config = _keeping_the_dtype(backbone.get_config)
    backbone.save_lora_weights = _finding_loaded_adapters(backbone.save_lora_weights)


def amend_task(module: Any) -> None:
    """Keras loads a model whose class has its own `compile` without the saved arguments.

    So a task would train on with a new default optimizer, and generate with the default sampler.
    """
    task, saving = module.Task, module.keras.saving
    describe, compile_as_keras_does = task.get_compile_config, task.compile_from_config

    def get_compile_config(self: Any) -> Any:
        config = describe(self)
        if not config or not _compiles_as_usual(self):
            return config
        # Otherwise its state is for other variables than those that the loaded task will train.
        own = getattr(self.optimizer, "_trainable_variables", [])
        is_built = len(own) == len(self.trainable_variables) and all(
            map(operator.is_, own, self.trainable_variables)
        )
        state = {"optimizer_is_built": bool(own) and is_built, "arguments": {}}
        if _is_plain_sampler(sampler := getattr(self, "sampler", None)):
            state["arguments"] = {"sampler": sampler}
        return config | {_TASK_ENTRY: saving.serialize_keras_object(state)}

    def compile_from_config(self: Any, config: Any) -> None:
        try:
            arguments = saving.deserialize_keras_object(config) if _TASK_ENTRY in config else None
        except (TypeError, ValueError):  # Such as a loss that is not registered.
            arguments = None
        if arguments is None or not _compiles_as_usual(self):
            compile_as_keras_does(self, config)  # It warns that the task is not compiled as saved.
            return
        state = arguments.pop(_TASK_ENTRY)
        self.compile(**arguments, **state["arguments"])
        if state["optimizer_is_built"]:
            self.optimizer.build(self.trainable_variables)
            loaded_optimizers.mark(self)

    task.get_compile_config, task.compile_from_config = get_compile_config, compile_from_config


def _compiles_as_usual(task: Any) -> bool:
    """Whether the task's `compile` takes the arguments that Keras has saved."""
    method = type(task).compile
    is_own = method.__module__.startswith("keras_hub.")
    return is_own and inspect.signature(method).parameters.keys() <= _USUAL_ARGUMENTS


def _is_plain_sampler(sampler: Any) -> bool:
    return type(sampler).__module__.startswith("keras_hub.") and not hasattr(sampler, "draft_model")


def _keeping_the_dtype(get_config: Method) -> Method:
    """keras-hub lists the policies of quantised layers in a map that has no default policy.

    Saving such a map drops the dtype from each policy, so the model would load in the global one.
    """

    @functools.wraps(get_config)
    def get_config_with_dtype(self: Any) -> Any:
        from keras.src.dtype_policies.dtype_policy_map import DTypePolicyMap

        own = self.dtype_policy
        layers = [layer for layer in self._flatten_layers() if layer.quantization_mode]
        if isinstance(own, DTypePolicyMap) or not layers:
            return get_config(self)
        policies = {layer.path: layer.dtype_policy for layer in layers}
        self._dtype_policy = DTypePolicyMap(own.name, policies)
        try:
            return get_config(self)
        finally:
            self._dtype_policy = own

    return get_config_with_dtype


def _finding_loaded_adapters(save: Method) -> Method:
    """keras-hub knows only the adapters that the backbone's own `enable_lora` has made."""

    @functools.wraps(save)
    def save_lora_weights(self: Any, filepath: Any) -> None:
        layers = [layer for layer in self._flatten_layers(include_self=False) if layer.weights]
        adapted = [i for i, layer in enumerate(layers) if getattr(layer, "lora_enabled", False)]
        if adapted and not getattr(self, "_lora_enabled_layers", None):
            self._lora_enabled_layers, self._lora_rank = adapted, layers[adapted[0]].lora_rank
        save(self, filepath)

    return save_lora_weights
