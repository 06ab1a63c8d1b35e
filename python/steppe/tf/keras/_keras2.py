"""Keras 2's spellings. Keras 3's keep their meaning, and saved files name only its classes."""

import math
import types
from collections.abc import Callable, Iterable
from typing import Any

import keras
from keras import ops, optimizers
from keras.src import activations
from keras.src.optimizers.base_optimizer import BaseOptimizer

import steppe
from keras_steppe.src.trainer import Trainer
from steppe import Tensor
from steppe.tf import nn as tf_nn
from steppe.tf import random as tf_random
from steppe.tf._amendments import amend, around
from steppe.tf._conversion import tensor
from steppe.tf._creation import cast, shape

Method = Callable[..., Any]

# Models.


def _init_sequential(
    init: Method, model: Any, layers: Any = None, *args: Any, **kwargs: Any
) -> None:
    alone = isinstance(layers, keras.Layer | keras.KerasTensor)
    init(model, [layers] if alone else layers, *args, **kwargs)


def _with_workers(method: Method, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Keras 3 has moved these options to `PyDataset`, the only input that can use them."""
    names = ("workers", "use_multiprocessing", "max_queue_size")
    options = {name: kwargs.pop(name) for name in names if name in kwargs}
    inputs = [*args[:1], kwargs.get("x"), kwargs.get("validation_data")] if options else []
    datasets = [x for x in inputs if isinstance(x, keras.utils.PyDataset)]
    before = [(x, name, getattr(x, name)) for x in datasets for name in options]
    try:
        for dataset, name, _ in before:
            setattr(dataset, name, options[name])
        return method(model, *args, **kwargs)
    finally:
        for dataset, name, value in before:
            setattr(dataset, name, value)


def _compiled_loss(
    model: Any,
    y_true: Any,
    y_pred: Any,
    sample_weight: Any = None,
    regularization_losses: Any = None,
) -> Any:
    """Adds only the regularization losses that it is given, and feeds the `loss` metric."""
    loss = sum(regularization_losses or (), model._compile_loss(y_true, y_pred, sample_weight))
    model._loss_tracker.update_state(loss, sample_weight=keras.tree.flatten(y_pred)[0].shape[0])
    return loss


def _compiled_metrics(model: Any) -> Any:
    def update_state(y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        model.compute_metrics(None, y_true, y_pred, sample_weight)

    return types.SimpleNamespace(update_state=update_state)


def _reset_model_states(model: Any) -> None:
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False):
            layer.reset_state()


def _own_activation(get: Method, identifier: Any) -> Any:
    """Keras's twin of an activation from `tf.nn`, which it can save by name."""
    name = getattr(identifier, "__name__", "")
    is_twin = hasattr(keras.activations, name) and identifier is vars(tf_nn).get(name)
    return get(name if is_twin else identifier)


around(activations, "get", _own_activation)
around(keras.Sequential, "__init__", _init_sequential)
for _name in ("fit", "evaluate", "predict"):
    around(Trainer, _name, _with_workers)
amend(Trainer, "compiled_loss", _compiled_loss)
amend(Trainer, "compiled_metrics", property(_compiled_metrics))
amend(Trainer, "reset_states", _reset_model_states)
amend(keras.Metric, "reset_states", lambda metric: metric.reset_state())

# Optimizers.


def _init_optimizer(init: Method, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    """Each optimizer hands the keywords that it does not know on to this constructor."""
    if "lr" in kwargs:
        kwargs["learning_rate"] = kwargs.pop("lr")
    if isinstance(rate := kwargs.get("learning_rate"), keras.Variable):
        kwargs["learning_rate"] = lambda: rate
    init(optimizer, *args, **kwargs)


def _apply_gradients(
    apply: Method,
    optimizer: Any,
    grads_and_vars: Any,
    name: str | None = None,
    experimental_aggregate_gradients: bool = True,
) -> Any:
    return apply(optimizer, grads_and_vars)


def _admit_variables(optimizer: Any, variables: Iterable[Any]) -> None:
    """Gives slots to the variables that the optimizer was not built for.

    A twin that shares the optimizer's variable tracker is built on them, and the lists that it
    makes are joined to the optimizer's. The slots that traces already hold stay in place.
    """
    indices = optimizer._trainable_variables_indices
    new = list({id(v): v for v in variables if optimizer._var_key(v) not in indices}.values())
    if not new:
        return
    own, twin = vars(optimizer), object.__new__(type(optimizer))
    vars(twin).update(own, built=False, _trainable_variables_indices={})
    with steppe.init_scope(), keras.name_scope(optimizer.name, caller=optimizer):
        twin.build(new)
    first = len(indices)
    indices.update(
        {key: first + i for key, i in vars(twin).pop("_trainable_variables_indices").items()}
    )
    for name, made in vars(twin).items():
        if own.setdefault(name, made) is made:
            continue
        if isinstance(made, list):
            own[name] = [*own[name], *made]
        elif isinstance(made, dict):
            own[name] = {**own[name], **made}
        elif isinstance(made, keras.Variable):  # State of the optimizer as a whole.
            optimizer._untrack_variable(made)


def _minimize(optimizer: Any, loss: Any, var_list: Any, tape: Any = None) -> Any:
    """`loss` is a function of no arguments, or a tensor that `tape` has recorded."""
    if not callable(loss) and tape is None:
        raise ValueError("minimize: a loss that is a tensor needs the `tape` that recorded it")
    with tape or steppe.GradientTape() as tape:
        scaled = optimizer.scale_loss(loss() if callable(loss) else loss)
    variables = list(var_list() if callable(var_list) else var_list)
    return optimizer.apply_gradients(zip(tape.gradient(scaled, variables), variables, strict=True))


around(BaseOptimizer, "__init__", _init_optimizer)
around(BaseOptimizer, "apply_gradients", _apply_gradients)
amend(BaseOptimizer, "_check_variables_are_known", _admit_variables)
amend(BaseOptimizer, "minimize", _minimize)
amend(
    BaseOptimizer,
    "lr",
    property(
        lambda self: self.learning_rate, lambda self, rate: setattr(self, "learning_rate", rate)
    ),
)

# Loss scaling. Keras 2's caller unscales the gradients, where Keras 3's `apply` does.

_NEVER = 2**31 - 1


def _init_scaler(init: Method, scaler: Any, *args: Any, **kwargs: Any) -> None:
    """A fixed scale never grows, but still halves on an overflow."""
    inner = [*args[:1], *(kwargs.pop(name) for name in ("opt", "optimizer") if name in kwargs)]
    rest = list(args[1:])
    # In second place Keras 2 has "dynamic" or a flag, and Keras 3 the initial scale.
    second = rest.pop(0) if rest and isinstance(rest[0], str | bool) else None
    scale = kwargs.pop("loss_scale", kwargs.pop("dynamic", second))
    if isinstance(scale, str) and scale != "dynamic":
        raise ValueError(f'LossScaleOptimizer: loss_scale is "dynamic" or a number, not {scale!r}')
    if not isinstance(scale, str | bool | None):
        kwargs["initial_scale"], scale = float(scale), False
    if scale is False:
        kwargs["dynamic_growth_steps"] = _NEVER
    init(scaler, *inner, *rest, **kwargs)
    scaler._given_unscaled = scale is not None


class _LossScale(Tensor):
    """Before TensorFlow 2.4, one called it for its value."""

    def __call__(self) -> Tensor:
        return self


def _loss_scale(scaler: Any) -> Tensor:
    """A trace must read the variable, so it is made now. The slots follow at the first `apply`."""
    if not scaler.built:
        with keras.name_scope(scaler.name, caller=scaler):
            scaler.build([])
    return _LossScale(scaler.dynamic_scale)


def _scale_loss(scale_loss: Method, scaler: Any, loss: Any) -> Any:
    scaler._given_unscaled = False
    return scale_loss(scaler, loss)


def _get_scaled_loss(scaler: Any, loss: Any) -> Any:
    if callable(loss):
        return lambda: _get_scaled_loss(scaler, loss())
    scaler._given_unscaled = False
    return _times(tensor(loss), _loss_scale(scaler))


def _get_unscaled_gradients(scaler: Any, grads: Iterable[Any]) -> list[Any]:
    scaler._given_unscaled = True
    inverse = 1 / _loss_scale(scaler)
    return [_times(gradient, inverse) for gradient in grads]


def _apply_scaled(apply: Method, scaler: Any, grads: Any, trainable_variables: Any = None) -> Any:
    """Restores the scale that Keras is about to divide by, if the caller has removed it."""
    if scaler._given_unscaled:
        grads = [_times(gradient, _loss_scale(scaler)) for gradient in grads]
    return apply(scaler, grads, trainable_variables)


def _times(x: Any, factor: Tensor) -> Any:
    return None if x is None else x * cast(factor, x.dtype)


def _policy(name: str, loss_scale: Any = "auto") -> Any:
    """`compile` scales the loss dynamically under `mixed_float16`, whatever `loss_scale` is."""
    return keras.DTypePolicy(name)


_Scaler = optimizers.LossScaleOptimizer
around(_Scaler, "__init__", _init_scaler)
around(_Scaler, "scale_loss", _scale_loss)
around(_Scaler, "apply", _apply_scaled)
amend(_Scaler, "_given_unscaled", False)
amend(_Scaler, "get_scaled_loss", _get_scaled_loss)
amend(_Scaler, "get_unscaled_gradients", _get_unscaled_gradients)
amend(_Scaler, "loss_scale", property(_loss_scale))

# The names that Keras 3 has moved or dropped, by submodule.

_SAME_IN_OPS = (
    "abs all any arange clip cos equal exp greater greater_equal less less_equal log max "
    "maximum mean min minimum not_equal ones ones_like one_hot prod reshape round sigmoid sign sin "
    "softmax softplus square squeeze stack std stop_gradient sum tanh tile var zeros zeros_like"
).split()
_BACKEND = {name: getattr(ops, name) for name in _SAME_IN_OPS} | {
    "argmax": lambda x, axis=-1: ops.argmax(x, axis),
    "batch_flatten": lambda x: ops.reshape(x, (-1, math.prod(x.shape[1:]))),
    "cast": ops.cast,
    "concatenate": lambda tensors, axis=-1: ops.concatenate(tensors, axis),
    "dot": ops.dot,
    "eval": lambda x: tensor(x).numpy(),
    "expand_dims": lambda x, axis=-1: ops.expand_dims(x, axis),
    "flatten": ops.ravel,
    "get_value": lambda x: tensor(x).numpy(),
    "int_shape": lambda x: tuple(x.shape),
    "ndim": ops.ndim,
    "permute_dimensions": ops.transpose,
    "pow": ops.power,
    "random_normal": tf_random.normal,
    "random_uniform": tf_random.uniform,
    "set_value": lambda x, value: x.assign(value),
    "shape": shape,
    "sqrt": lambda x: ops.sqrt(ops.maximum(x, 0)),
}
_OPTIMIZERS = {name: x for name, x in vars(optimizers).items() if isinstance(x, type)}

NAMES: dict[str, dict[str, Any]] = {
    "backend": _BACKEND,
    "mixed_precision.experimental": {
        "LossScaleOptimizer": _Scaler,
        "Policy": _policy,
        "global_policy": keras.mixed_precision.global_policy,
        "set_policy": keras.mixed_precision.set_global_policy,
    },
    "optimizers.experimental": _OPTIMIZERS,
    "optimizers.legacy": _OPTIMIZERS,
}
