"""Prints each attribute of Keras's modules and classes that steppe.tf replaces or adds."""

import importlib
import sys
import types

import keras

from keras_steppe.src import variable

MODULES = {
    name: module
    for name, module in sys.modules.items()
    if name.split(".")[0] in ("keras", "keras_steppe")
}


def home_of(cls):
    """Keras 3.16 changes the `__module__` of the backend's variable class."""
    return variable.__name__ if cls is variable.Variable else cls.__module__


def attributes():
    found = {}
    for path, module in MODULES.items():
        for name, value in vars(module).items():
            if not isinstance(value, types.ModuleType) and not name.startswith("__"):
                found[f"{path}.{name}"] = value
            if isinstance(value, type) and (home_of(value), value.__name__) == (path, name):
                found |= {f"{path}.{name}.{key}": member for key, member in vars(value).items()}
    return found


before = attributes()
for part in ("_imports", "keras", "saved_model", "train", "distribute"):
    importlib.import_module(f"steppe.tf.{part}")
tf = sys.modules["steppe.tf"]
# These patch Keras only on their first use.
keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD())
tf.keras.mixed_precision.experimental.Policy("mixed_float16", loss_scale=128)
print(*(name for name, value in attributes().items() if before.get(name, ...) is not value))
