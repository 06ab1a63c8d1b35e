"""Saves LoRA adapters as they are, beside the merged weights that Keras writes.

Merging into a quantised weight rounds it again, which changes the model's outputs. And on loading,
Keras zeroes both factors of an adapter, so that neither ever gets a gradient again.

The weights file keeps Keras's merged values, which other backends read. A group under each adapted
layer, which they ignore, holds the unmerged weight and the two factors.

A quantised layer without LoRA can only give the saved outputs by *carrying* the adapter: it applies
the factors, which are not trainable, while `lora_enabled` stays False as Keras promises.
"""

import functools
import posixpath
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import steppe.numpy as xp

Method = Callable[..., Any]

_GROUP = "unmerged_lora"
# The attribute with the scale of a carried adapter.
_CARRIED = "_carried_lora_scale"
# Set on a layer whose LoRA was enabled by loading. Keras loads most such layers without LoRA, so a
# program may call `enable_lora` next.
_FROM_FILE = "_lora_is_from_file"


class _Adapter(NamedTuple):
    """Adds `scale * a @ b` to a weight."""

    a: Any
    b: Any
    scale: float

    @property
    def rank(self) -> int:
        return int(self.b.shape[0])


# Patches of Keras.


def amend(module: Any) -> None:
    save, load = module._save_state, module._load_state

    @functools.wraps(save)
    def save_state(
        saveable: Any,
        weights_store: Any,
        assets_store: Any,
        inner_path: str,
        visited_saveables: Any,
    ) -> None:
        is_new = id(saveable) not in visited_saveables
        save(saveable, weights_store, assets_store, inner_path, visited_saveables)
        if is_new and weights_store and (adapter := _adapter_of(saveable)):
            group = weights_store.make(posixpath.join(inner_path, _GROUP))
            for name, value in (_base_of(saveable) | adapter._asdict()).items():
                group[name] = np.asarray(value)

    @functools.wraps(load)
    def load_state(
        saveable: Any, weights_store: Any, assets_store: Any, inner_path: str, **options: Any
    ) -> None:
        is_new = id(saveable) not in (options.get("visited_saveables") or ())
        load(saveable, weights_store, assets_store, inner_path, **options)
        has_failed = id(saveable) in (options.get("failed_saveables") or ())
        if is_new and not has_failed and weights_store and _weight_name(saveable):
            group = weights_store.get(posixpath.join(inner_path, _GROUP))
            if len(group):
                _load_unmerged(saveable, group)

    module._save_state, module._load_state = save_state, load_state


def keeping_first_factor(load: Method) -> Method:
    """Loads merged weights as into a plain layer, and then zeroes only the second factor.

    Keras then also checks the number of variables. With LoRA it skips that check, and would take
    int8 codes for a float kernel.
    """

    @functools.wraps(load)
    def load_own_variables(self: Any, store: Any) -> None:
        if (adapter := _adapter_of(self)) is None:
            load(self, store)
            return
        plain = _view_of(self, lora_enabled=False)
        for name in ("_trainable_variables", "_non_trainable_variables"):
            variables = getattr(self, name)
            vars(plain)[name] = [v for v in variables if v is not adapter.a and v is not adapter.b]
        load(plain, store)
        if self.lora_enabled:
            adapter.b.assign(xp.zeros(adapter.b.shape, adapter.b.dtype))
        else:
            _remove_adapter(self)

    return load_own_variables


