"""The smaller modules, whose members exist elsewhere under other names."""

import contextlib
from typing import Any

import keras

from steppe.tf._missing import namespace

__all__ = "control_dependencies device errors nest test".split()


class OutOfRangeError(Exception):
    """`get_next` has reached the end of a data set."""


errors = namespace(
    "steppe.tf.errors",
    "catch ValueError, TypeError, IndexError or MemoryError, which steppe's ops raise",
    InvalidArgumentError=ValueError,
    OutOfRangeError=OutOfRangeError,
    ResourceExhaustedError=MemoryError,
)
nest = namespace(
    "steppe.tf.nest",
    "see `keras.tree`",
    assert_same_structure=keras.tree.assert_same_structure,
    flatten=keras.tree.flatten,
    is_nested=keras.tree.is_nested,
    map_structure=keras.tree.map_structure,
    pack_sequence_as=keras.tree.pack_sequence_as,
)
test = namespace(
    "steppe.tf.test",
    "use `unittest` or pytest, with `numpy.testing`",
    gpu_device_name=lambda: "",
    is_built_with_cuda=lambda: False,
    is_gpu_available=lambda *args, **kwargs: False,
)


def control_dependencies(control_inputs: Any) -> contextlib.AbstractContextManager[None]:
    """Needless: checks and assignments take effect in the program's order."""
    return contextlib.nullcontext()


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """Any name means the device in use, as under TensorFlow's soft placement with only one."""
    return contextlib.nullcontext()
