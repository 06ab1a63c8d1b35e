"""Keeps TensorFlow's own `GradientTape` from being used on what steppe computes."""

import sys
from typing import Any, NoReturn

_WAY_OUT = (
    "TensorFlow's GradientTape cannot follow what steppe computes, and that includes Keras on this "
    "backend. Use `steppe.GradientTape`, or replace `import tensorflow as tf` with "
    "`import steppe.tf as tf`."
)


def is_watched(array: Any) -> bool:
    """Whether a tape of TensorFlow's watches this tensor or variable of TensorFlow's."""
    record = sys.modules.get("tensorflow.python.eager.record")
    if record is None or not record.could_possibly_record():
        return False
    tensor = sys.modules["tensorflow"].convert_to_tensor(array)
    return bool(tensor.dtype.is_floating and record.should_record_backprop([tensor]))


def refuse(line: str) -> NoReturn:
    raise TypeError(f"{line} hands Keras a value that a tape of TensorFlow's watches. {_WAY_OUT}")


def _identity(self: Any) -> NoReturn:
    """The `_id` property, which TensorFlow's tape reads on each target and source."""
    if sys._getframe(1).f_globals.get("__name__") == "tensorflow.python.eager.imperative_grad":
        raise TypeError(_WAY_OUT)
    raise AttributeError(f"{type(self).__name__!r} object has no attribute '_id'")


def turn_away(cls: Any) -> None:
    """Makes TensorFlow's tape raise a clear error for this class of tensors or variables."""
    cls._id = property(_identity)
