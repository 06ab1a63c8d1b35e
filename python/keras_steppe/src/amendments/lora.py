"""Saves LoRA adapters as they are, beside the merged weights that Keras writes.

Merging into a quantised weight rounds it again, which changes the model's outputs. And on loading,
Keras zeroes both factors of an adapter, so that neither ever gets a gradient again.

The weights file keeps Keras's merged values, which other backends read. A group under each adapted
layer, which they ignore, holds the unmerged weight and the two factors.

A quantised layer without LoRA, or with a lower rank, can only give the saved outputs by *carrying*
the components that it has no room for. It applies them as two more factors, which are not
trainable. Its `lora_enabled`, its rank and its own variables stay as they were, as Keras promises.
"""

import functools
import math
import posixpath
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import steppe.numpy as xp

Method = Callable[..., Any]

_GROUP = "unmerged_lora"
# The attributes with the carried factors. The second includes the scale.
_CARRIED = "_carried_lora_a", "_carried_lora_b"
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
    int8 codes for a float kernel. A subclass may count on that, so only its kernel is checked.
    """

    @functools.wraps(load)
    def load_own_variables(self: Any, store: Any) -> None:
        own, carried = _enabled_adapter(self), _carried_adapter(self)
        if not (own or carried):
            load(self, store)
            return
        factors = {id(factor) for each in (own, carried) if each for factor in each[:2]}
        plain = _view_of(self, lora_enabled=False)
        for name in ("_trainable_variables", "_non_trainable_variables"):
            vars(plain)[name] = [v for v in getattr(self, name) if id(v) not in factors]
        if own and not type(self).__module__.startswith("keras.src."):
            vars(plain)["_check_load_own_variables"] = lambda store: _refuse_codes(self, store)
        load(plain, store)
        if own:
            own.b.assign(xp.zeros(own.b.shape, own.b.dtype))
        _drop_carried(self)

    return load_own_variables


def with_carried_adapter(method: Method) -> Method:
    """For the methods that call a quantised layer, and that save its merged weights."""

    @functools.wraps(method)
    def as_if_enabled(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _carried_adapter(self) and (whole := _adapter_of(self)):
            factors = dict(zip(_factor_names(self), whole[:2], strict=True))
            rank, alpha = whole.rank, whole.scale * whole.rank
            self = _view_of(self, lora_enabled=True, lora_rank=rank, lora_alpha=alpha, **factors)
        return method(self, *args, **kwargs)

    return as_if_enabled


def taking_carried_factors(assign: Method) -> Method:
    """Lets `set_weights` copy between models that differ only in what their layers carry."""

    @functools.wraps(assign)
    def set_weights(self: Any, weights: Any) -> None:
        shapes = [tuple(v.shape) for v in self.weights]
        fits = shapes == [tuple(getattr(value, "shape", ())) for value in weights]
        if fits or (split := _split_off_carried(self, list(weights))) is None:
            assign(self, weights)
            return
        plain, carried = split
        for layer in self._flatten_layers():
            _drop_carried(layer)
        assign(self, plain)
        for layer, a, b in carried:
            _carry(layer, a, b)

    return set_weights


def continuing_from_files(enable: Method) -> Method:
    """Lets `enable_lora` take a layer that got an adapter from a file. Its outputs stay the same.

    A float weight absorbs that adapter. A quantised one cannot, so the new adapter starts from the
    old one, and has at least its rank.
    """

    @functools.wraps(enable)
    def enable_lora(
        self: Any, rank: int, lora_alpha: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        is_from_file = vars(self).pop(_FROM_FILE, False) or not self.lora_enabled
        if not is_from_file or (own := _adapter_of(self)) is None:
            enable(self, rank, lora_alpha, *args, **kwargs)
            return
        old = _Adapter(np.array(own.a), np.array(own.b), own.scale)
        weight = _base_of(self)["weight"]
        alpha = rank if lora_alpha is None else lora_alpha
        if self.quantization_mode and old.rank > rank:
            rank, alpha = old.rank, alpha * old.rank / rank
        if self.lora_enabled and rank == old.rank == self.lora_rank:
            # The variables stay, since an optimizer may know them.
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
    state = {"rank": layer.lora_rank, "alpha": layer.lora_alpha} if _enabled_adapter(layer) else {}
    if carried := _carried_adapter(layer):
        state["carried_shapes"] = [list(carried.a.shape), list(carried.b.shape)]
    return state or None


def restore(layer: Any, state: dict[str, Any]) -> None:
    """Gives a new layer the variables of its adapter, whose values are still to be loaded."""
    if "rank" in state:
        if not layer.lora_enabled:
            layer.enable_lora(state["rank"])
        layer.lora_alpha = state["alpha"]  # Keras 3.15 ignores the one in a layer's configuration.
        setattr(layer, _FROM_FILE, True)
    if "carried_shapes" in state:
        _carry(layer, *(np.zeros(shape, "float32") for shape in state["carried_shapes"]))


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


def _enabled_adapter(layer: Any) -> _Adapter | None:
    if not _weight_name(layer) or not layer.lora_enabled:
        return None
    a, b = (getattr(layer, name) for name in _factor_names(layer))
    return _Adapter(a, b, layer.lora_alpha / layer.lora_rank)


def _carried_adapter(layer: Any) -> _Adapter | None:
    """Spells the attributes out, since a trace is guarded only on those that its code names."""
    if getattr(layer, _CARRIED[0], None) is None:
        return None
    return _Adapter(layer._carried_lora_a, layer._carried_lora_b, 1.0)


def _adapter_of(layer: Any) -> _Adapter | None:
    """All that the layer adds to its weight: the enabled components, then the carried ones."""
    own, carried = _enabled_adapter(layer), _carried_adapter(layer)
    if not (own and carried):
        return own or carried
    a = xp.concatenate([own.a.value, carried.a.value], axis=-1)
    return _Adapter(a, xp.concatenate([own.b.value * own.scale, carried.b.value]), 1.0)


def _view_of(layer: Any, **attributes: Any) -> Any:
    """A shallow copy that carries nothing. Changing the layer itself would race with its calls."""
    view = object.__new__(type(layer))
    vars(view).update(vars(layer), **dict.fromkeys(_CARRIED), **attributes)
    return view


def _refuse_codes(layer: Any, store: Any) -> None:
    if not layer.quantization_mode and store["0"].dtype.kind in "iu":
        raise ValueError(f"Layer '{layer.name}' is not quantised, but its saved weights are.")


def _remove_adapter(layer: Any) -> None:
    _drop_carried(layer)
    if layer.lora_enabled:
        for name in _factor_names(layer):
            layer._untrack_variable(vars(layer).pop(name))
        layer.lora_enabled = False


def _drop_carried(layer: Any) -> None:
    if _carried_adapter(layer):
        for name in _CARRIED:
            layer._untrack_variable(getattr(layer, name))
            setattr(layer, name, None)


def _carry(layer: Any, a: Any, b: Any) -> None:
    _drop_carried(layer)
    layer._tracker.unlock()
    for name, value in zip(_CARRIED, (a, b), strict=True):
        options = {"initializer": "zeros", "dtype": "float32", "trainable": False}
        variable = layer.add_weight(name=name.lstrip("_"), shape=value.shape, **options)
        variable.assign(value)
        setattr(layer, name, variable)
    layer._tracker.lock()


def _assign_adapter(layer: Any, given: _Adapter) -> None:
    """The layer keeps its own rank and scale, and carries the components beyond that rank."""
    given_a, given_b, taken = np.asarray(given.a), np.asarray(given.b), 0
    if own := _enabled_adapter(layer):
        taken = min(own.rank, given.rank)
        a, b = np.array(own.a), np.zeros(own.b.shape, own.b.dtype)
        a[..., :taken] = given_a[..., :taken]
        b[:taken] = given_b[:taken] * (given.scale / own.scale if own.scale else 1)
        own.a.assign(a)
        own.b.assign(b)
    if taken < given.rank:
        _carry(layer, given_a[..., taken:], given_b[taken:] * given.scale)


def _load_unmerged(layer: Any, group: Any) -> None:
    """Replaces the merged values, which the layer has just loaded."""
    saved = _Adapter(group["a"], group["b"], float(group["scale"]))
    has_room = layer.lora_enabled and layer.lora_rank >= saved.rank
    if has_room or layer.quantization_mode:  # Otherwise merging into floats has lost nothing.
        _assign_adapter(layer, saved)
        for name, variable in _base_of(layer).items():
            variable.assign(group[name])


def _split_off_carried(model: Any, values: list[Any]) -> tuple[list[Any], list[Any]] | None:
    """The values for the model's usual weights, and each (layer, a, b) among the others.

    Carried factors follow the other weights of their layer. A layer has them if the next integer
    codes, or the end of the list, come that much later. None means that the values don't fit.
    """
    layers = [x for x in model._flatten_layers() if _weight_name(x) and x.quantization_mode]
    if not layers or not all(hasattr(value, "dtype") for value in values):
        return None
    factors = {id(getattr(layer, name, None)) for layer in layers for name in _CARRIED}
    usual = [v for v in model.weights if id(v) not in factors]
    last_of = {id([v for v in x.weights if id(v) not in factors][-1]): x for x in layers}

    def until_codes(items: list[Any]) -> int:
        return next((i for i, x in enumerate(items) if "int8" in str(x.dtype)), len(items))

    plain, carried = list(values), []
    for end, variable in enumerate(usual, 1):
        layer = last_of.get(id(variable))
        if layer is not None and until_codes(plain[end:]) == until_codes(usual[end:]) + 2:
            a, b = plain.pop(end), plain.pop(end)
            if not _are_factors_for(layer, a, b):
                return None
            carried.append((layer, a, b))
    fits = [tuple(x.shape) for x in plain] == [tuple(v.shape) for v in usual]
    return (plain, carried) if fits else None


def _are_factors_for(layer: Any, a: Any, b: Any) -> bool:
    weight = getattr(_view_of(layer, lora_enabled=False), str(_weight_name(layer)))
    if len(b.shape) != 2 or a.shape[-1:] != b.shape[:1]:
        return False
    return bool(math.prod(a.shape[:-1]) * b.shape[1] == math.prod(weight.shape))
