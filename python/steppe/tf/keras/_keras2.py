"""Keras 2's spellings. Keras 3's keep their meaning, and saved files name only its classes."""

import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

import keras
from keras import optimizers
from keras.src import activations
from keras.src.optimizers.base_optimizer import BaseOptimizer

import steppe
from keras_steppe.src.trainer import Trainer
from steppe.tf import nn as tf_nn
from steppe.tf._amendments import Addition, add, around, lenient
from steppe.tf._callers import nearest_caller_uses_tf
from steppe.tf.keras._backend_functions import FUNCTIONS
from steppe.tf.keras._loss_scaling import ExperimentalLossScaleOptimizer, policy
from steppe.tf.keras._tensorboard import TensorBoard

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
    """Swaps an activation from `tf.nn` for Keras's of the same name, which Keras can save."""
    name = getattr(identifier, "__name__", "")
    is_namesake = hasattr(keras.activations, name) and identifier is vars(tf_nn).get(name)
    return get(name if is_namesake else identifier)


around(activations, "get", _own_activation)
lenient(keras.Sequential, "__init__", _init_sequential)
for _name in ("fit", "evaluate", "predict"):
    lenient(Trainer, _name, _with_workers)
add(Trainer, "compiled_loss", _compiled_loss)
add(Trainer, "compiled_metrics", property(_compiled_metrics))
add(Trainer, "reset_states", _reset_model_states)
add(keras.Metric, "reset_states", lambda metric: metric.reset_state())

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


def _admit_variables(check: Method, optimizer: Any, variables: Iterable[Any]) -> None:
    """Adds slots for the variables that the optimizer was not built for.

    A clone that shares the optimizer's variable tracker is built on them, and its lists are
    appended to the optimizer's. The slots that traces already hold stay in place.
    """
    indices = optimizer._trainable_variables_indices
    new = list({id(v): v for v in variables if optimizer._var_key(v) not in indices}.values())
    if not new:
        return
    own, clone = vars(optimizer), object.__new__(type(optimizer))
    vars(clone).update(own, built=False, _trainable_variables_indices={})
    with steppe.init_scope(), keras.name_scope(optimizer.name, caller=optimizer):
        clone.build(new)
    first = len(indices)
    indices.update(
        {key: first + i for key, i in vars(clone).pop("_trainable_variables_indices").items()}
    )
    for name, made in vars(clone).items():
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


class _Rate(Addition):
    """`lr` as an alias of `learning_rate`.

    To code that does not use steppe.tf, a plain attribute.
    """

    def __get__(self, optimizer: Any, owner: type | None = None) -> Any:
        if optimizer is not None and "lr" in vars(optimizer):
            return vars(optimizer)["lr"]
        return self._seen_by(sys._getframe(1), optimizer, owner)

    def __set__(self, optimizer: Any, rate: Any) -> None:
        if nearest_caller_uses_tf():
            optimizer.learning_rate = rate
        else:
            vars(optimizer)["lr"] = rate


lenient(BaseOptimizer, "__init__", _init_optimizer)
lenient(BaseOptimizer, "apply_gradients", _apply_gradients)
lenient(BaseOptimizer, "_check_variables_are_known", _admit_variables)
add(BaseOptimizer, "minimize", _minimize)
BaseOptimizer.lr = _Rate("lr", property(lambda optimizer: optimizer.learning_rate))

# The names that Keras 3 has moved or dropped, by submodule.

_OPTIMIZERS = {name: x for name, x in vars(optimizers).items() if isinstance(x, type)}

NAMES: dict[str, dict[str, Any]] = {
    "backend": FUNCTIONS,
    "callbacks": {"TensorBoard": TensorBoard},
    "mixed_precision.experimental": {
        "LossScaleOptimizer": ExperimentalLossScaleOptimizer,
        "Policy": policy,
        "global_policy": keras.mixed_precision.global_policy,
        "set_policy": keras.mixed_precision.set_global_policy,
    },
    "optimizers.experimental": _OPTIMIZERS,
    "optimizers.legacy": _OPTIMIZERS,
}
