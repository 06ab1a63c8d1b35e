"""Lets a program choose other variables to train between loading a model and training it.

A loaded optimizer is built for the variables that the saved model trained. Other backends forget
which inner layers were frozen, and load a keras-hub task with an unbuilt optimizer. So a program
may unfreeze layers or enable LoRA, and then train without compiling again.
"""

from typing import Any

from keras.src.optimizers import Optimizer

_MARK = "_is_as_loaded"


def mark(model: Any) -> None:
    """Notes that the model's optimizer comes from a file."""
    if isinstance(optimizer := getattr(model, "optimizer", None), Optimizer):
        setattr(optimizer, _MARK, True)


def renew_if_outdated(model: Any) -> None:
    """Before its first training, a loaded optimizer starts afresh if it lacks some variables."""
    optimizer = getattr(model, "optimizer", None)
    if isinstance(optimizer, Optimizer) and vars(optimizer).pop(_MARK, False) and optimizer.built:
        known = set(map(id, optimizer._trainable_variables))
        if not known.issuperset(map(id, model.trainable_weights)):
            model.optimizer = _unbuilt_copy(optimizer)


def _unbuilt_copy(optimizer: Any) -> Any:
    """Passes the parts as objects, since their classes may have been known only while loading."""
    config = optimizer.get_config()
    if "inner_optimizer" in config:
        config["inner_optimizer"] = _unbuilt_copy(optimizer.inner_optimizer)
        return type(optimizer)(**config)
    if callable(optimizer._learning_rate):
        config["learning_rate"] = optimizer._learning_rate
    return type(optimizer).from_config(config)
