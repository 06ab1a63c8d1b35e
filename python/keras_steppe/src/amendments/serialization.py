"""Extends Keras's configurations, and loads the optimizers of models that were saved on PyTorch.

On PyTorch, Keras swaps most optimizers for subclasses that work only on PyTorch's tensors, and a
saved model names the subclass. Its settings and variables are those of the ordinary optimizer.
"""

import functools
from typing import Any

from keras_steppe.src.amendments import layer_states, shared_layers

_TORCH_OPTIMIZERS = "keras.src.backend.torch.optimizers."


def amend(module: Any) -> None:
    retrieve = module._retrieve_class_or_fn

    @functools.wraps(retrieve)
    def retrieve_portable(name: Any, registered_name: Any, home: Any, **options: Any) -> Any:
        if isinstance(home, str) and home.startswith(_TORCH_OPTIMIZERS):
            home = "keras.optimizers"
            # A built-in class has no registered name.
            options["full_config"] = options["full_config"] | {"registered_name": None}
        return retrieve(name, registered_name, home, **options)

    module._retrieve_class_or_fn = retrieve_portable
    serialize, deserialize = module.serialize_keras_object, module.deserialize_keras_object
    module.serialize_keras_object = shared_layers.marking(layer_states.recording(serialize))
    module.deserialize_keras_object = shared_layers.sharing(layer_states.restoring(deserialize))
