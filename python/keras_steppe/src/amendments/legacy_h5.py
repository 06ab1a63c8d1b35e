"""Writes a legacy `.h5` file atomically, and restores the optimizer's state from it.

Keras writes that state, but on loading builds the optimizer without the weights of the model's
layers. So the state is lost, and the model cannot be trained without a new `compile`.
"""

import contextlib
import functools
import os
from pathlib import Path
from typing import Any

from keras_steppe.src.amendments import hdf5, layer_states
from keras_steppe.src.amendments.staging import is_local, write_whole


def amend(module: Any) -> None:
    save, load = module.save_model_to_hdf5, module.load_model_from_hdf5

    @functools.wraps(save)
    def save_whole(
        model: Any, filepath: Any, overwrite: bool = True, include_optimizer: bool = True
    ) -> Any:
        if not is_local(filepath):
            return save(model, filepath, overwrite, include_optimizer)
        asks = not overwrite and os.path.isfile(filepath)
        if asks and not module.io_utils.ask_to_proceed_with_overwrite(filepath):
            return None

        def write(path: Any) -> None:
            with contextlib.closing(hdf5.open_for_writing(path)) as file:
                save(model, file, True, include_optimizer)

        Path(filepath).parent.mkdir(parents=True, exist_ok=True)
        return write_whole(filepath, write)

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
            # Keras 2's optimizers had other variables. Keras has warned, and the optimizer starts
            # anew.
            if [x.shape for x in saved] == [tuple(v.shape) for v in optimizer.variables]:
                optimizer.set_weights([x[()] for x in saved])
        model.optimizer = optimizer
        return model

    module.save_model_to_hdf5, module.load_model_from_hdf5 = save_whole, load_with_optimizer


def with_layer_states(module: Any) -> None:
    """The file lists trainable weights first, so loading must know which layers were frozen."""
    describe, make = module.model_metadata, module.model_from_config

    @functools.wraps(describe)
    def model_metadata(model: Any, *args: Any, **kwargs: Any) -> Any:
        metadata = describe(model, *args, **kwargs)
        layer_states.record(model, metadata["model_config"])
        return metadata

    @functools.wraps(make)
    def model_from_config(config: Any, *args: Any, **kwargs: Any) -> Any:
        if not layer_states.are_in(config):
            return make(config, *args, **kwargs)
        model = make(layer_states.as_edited(config), *args, **kwargs)
        layer_states.restore(model, layer_states.as_edited(config))
        return model

    module.model_metadata, module.model_from_config = model_metadata, model_from_config
