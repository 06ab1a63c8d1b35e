"""The smaller modules, whose members exist elsewhere under other names."""

import contextlib
from typing import Any

import keras

import steppe
from steppe.tf._missing import namespace
from steppe.tf.config import list_logical_devices, list_physical_devices

__all__ = "control_dependencies device errors group nest no_op sysconfig test version".split()


class DataLossError(OSError):
    """A file is damaged."""


class OutOfRangeError(Exception):
    """`get_next` has reached the end of a data set."""


errors = namespace(
    "steppe.tf.errors",
    "catch ValueError, TypeError, IndexError or MemoryError, which steppe's ops raise",
    DataLossError=DataLossError,
    InvalidArgumentError=ValueError,
    NotFoundError=FileNotFoundError,
    OutOfRangeError=OutOfRangeError,
    ResourceExhaustedError=MemoryError,
)
nest = namespace(
    "steppe.tf.nest",
    "see `keras.tree`",
    assert_same_structure=keras.tree.assert_same_structure,
    flatten=lambda structure, expand_composites=False: keras.tree.flatten(structure),
    is_nested=keras.tree.is_nested,
    map_structure=keras.tree.map_structure,
    pack_sequence_as=keras.tree.pack_sequence_as,
)
test = namespace(
    "steppe.tf.test",
    "use `unittest` or pytest, with `numpy.testing`",
    gpu_device_name=lambda: "/device:GPU:0" if list_logical_devices("GPU") else "",
    is_built_with_cuda=lambda: bool(list_physical_devices("GPU")),
    is_built_with_gpu_support=lambda: bool(list_physical_devices("GPU")),
    is_gpu_available=lambda *args, **kwargs: bool(list_logical_devices("GPU")),
)
sysconfig = namespace(
    "steppe.tf.sysconfig",
    get_build_info=lambda: {"is_cuda_build": test.is_built_with_cuda(), "is_rocm_build": False},
)
# The release whose behaviour the tests compare with. Programs check that it starts with 2.
version = namespace("steppe.tf.version", VERSION="2.22.0+steppe", GIT_VERSION="unknown")


def group(*inputs: Any, name: str | None = None) -> None:
    """Does nothing: checks and assignments take effect in the program's order."""


def no_op(name: str | None = None) -> None:
    pass


def control_dependencies(control_inputs: Any) -> contextlib.AbstractContextManager[None]:
    """Does nothing: checks and assignments take effect in the program's order."""
    return contextlib.nullcontext()


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """A CPU's name selects the CPU. Any other keeps the current device, as soft placement does."""
    if isinstance(name := getattr(device_name, "name", device_name), str) and "cpu" in name.lower():
        return steppe.device("cpu") if steppe.config.device() != "cpu" else contextlib.nullcontext()
    return contextlib.nullcontext()
