"""A deep-learning engine with one fast path: operations record, and reading computes."""

import importlib
import site
import sys
from typing import TYPE_CHECKING, Any

from steppe import (
    _engine,
    _joblib_workers,
    _numpy_results,
    _tensorflow_tapes,
    config,
    distributed,
    image,
    nn,
    numpy,
    random,
)
from steppe._control import (
    associative_scan,
    cond,
    fori_loop,
    scan,
    switch,
    vectorized_map,
    while_loop,
)
from steppe._device import device
from steppe._effects import assert_all, print
from steppe._engine import (
    FormatError,
    Tensor,
    TraceError,
    Variable,
    atomically,
    init_scope,
    name_scope,
    stop_gradient,
)
from steppe._export import ExportedFunction, TensorSpec, export, load
from steppe._function import Function, evaluate, function
from steppe._gradients import custom_gradient, grad, jvp, remat, value_and_grad
from steppe._switch import as_tensorflow
from steppe._tape import GradientTape
from steppe._untraced import UntracedWarning

# Makes NumPy's functions and TensorFlow's own tape raise where they would lose a gradient.
for _class in (Tensor, Variable):
    _numpy_results.follow(_class)
    _tensorflow_tapes.turn_away(_class)

# The engine searches these folders for the libraries that pip's extras install, such as MPI.
_user = [site.getuserbase(), site.getusersitepackages()] if site.ENABLE_USER_SITE else []
_engine.set_package_roots([sys.prefix, *site.getsitepackages(), *_user])
_joblib_workers.follow_parent()

if TYPE_CHECKING:
    from steppe import mcmc, profiler
    from steppe.profiler import profile
else:

    def __getattr__(name: str) -> Any:
        """Imports these packages on first use: they would double the time of `import steppe`."""
        if name in ("mcmc", "profiler", "pymc"):
            return importlib.import_module(f"steppe.{name}")
        if name == "profile":
            return importlib.import_module("steppe.profiler").profile
        raise AttributeError(f"module 'steppe' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "ExportedFunction",
    "FormatError",
    "Function",
    "GradientTape",
    "Tensor",
    "TensorSpec",
    "TraceError",
    "UntracedWarning",
    "Variable",
    "as_tensorflow",
    "assert_all",
    "associative_scan",
    "atomically",
    "cond",
    "config",
    "custom_gradient",
    "device",
    "distributed",
    "evaluate",
    "export",
    "fori_loop",
    "function",
    "grad",
    "image",
    "init_scope",
    "jvp",
    "load",
    "mcmc",
    "name_scope",
    "nn",
    "numpy",
    "print",
    "profile",
    "profiler",
    "random",
    "remat",
    "scan",
    "stop_gradient",
    "switch",
    "value_and_grad",
    "vectorized_map",
    "while_loop",
]
