"""Keeps Keras from importing TensorFlow only to seed it, or to see that a value is not its own."""

from types import SimpleNamespace
from typing import Any

from keras_steppe.src import hooks
from steppe import _tensorflow


class _AnyDataset(type):
    """Makes `isinstance(x, tf.data.Dataset)` true for steppe.tf's data sets."""

    def __instancecheck__(cls, value: Any) -> bool:
        return hasattr(value, "__steppe_batches__") and hasattr(value, "element_spec")


class _Unloaded:
    """Stands for the module `tf`.

    Until TensorFlow is imported, it says that no value is TensorFlow's.
    """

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


def seed_later(module: Any) -> None:
    module.tf = SimpleNamespace(available=True, random=SimpleNamespace(set_seed=_seed_others))


def amend(module: Any) -> None:
    module.tf = _Unloaded()
