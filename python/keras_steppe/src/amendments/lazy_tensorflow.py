"""Keeps Keras from importing TensorFlow only to seed it, or to see that a value is not its own."""

import sys
from types import SimpleNamespace
from typing import Any

from keras_steppe.src import hooks
from steppe import _tensorflow

_ASKING = (
    "backend.common.standardization",
    "layers.preprocessing.discretization",
    "layers.preprocessing.normalization",
    "saving.serialization_lib",
)


class _AnyDataset(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return hasattr(value, "__steppe_batches__") and hasattr(value, "element_spec")


class _Unloaded:
    """TensorFlow once it is imported. Until then no value is its own."""

    def __init__(self) -> None:
        self._answers = {
            "available": False,
            "is_tensor": lambda value: False,
            "data": SimpleNamespace(
                Dataset=_AnyDataset("Dataset", (), {}),
                INFINITE_CARDINALITY=-1,
                UNKNOWN_CARDINALITY=-2,
            ),
        }

    def __getattr__(self, name: str) -> Any:
        if _tensorflow.loaded() is None and name in self._answers:
            return self._answers[name]
        return True if name == "available" else getattr(_tensorflow.load("This layer"), name)


def _seed_others(seed: int) -> None:
    _tensorflow.when_loaded(lambda tf: tf.random.set_seed(seed))
    for hook in hooks.after_seeding:
        hook(seed)


def amend(_: Any) -> None:
    """It comes after all of Keras's sources, some of which load before the backend does."""
    random = SimpleNamespace(set_seed=_seed_others)
    vars(sys.modules["keras.src.utils.rng_utils"])["tf"] = SimpleNamespace(
        available=True, random=random
    )
    for name in _ASKING:
        # Keras 3.15 lacks the first.
        if (module := sys.modules.get(f"keras.src.{name}")) is not None:
            vars(module)["tf"] = _Unloaded()
