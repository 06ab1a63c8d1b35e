"""Restores the optimizer's state from a legacy `.h5` file.

Keras writes that state, but builds the loaded optimizer without the weights of the model's layers.
So it is lost, and the model cannot be trained without a new `compile`.
"""

import contextlib
import functools
from typing import Any


def amend(module: Any) -> None:
    load = module.load_model_from_hdf5

    @functools.wraps(load)
    def load_with_optimizer(filepath: Any, *args: Any, **kwargs: Any) -> Any:
        model = load(filepath, *args, **kwargs)
        partial = getattr(model, "optimizer", None)
        if partial is None or not partial.built:
            return model
        optimizer = type(partial).from_config(partial.get_config())
        optimizer.build(model.trainable_variables)
        is_open = isinstance(filepath, module.h5py.File)
        with contextlib.nullcontext(filepath) if is_open else module.h5py.File(filepath) as file:
            saved = module.load_optimizer_weights_from_hdf5_group(file)
            # Keras 2 wrote other variables. Keras warns of those, and the optimizer starts anew.
            if [x.shape for x in saved] == [tuple(v.shape) for v in optimizer.variables]:
                optimizer.set_weights([x[()] for x in saved])
        model.optimizer = optimizer
        return model

    module.load_model_from_hdf5 = load_with_optimizer
