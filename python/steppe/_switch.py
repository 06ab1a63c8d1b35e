"""Makes a program's `import tensorflow` give `steppe.tf`.

`sys.modules` is left alone: its "tensorflow" is the real one, if that is ever imported. What an
import returns depends on the importer, since TensorFlow and its companions need the real one.
"""

import builtins
import importlib
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

from steppe._sources import file_names

# Imports in these packages get the real TensorFlow.
_BASE = frozenset(
    "_steppe_keras_hook importlib keras keras_steppe pickle steppe tensorflow".split()
)
# So do these, unless they are the user's own modules of the same names.
_COMPANIONS = re.compile(
    r"(tensorflow|tf|keras)_\w+|array_record|datasets|etils|flax|grain|jax|orbax|tensorboard|tf2onnx"
    r"|torch"
)
# These import for their callers, as `mock.patch("tensorflow.io.gfile.exists")` does.
_GO_BETWEENS = frozenset(["contextlib", "pkgutil", "unittest.mock"])
_SERVED = frozenset(["tensorflow", "keras", "tensorflow_datasets", "tensorflow_probability"])

_plain_import: Callable[..., Any] = builtins.__import__
_plain_import_module = importlib.import_module
_is_on = False


def as_tensorflow() -> None:
    """Makes `import tensorflow` give `steppe.tf` from now on, and Keras run on steppe.

    This is `steppe run` for notebooks. Call it before importing TensorFlow or Keras.
    """
    global _is_on, _plain_import
    if _is_on:
        return
    if "keras" in sys.modules and (backend := sys.modules["keras"].backend.backend()) != "steppe":
        raise RuntimeError(
            f"Keras is already running on {backend}. Restart Python or the notebook's kernel, and "
            "call steppe.as_tensorflow() before TensorFlow and Keras are imported."
        )
    _is_on, _plain_import = True, builtins.__import__
    builtins.__import__ = _import
    importlib.import_module = _import_module
    _switch_workers_too()


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> Any:
    try:
        if not level and (package := name.partition(".")[0]) in _SERVED:
            frame = sys._getframe(1)
            # Compiled code passes a list, and then looks in `sys.modules` itself.
            if fromlist != [] and _is_served(frame):
                from steppe.tf import _imports

                module = _imports.module_for(name, fromlist or (), frame.f_globals)
                return module if fromlist else _imports.module_for(package, (), frame.f_globals)
            _choose_backend()
        return _plain_import(name, globals, locals, fromlist, level)
    except BaseException as error:
        # Hides this frame, which would otherwise appear once for each nested import.
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise


def _import_module(name: str, package: str | None = None) -> Any:
    if name.partition(".")[0] in _SERVED:
        if _is_served(frame := sys._getframe(1)):
            from steppe.tf import _imports

            return _imports.module_for(name, (), frame.f_globals)
        _choose_backend()
    return _plain_import_module(name, package)


def _is_served(frame: FrameType) -> bool:
    """Whether an import in this frame gets steppe's modules."""
    # Code from `exec`, such as TensorFlow's wrappers of ops, belongs to whoever runs it.
    while frame.f_back and (name := frame.f_globals.get("__name__")) != "__main__":
        if "__file__" in frame.f_globals and name not in _GO_BETWEENS:
            break
        frame = frame.f_back
    importer = frame.f_globals
    package = str(importer.get("__name__")).partition(".")[0]
    is_installed = file_names[str(importer.get("__file__"))] is None
    return package not in _BASE and not (is_installed and _COMPANIONS.fullmatch(package))


def _choose_backend() -> None:
    """Selects the steppe backend in case a library, not the user, imports Keras first."""
    if "keras" not in sys.modules and "steppe.tf" not in sys.modules:
        _plain_import("steppe.tf._imports")


class _Switch:
    """Calls `as_tensorflow` when it is unpickled."""

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return as_tensorflow, ()


def _switch_workers_too() -> None:
    """Switches the workers that `multiprocessing` spawns, which rerun the script's imports.

    A worker first unpickles the preparation data. Other child processes are not affected.
    """
    from multiprocessing import spawn

    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), "steppe": _Switch()}