def with_carried_adapter(method: Method) -> Method:
    """For the methods that call a quantised layer, and that save its merged weights."""

    @functools.wraps(method)
    def as_if_enabled(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if hasattr(self, _CARRIED) and (adapter := _adapter_of(self)):
            rank, alpha = adapter.rank, adapter.scale * adapter.rank
            self = _view_of(self, lora_enabled=True, lora_rank=rank, lora_alpha=alpha)
        return method(self, *args, **kwargs)

    return as_if_enabled


def continuing_from_files(enable: Method) -> Method:
    """Lets `enable_lora` take a layer that got an adapter from a file. Its outputs stay the same.

    A float weight absorbs that adapter. A quantised one cannot, so the new adapter starts from the
    old one, and has at least its rank.
    """

    @functools.wraps(enable)
    def enable_lora(
        self: Any, rank: int, lora_alpha: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        is_from_file = vars(self).pop(_FROM_FILE, False) or hasattr(self, _CARRIED)
        if not is_from_file or (own := _adapter_of(self)) is None:
            enable(self, rank, lora_alpha, *args, **kwargs)
            return
        old = _Adapter(own.a.numpy(), own.b.numpy(), own.scale)
        weight = _base_of(self)["weight"]
        alpha = rank if lora_alpha is None else lora_alpha
        if self.quantization_mode and old.rank > rank:
            rank, alpha = old.rank, alpha * old.rank / rank
        if self.lora_enabled and rank == old.rank:  # An optimizer may know these variables.
            self.lora_alpha = alpha
            own.a.trainable = own.b.trainable = self.trainable
            weight.trainable = False
        else:
            _remove_adapter(self)
            enable(self, rank, alpha, *args, **kwargs)
        if self.quantization_mode:
            _assign_adapter(self, old)
        else:
            weight.assign(weight.value + old.scale * xp.matmul(old.a, old.b))
            own.b.assign(xp.zeros(own.b.shape, own.b.dtype))

    return enable_lora


def enabling_last(build: Method) -> Method:
    """An untied `ReversibleEmbedding` adds its second table after LoRA has locked the layer."""

    @functools.wraps(build)
    def build_then_enable(self: Any, *args: Any, **kwargs: Any) -> None:
        if not self.lora_rank or self.lora_enabled:
            build(self, *args, **kwargs)
            return
        rank, self.lora_rank = self.lora_rank, None
        build(self, *args, **kwargs)
        self.enable_lora(rank, self.lora_alpha)

    return build_then_enable


# What a model's configuration says of a layer.


def state_of(layer: Any) -> dict[str, Any] | None:
    if (adapter := _adapter_of(layer)) is None:
        return None
    if layer.lora_enabled:
        return {"rank": layer.lora_rank, "alpha": layer.lora_alpha}
    return {
        "carried_shapes": [list(adapter.a.shape), list(adapter.b.shape)],
        "scale": adapter.scale,
    }


def restore(layer: Any, state: dict[str, Any]) -> None:
    """Gives a new layer the variables of its adapter, whose values are still to be loaded."""
    if "carried_shapes" in state:
        a, b = (np.zeros(shape, "float32") for shape in state["carried_shapes"])
        _carry(layer, _Adapter(a, b, state["scale"]))
        return
    if not layer.lora_enabled:
        layer.enable_lora(state["rank"])
    layer.lora_alpha = state["alpha"]  # Keras 3.15 ignores the one in a layer's configuration.
    setattr(layer, _FROM_FILE, True)


# A layer's adapter.


def _weight_name(layer: Any) -> str | None:
    """The weight that LoRA adapts, if this is a built layer that supports LoRA."""
    if not hasattr(layer, "lora_enabled"):
        return None
    return next((name for name in ("kernel", "embeddings") if hasattr(layer, f"_{name}")), None)


def _base_of(layer: Any) -> dict[str, Any]:
    """The variables whose saved values Keras changes by merging."""
    name = _weight_name(layer)
    places = {"weight": f"_{name}", "weight_scale": f"{name}_scale", "weight_zero": f"{name}_zero"}
    found = {key: getattr(layer, place, None) for key, place in places.items()}
    return {key: variable for key, variable in found.items() if variable is not None}


def _factor_names(layer: Any) -> list[str]:
    return [f"lora_{_weight_name(layer)}_{factor}" for factor in "ab"]


def _adapter_of(layer: Any) -> _Adapter | None:
    """The enabled or carried one, with the layer's own variables."""
    if not _weight_name(layer) or not (layer.lora_enabled or hasattr(layer, _CARRIED)):
        return None
    a, b = (getattr(layer, name) for name in _factor_names(layer))
    scale = layer.lora_alpha / layer.lora_rank if layer.lora_enabled else getattr(layer, _CARRIED)
    return _Adapter(a, b, scale)


def _view_of(layer: Any, **attributes: Any) -> Any:
    """A shallow copy with other attributes. Changing the layer itself would race with its calls."""
    view = object.__new__(type(layer))
    vars(view).update(vars(layer), **attributes)
    return view


def _remove_adapter(layer: Any) -> None:
    for name in _factor_names(layer):
        layer._untrack_variable(vars(layer).pop(name))
    vars(layer).pop(_CARRIED, None)
    layer.lora_enabled = False


def _carry(layer: Any, adapter: _Adapter) -> None:
    if _adapter_of(layer):
        _remove_adapter(layer)
    layer._tracker.unlock()
    for name, value in zip(_factor_names(layer), adapter[:2], strict=True):
        options = {"initializer": "zeros", "dtype": "float32", "trainable": False}
        setattr(layer, name, variable := layer.add_weight(name=name, shape=value.shape, **options))
        variable.assign(value)
    layer._tracker.lock()
    setattr(layer, _CARRIED, adapter.scale)


def _assign_adapter(layer: Any, given: _Adapter) -> None:
    """The layer keeps its own scale. If its rank is higher, the extra components add nothing."""
    own = _adapter_of(layer)
    assert own is not None
    a, b = np.array(own.a), np.zeros(own.b.shape, own.b.dtype)
    a[..., : given.rank] = given.a
    b[: given.rank] = given.b * (given.scale / own.scale) if own.scale else given.b
    own.a.assign(a)
    own.b.assign(b)


def _load_unmerged(layer: Any, group: Any) -> None:
    """Replaces the merged values, which the layer has just loaded."""
    saved = _Adapter(group["a"], group["b"], float(group["scale"]))
    if layer.lora_enabled and layer.lora_rank >= saved.rank:
        _assign_adapter(layer, saved)
    elif not layer.quantization_mode:
        return  # Merging into floats has lost nothing.
    elif layer.lora_enabled:
        vars(layer).pop(_FROM_FILE, None)
        _remove_adapter(layer)
        layer.enable_lora(saved.rank, saved.scale * saved.rank)
        _assign_adapter(layer, saved)
    else:
        _carry(layer, saved)
    for name, variable in _base_of(layer).items():
        variable.assign(group[name])
